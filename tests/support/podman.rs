//! A Podman with a store of its own. Its images are made of this host's files, so it needs no registry.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{Php, Scratch, binary, command, run, scripts};

pub struct Podman {
    pub files: Scratch,
}

impl Podman {
    /// It has two images: `php`, with `/php` and the tests' scripts, and `phpbpf`.
    pub fn start() -> Self {
        let podman = Self { files: Scratch::default() };
        // Podman's own defaults are higher than some test machines allow.
        podman
            .files
            .write("containers.conf", "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n");
        let php = Php::named("system").path("php");
        podman.install(&php, "php/php");
        podman.install_libraries(&php, "php");
        for script in ["burn.php", "builds/gate.php", "builds/named.php"] {
            podman.install(&scripts().join(script), &format!("php/scripts/{script}"));
        }
        podman.build("php", "scratch");

        // The Dockerfile's first stage needs a registry, so this stands in for what it leaves.
        let built = podman.files.path("stage/src/target/dist/phpbpf");
        fs::create_dir_all(built.parent().unwrap()).unwrap();
        run(command(["strip", "-o"]).arg(built).arg(binary())).ok();
        let authorities = "etc/ssl/certs/ca-certificates.crt";
        podman.install(&Path::new("/").join(authorities), &format!("stage/{authorities}"));
        let mut build =
            podman.command("build --pull=never --network=none --build-context build=stage --tag packaged --file");
        run(build.arg(scripts().join("../../packaging/Dockerfile")).arg("stage")).ok();
        // The binary under test isn't static, as the packaged one is.
        podman.install_libraries(&binary(), "phpbpf");
        podman.build("phpbpf", "localhost/packaged");
        podman
    }

    /// `line` is split at white space.
    pub fn command(&self, line: &str) -> Command {
        let dir = self.files.dir().display();
        let store = format!(
            "podman --root {dir}/root --runroot {dir}/run --tmpdir {dir}/tmp --runtime runc --storage-driver vfs \
             --cgroup-manager cgroupfs --events-backend none {line}"
        );
        let mut podman = command(store.split_whitespace());
        podman.current_dir(self.files.dir()).env("CONTAINERS_CONF", self.files.path("containers.conf"));
        podman
    }

    /// Starts a container in which `function` keeps PHP busy, and gives its id.
    pub fn run_php(&self, name: &str, function: &str) -> String {
        let line =
            format!("run --detach --name {name} --network=none php /php -n /scripts/builds/named.php {function} 300");
        run(&mut self.command(&line)).ok().trim().to_owned()
    }

    fn install(&self, from: &Path, to: &str) {
        run(command(["install", "-D"]).arg(from).arg(self.files.path(to))).ok();
    }

    fn install_libraries(&self, program: &Path, image: &str) {
        let listing = run(command(["ldd"]).arg(program)).ok();
        for library in listing.split_whitespace().filter(|word| word.starts_with('/')) {
            self.install(library.as_ref(), &format!("{image}{library}"));
        }
    }

    /// From the directory of that name.
    fn build(&self, image: &str, base: &str) {
        self.files.write("Containerfile", format!("FROM {base}\nCOPY . /\n"));
        run(&mut self.command(&format!("build --pull=never --network=none --file Containerfile --tag {image} {image}"))).ok();
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        run(&mut self.command("rm --all --force --time 0"));
    }
}
