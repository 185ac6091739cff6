//! Linkraft's Raft groups, log, state machines and storage.
