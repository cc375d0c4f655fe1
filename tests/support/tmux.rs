//! A terminal, in a tmux server of the test's own.

use std::ffi::OsStr;

use super::{Process, Scratch, children, command, run, wait_for};

/// Runs the command between two looks at the terminal's modes. The trap keeps the shell alive through Ctrl-C.
const SHELL: &str = r#"trap : INT; stty -g >before; "$@"; status=$?; stty -g >after; echo "status $status"; read -r x"#;

pub struct Terminal {
    /// Its end hangs up on all that runs in the terminal.
    _server: Process,
    /// The command's working directory.
    pub files: Scratch,
}

impl Terminal {
    pub fn open(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let files = Scratch::default();
        let mut server = command(["tmux", "-D", "-u", "-f", "/dev/null", "-S"]);
        let server = Process::spawn(server.arg(files.path("socket")).current_dir(files.dir()).env_remove("TMUX"));
        let mut look = command(["tmux", "-N", "-S"]);
        look.arg(files.path("socket")).arg("list-commands");
        server
            .wait_until("tmux to listen", || files.path("socket").exists() && look.output().unwrap().status.success());

        let terminal = Self { _server: server, files };
        let session = ["new-session", "-d", "-x", "120", "-y", "30", "sh", "-c", SHELL, "sh"].map(OsStr::new);
        let words: Vec<_> = words.into_iter().collect();
        terminal.tmux(session.into_iter().chain(words.iter().map(AsRef::as_ref)));
        terminal
    }

    #[track_caller]
    pub fn tmux(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        let mut tmux = command(["tmux", "-N", "-u", "-S"]);
        run(tmux.arg(self.files.path("socket")).args(words).current_dir(self.files.dir())).ok()
    }

    /// Keys by tmux's names, or text, separated by spaces.
    pub fn press(&self, keys: &str) {
        self.tmux(["send-keys"].into_iter().chain(keys.split(' ')));
    }

    pub fn screen(&self) -> String {
        self.tmux(["capture-pane", "-p"])
    }

    /// The first screen that `holds` is true of.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        wait_for(what, || {
            let screen = self.screen();
            if holds(&screen) { Ok(screen) } else { Err(screen) }
        })
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// The command's.
    pub fn pid(&self) -> u32 {
        children(self.tmux(["display-message", "-p", "#{pane_pid}"]).trim().parse().unwrap())[0]
    }

    /// Waits for the command's end, and gives the screen that it left.
    #[track_caller]
    pub fn assert_restored(&self, status: i32) -> String {
        let screen = self.wait_for("status ");
        assert!(screen.contains(&format!("status {status}\n")), "{screen}");
        assert_eq!(self.files.read("before"), self.files.read("after"), "the terminal's modes");
        let state = self.tmux(["display-message", "-p", "alternate #{alternate_on} cursor #{cursor_flag}"]);
        assert_eq!(state, "alternate 0 cursor 1\n");
        screen
    }
}
