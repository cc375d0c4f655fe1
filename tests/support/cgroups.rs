//! Cgroups beneath the test's own, in the unified hierarchy.

use std::fs;
use std::path::PathBuf;

use super::wait_until;

pub struct Cgroups {
    /// Each after its parent.
    made: Vec<PathBuf>,
}

impl Cgroups {
    pub fn new(name: &str) -> Self {
        let me = procfs::process::Process::myself().unwrap();
        let mount = me.mountinfo().unwrap().into_iter().find(|mount| mount.fs_type == "cgroup2").expect("cgroup2");
        let own = me.cgroups().unwrap().into_iter().find(|cgroup| cgroup.hierarchy == 0).unwrap().pathname;
        let root = mount.mount_point.join(own.trim_start_matches('/')).join(name);
        fs::create_dir(&root).unwrap();
        Self { made: vec![root] }
    }

    pub fn make(&mut self, path: &str) -> PathBuf {
        path.split('/').fold(self.made[0].clone(), |parent, name| {
            fs::create_dir(parent.join(name)).unwrap();
            self.made.push(parent.join(name));
            parent.join(name)
        })
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // A cgroup stays busy for a moment after its last process is killed.
        self.made.iter().rev().for_each(|path| wait_until("a cgroup to empty", || fs::remove_dir(path).is_ok()));
    }
}
