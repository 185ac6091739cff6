//! Client library for the Linkraft link store.
