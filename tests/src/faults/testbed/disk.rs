//! A node's own disk, which can lose power, fill up or fail to write. It needs root.
//!
//! The disk is a sparse ext4 image on a tmpfs of its own, mounted through a loop device. Shutting
//! ext4 down drops what was not synced. Shrinking the tmpfs leaves `write` working and makes the
//! writeback behind it, and so `fsync`, fail.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use linkraft_storage::files;

const IMAGE_BYTES: u64 = 2 << 30;
/// Room for the whole image. A tmpfs takes memory only for what is written.
const AMPLE: &str = "size=3G";

pub struct Disk {
    backing: PathBuf,
    image: PathBuf,
    mount: PathBuf,
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn is_mounted(path: &Path) -> Result<bool> {
    Ok(fs::metadata(path)?.dev() != fs::metadata(path.join(".."))?.dev())
}

/// Fails unless `mount` is the root of a file system on a loop device over `image`.
fn assert_own(mount: &Path, image: &Path) -> Result<()> {
    ensure!(is_mounted(mount)?, "{} is not a mount point", mount.display());
    let device = run(Command::new("mountpoint").arg("--fs-devno").arg(mount))?;
    let backing = fs::read_to_string(format!("/sys/dev/block/{}/loop/backing_file", device.trim()))
        .with_context(|| format!("{} is not on a loop device", mount.display()))?;
    ensure!(Path::new(backing.trim_end()) == image, "{} is on {backing}", mount.display());
    Ok(())
}

impl Disk {
    pub fn can_be_mounted() -> bool {
        File::options().write(true).open("/dev/loop-control").is_ok()
    }

    /// Makes and mounts a disk inside the new folder `home`.
    pub fn new(home: &Path) -> Result<Self> {
        fs::create_dir(home)?;
        let home = home.canonicalize()?;
        let (backing, mount) = (home.join("backing"), home.join("mount"));
        fs::create_dir(&backing)?;
        fs::create_dir(&mount)?;
        let disk = Self { image: backing.join("image"), backing, mount };
        run(Command::new("mount").args(["-t", "tmpfs", "-o", AMPLE, "tmpfs"]).arg(&disk.backing))?;
        File::create_new(&disk.image)?.set_len(IMAGE_BYTES)?;
        let options =
            ["-q", "-m", "0", "-J", "size=16", "-E", "lazy_itable_init,lazy_journal_init"];
        run(Command::new("mkfs.ext4").args(options).arg(&disk.image))?;
        disk.mount()?;
        Ok(disk)
    }

    pub fn path(&self) -> &Path {
        &self.mount
    }

    fn mount(&self) -> Result<()> {
        let options = ["-o", "loop,noinit_itable"];
        run(Command::new("mount").args(options).arg(&self.image).arg(&self.mount))?;
        assert_own(&self.mount, &self.image)
    }

    /// Stops the file system without flushing it. On any other path this would stop the machine's disk.
    pub fn cut_power(&self) -> Result<()> {
        assert_own(&self.mount, &self.image)?;
        run(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(&self.mount)).map(drop)
    }

    /// Drops the page cache's view of the disk, as a reboot does. Its node must have ended.
    pub fn remount(&self) -> Result<()> {
        // The `sync` command that sled starts can outlive its node, and keeps the mount busy.
        let deadline = Instant::now() + crate::wait::PATIENCE;
        while let Err(error) = run(Command::new("umount").env("LC_ALL", "C").arg(&self.mount)) {
            if !error.to_string().contains("target is busy") || Instant::now() > deadline {
                return Err(error);
            }
        }
        self.mount()
    }

    /// Takes every free block.
    pub fn fill(&self) -> Result<()> {
        assert_own(&self.mount, &self.image)?;
        // Asked for more than there is, ext4 allocates all that it has and then gives up.
        let mut command = Command::new("fallocate");
        command.env("LC_ALL", "C").args(["-l", &IMAGE_BYTES.to_string()]).arg(self.filler());
        match run(&mut command) {
            Err(error) if error.to_string().contains("No space left") => Ok(()),
            other => other.and(Err(anyhow::anyhow!("the disk did not fill up"))),
        }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(files::space(&self.mount)?.free_bytes)
    }

    /// Takes free blocks until about `bytes` are left, if there are more.
    pub fn leave_free(&self, bytes: u64) -> Result<()> {
        assert_own(&self.mount, &self.image)?;
        let taken = files::copy_bytes(&self.filler())?;
        let length = (taken + self.free_bytes()?.saturating_sub(bytes)).to_string();
        run(Command::new("fallocate").args(["-l", &length]).arg(self.filler())).map(drop)
    }

    pub fn make_room(&self) -> Result<()> {
        Ok(fs::remove_file(self.filler())?)
    }

    fn filler(&self) -> PathBuf {
        self.mount.join("filler")
    }

    /// From now on, writing back a newly allocated block fails. Its node must be paused.
    pub fn fail_writeback(&self) -> Result<()> {
        assert_own(&self.mount, &self.image)?;
        run(Command::new("sync").arg("--file-system").arg(&self.mount))?;
        run(Command::new("fstrim").arg(&self.mount))?;
        let used = fs::metadata(&self.image)?.blocks() * 512;
        self.resize(&format!("size={used}"))
    }

    pub fn mend_writeback(&self) -> Result<()> {
        self.resize(AMPLE)
    }

    fn resize(&self, size: &str) -> Result<()> {
        ensure!(is_mounted(&self.backing)?, "{} is not mounted", self.backing.display());
        run(Command::new("mount").args(["-o", &format!("remount,{size}")]).arg(&self.backing))
            .map(drop)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        for path in [&self.mount, &self.backing] {
            // Lazily, since a killed node may not have closed its files yet.
            let unmount = || run(Command::new("umount").arg("--lazy").arg(path)).map(drop);
            if let Err(error) = is_mounted(path).and_then(|is| if is { unmount() } else { Ok(()) })
            {
                eprintln!("cannot unmount {}: {error:#}", path.display());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_folder_is_not_taken_for_a_disk_of_the_harness() {
        let folder = tempfile::tempdir().unwrap();
        let error = assert_own(folder.path(), &folder.path().join("image")).unwrap_err();
        assert!(error.to_string().contains("is not a mount point"), "{error}");
    }
}
