//! The client against routers that fail on cue.

mod backup;
mod batches;
mod mock;
mod retries;
