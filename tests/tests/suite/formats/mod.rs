//! What an earlier release stored opens, whole, in this one. `scripts/upgrades` has the tests that
//! need a server with fault hooks or with the next format.

mod format_3;
mod refusals;
mod release_0_1;
