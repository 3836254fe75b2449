use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use super::{Scratch, USER, privileged};

/// A real memory limit, as a container has one. It needs root and cgroup v1, as the pod tests do.
pub struct MemoryLimit(PathBuf);

impl MemoryLimit {
    pub fn new(bytes: u64) -> MemoryLimit {
        privileged(|| {
            let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
            let own = groups.lines().find_map(|line| line.split_once(":memory:"));
            let (_, own) = own.expect("a machine with cgroup v1");
            // Each test has its own PID namespace, so its process id would not be a unique name.
            let group = tempfile::Builder::new()
                .prefix("tailbound-test-")
                .permissions(fs::Permissions::from_mode(0o755))
                .tempdir_in(format!("/sys/fs/cgroup/memory{own}"))
                .unwrap()
                .keep();
            fs::write(group.join("memory.limit_in_bytes"), bytes.to_string()).unwrap();
            fs::write(group.join("memory.swappiness"), "0").unwrap();
            std::os::unix::fs::chown(group.join("cgroup.procs"), Some(USER), None).unwrap();
            MemoryLimit(group)
        })
    }

    /// The built binary, under the limit from its start.
    pub fn tailbound(&self, scratch: &Scratch, arguments: &str) -> Command {
        let procs = self.0.join("cgroup.procs");
        scratch.sh(&format!("echo $$ >{procs:?}; exec ./tailbound {arguments}"))
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        let _ = privileged(|| fs::remove_dir(&self.0));
    }
}
