//! The files in a node's data folder.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Every file under `folder`, in order of path. One that a running node removes meanwhile is left out.
pub fn files_under(folder: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).expect("a data folder is listed") {
        let path = entry.expect("a data folder is listed").path();
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => files.extend(files_under(&path)),
            Ok(metadata) => files.push((path, metadata)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound, "{}", path.display()),
        }
    }
    files.sort_by(|(a, _), (b, _)| a.cmp(b));
    files
}

/// A glob for the files that have the same job as this one, which is given by its path within the
/// data folder. They differ in the number in their name, or in that of their sled volume.
pub fn kind_of(path: &str) -> String {
    let mut parts: Vec<String> = path.split('/').map(String::from).collect();
    if let [store, volume, _, ..] = &mut parts[..]
        && store == "state"
        && volume.parse::<u8>().is_ok()
    {
        *volume = "[0-9]".into();
    }
    if let Some(name) = parts.last_mut()
        && let Some(start) = name.find(|c: char| c.is_ascii_digit())
    {
        let rest = name[start..].trim_start_matches(|c: char| c.is_ascii_hexdigit());
        *name = format!("{}*{rest}", &name[..start]);
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_differ_only_in_their_numbers_are_of_one_kind() {
        for (path, kind) in [
            ("linkraft.json", "linkraft.json"),
            ("log/12.jnl", "log/*.jnl"),
            ("log/keyspaces/0/v3", "log/keyspaces/0/v*"),
            ("state/keyspaces/1/tables/40", "state/keyspaces/1/tables/*"),
            ("state/7/metadata/log_00000000000000af", "state/[0-9]/metadata/log_*"),
        ] {
            assert_eq!(kind_of(path), kind);
        }
    }
}
