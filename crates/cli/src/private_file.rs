//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, bail};

/// Has `fill` write a file of mode 0600 under a temporary name, then syncs it and renames it to
/// `path`. After an error, `path` is as it was and the temporary file is gone.
pub(crate) fn write<T>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let failed = || format!("cannot write {}", path.display());
    // Renaming would replace a device or a pipe, and fail on a folder only after all the work.
    if path.exists() && !path.is_file() {
        bail!("{}: it is not a regular file", failed());
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    let mut names = tempfile::Builder::new();
    let draft = names.prefix("linkraft-").suffix(".partial").tempfile_in(folder);
    let mut draft = draft.with_context(failed)?;
    let filled = fill(draft.as_file_mut())?;
    draft.as_file().sync_all().with_context(failed)?;
    draft.persist(path).map_err(|error| error.error).with_context(failed)?;
    File::open(folder).and_then(|folder| folder.sync_all()).with_context(failed)?;
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_earlier_private_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write(&path, |file| Ok(file.write_all(b"first")?)).unwrap();
        let failed = write::<()>(&path, |file| {
            file.write_all(b"second")?;
            bail!("interrupted")
        });
        assert_eq!(failed.unwrap_err().to_string(), "interrupted");
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
