//! The errors that end a process, and what an operator should do about each.

use std::fmt::Display;
use std::io;
use std::path::Path;

use linkraft_schema::codec;

pub type Result<T, E = Fatal> = std::result::Result<T, E>;

/// Why a process cannot go on. Neither a bug nor a version is a reason to give up a data folder:
/// they can stop every replica at once, and wiping them all would lose everything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fatal {
    /// The operating system failed a call: the disk is full, failing or out of reach.
    #[error("{0}")]
    Disk(String),
    /// The files were read without error, and do not hold what was written.
    #[error("{0}")]
    Damage(String),
    /// The data is of a format that this release does not know.
    #[error("{0}")]
    Version(String),
    /// A panic, or a broken invariant.
    #[error("{0}")]
    Bug(String),
    /// The folder is sound, but its history is not its cluster's: some node has run from an old copy
    /// of its folder. The text includes the repair, which depends on what was found.
    #[error("{0}")]
    History(String),
}

impl Fatal {
    pub fn disk(what: impl Display) -> Self {
        Self::Disk(what.to_string())
    }

    pub fn damage(what: impl Display) -> Self {
        Self::Damage(what.to_string())
    }

    pub fn bug(what: impl Display) -> Self {
        Self::Bug(what.to_string())
    }

    /// The message for the operator of the process whose data is in `folder`: the cause, and the repair.
    pub fn explain(&self, folder: &Path) -> String {
        let folder = folder.display();
        match self {
            Self::Disk(what) => format!(
                "cannot use the disk under {folder}: {what}. No acknowledged write is lost; \
                 free some space or mend the disk, and start this node again"
            ),
            Self::Damage(what) => format!(
                "the data in {folder} is damaged: {what}. In a cluster, move that folder away and start this node again: \
                 it joins as a new member and copies its shards from the others. For a single node, restore a backup into a new folder"
            ),
            Self::Version(what) => format!(
                "this release cannot read the data in {folder}: {what}. Keep the folder as it is, and start the release that wrote it, or a later one"
            ),
            Self::History(what) => format!("{folder} cannot be used in its cluster: {what}"),
            Self::Bug(what) => format!(
                "stopped by a bug in Linkraft: {what}. Keep {folder} as it is, since every acknowledged write is still there; \
                 start this process again, and please report this message"
            ),
        }
    }
}

/// An I/O error is the disk's, unless it only carries a [`Fatal`] through a library's interface.
impl From<io::Error> for Fatal {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::disk)
    }
}

impl From<Fatal> for io::Error {
    fn from(fatal: Fatal) -> Self {
        Self::other(fatal)
    }
}

impl From<codec::Error> for Fatal {
    fn from(error: codec::Error) -> Self {
        match error {
            codec::Error::Newer(what) => Self::Version(what),
            malformed @ codec::Error::Malformed(_) => Self::damage(malformed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_damage_advises_giving_the_folder_up() {
        let advises =
            |fatal: Fatal| fatal.explain("data".as_ref()).contains("move that folder away");
        assert!(advises(codec::Error::Malformed(String::new()).into()));
        assert!(!advises(codec::Error::Newer(String::new()).into()));
        assert!(!advises(Fatal::bug("")));
        for kind in
            [io::ErrorKind::InvalidData, io::ErrorKind::NotFound, io::ErrorKind::StorageFull]
        {
            assert!(!advises(io::Error::from(kind).into()));
        }
    }

    #[test]
    fn its_kind_survives_a_passage_through_an_io_error() {
        let fatal = Fatal::Version("3".into());
        assert_eq!(Fatal::from(io::Error::from(fatal.clone())), fatal);
    }
}
