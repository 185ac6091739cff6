//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use linkraft_storage::files::AtomicFile;

/// Has `fill` write a file of mode 0600 under a temporary name, then syncs it and renames it to
/// `path`. After an error, `path` is as it was and the temporary file is gone.
pub(crate) fn write<T>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let failed = || format!("cannot write {}", path.display());
    let mut draft = AtomicFile::create(path).with_context(failed)?;
    let filled = fill(draft.file())?;
    draft.commit().with_context(failed)?;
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
            anyhow::bail!("interrupted")
        });
        assert_eq!(failed.unwrap_err().to_string(), "interrupted");
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
