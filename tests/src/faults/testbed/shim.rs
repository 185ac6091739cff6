//! Steers `shim.c`, which is preloaded into a node to fail one read, or hold up one read or fsync.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Slot, Testbed};
use crate::{Lab, Server};

/// The calls that a fault counts, and the one of them that it strikes.
#[derive(Clone, Debug)]
pub struct Fault {
    /// `read`, `pread` or `fsync`, or a glob over those. `slow` holds a read up instead of failing it.
    pub call: String,
    /// A glob over paths within the data folder.
    pub files: String,
    /// Counted from 1.
    pub nth: u32,
    /// Counts only the reads that begin at the start of a file.
    pub only_at_start: bool,
    /// How many bytes the read gives before the error.
    pub kept_bytes: usize,
}

impl Fault {
    pub fn first(call: &str, files: &str) -> Self {
        Self { call: call.into(), files: files.into(), nth: 1, only_at_start: false, kept_bytes: 0 }
    }
}

pub struct Shim {
    control: PathBuf,
}

fn remove_if_there(path: &Path) {
    if let Err(error) = fs::remove_file(path) {
        assert_eq!(error.kind(), ErrorKind::NotFound, "cannot remove {}", path.display());
    }
}

impl Shim {
    pub fn can_be_built() -> bool {
        let compiler = Command::new("cc").arg("--version").stdout(Stdio::null()).status();
        cfg!(target_os = "linux") && compiler.is_ok_and(|status| status.success())
    }

    /// Compiles the library once for each lab. No fault is armed.
    pub fn new(lab: &Lab) -> Self {
        let shim = Self { control: lab.path("shim") };
        if !shim.library().exists() {
            fs::create_dir_all(&shim.control).expect("a scratch folder");
            let source = lab.write("shim/shim.c", include_str!("shim.c"));
            let mut compiler = Command::new("cc");
            compiler.args(["-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-pthread", "-o"]);
            let output = compiler.arg(shim.library()).arg(source).output().expect("cc runs");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        shim.reset();
        shim
    }

    fn library(&self) -> PathBuf {
        self.control.join("shim.so")
    }

    /// What loads the library into a node that has run before.
    pub fn variables(&self, node: &Server) -> [(&'static str, String); 3] {
        let data = node.data.canonicalize().expect("the node has a data folder");
        [("LD_PRELOAD", &self.library()), ("FAULT_CONTROL", &self.control), ("FAULT_DATA", &data)]
            .map(|(name, path)| (name, path.to_string_lossy().into_owned()))
    }

    /// Starts a node that has run before, with the library loaded for this one start.
    pub fn spawn(&self, bed: &mut Testbed, slot: Slot) {
        let variables = self.variables(&bed.cluster[slot]);
        bed.spawn_with(slot, &variables.each_ref().map(|(name, value)| (*name, &value[..])));
    }

    pub fn arm(&self, fault: &Fault) {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        self.reset();
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed) + 1;
        let Fault { call, files, nth, only_at_start, kept_bytes } = fault;
        let offset = if *only_at_start { 0 } else { -1 };
        let draft = self.control.join("draft");
        fs::write(&draft, format!("{id} {call} {nth} {offset} {kept_bytes} {files}"))
            .and_then(|()| fs::rename(&draft, self.control.join("armed")))
            .expect("a scratch file");
    }

    /// After this, [`Self::has_fired`] no longer changes.
    pub fn disarm(&self) {
        remove_if_there(&self.control.join("armed"));
    }

    pub fn has_fired(&self) -> bool {
        self.control.join("fired").exists()
    }

    /// Disarms, stops recording, and lets a call that is held up go on.
    pub fn reset(&self) {
        self.disarm();
        remove_if_there(&self.control.join("fired"));
        remove_if_there(&self.control.join("reads"));
    }

    pub fn start_recording(&self) {
        fs::write(self.control.join("reads"), []).expect("a scratch file");
    }

    /// The call and the path of each read since [`Self::start_recording`].
    pub fn recorded_reads(&self) -> Vec<(String, String)> {
        let text = fs::read_to_string(self.control.join("reads")).expect("reads are recorded");
        let reads = text.lines().filter_map(|line| line.split_once(' '));
        reads.map(|(call, path)| (call.into(), path.into())).collect()
    }
}
