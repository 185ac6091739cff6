//! Linkraft's peer protocol.
