//! A MariaDB of the test's own, and a request that waits for it.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;

use super::{AS_NOBODY, Fpm, Php, Process, Scratch, Signal, command, run};

pub struct Database {
    pub server: Process,
    files: Scratch,
}

/// The command line of a server that takes any password, and keeps its tables and `db.sock` in `files`.
pub fn mariadb_line(files: &Scratch) -> String {
    let dir = files.dir().display();
    format!(
        "/usr/sbin/mariadbd --no-defaults --skip-grant-tables --skip-innodb --default-storage-engine=MyISAM \
         --datadir={dir} --tmpdir={dir} --socket={dir}/db.sock"
    )
}

impl Database {
    /// The query string of [`Self::while_blocked`]'s request ends with this.
    pub const QUERY: &str = "page=7&token=query-secret";

    #[track_caller]
    pub fn start() -> Self {
        let files = Scratch::default();
        let mut mariadbd = command(AS_NOBODY);
        mariadbd.args(mariadb_line(&files).split_whitespace()).arg("--skip-networking");
        let database = Self { server: Process::spawn(&mut mariadbd), files };
        database.server.wait_until("MariaDB to listen", || UnixStream::connect(database.socket()).is_ok());
        database
    }

    pub fn socket(&self) -> PathBuf {
        self.files.path("db.sock")
    }

    /// The system's PHP, with a client.
    pub fn php() -> Php {
        Php::named("system").extension("mysqlnd").extension("mysqli")
    }

    /// Runs `check` while one of the pool's workers waits for a query, in `database.php` as `/orders`.
    pub fn while_blocked(&self, fpm: &Fpm, check: impl FnOnce()) {
        /// Ends the query however `check` ends.
        struct Ending<'a>(&'a Process);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.signal(Signal::KILL);
            }
        }

        let php = Self::php();
        let socket = self.socket().display().to_string();
        let uri = format!("/orders?socket={socket}&{}", Self::QUERY);
        let sleepers = format!(
            "echo (new mysqli('localhost', 'root', '', '', 0, '{socket}'))
                ->query('SELECT 1 FROM information_schema.processlist WHERE state = \"User sleep\"')->num_rows;"
        );
        thread::scope(|scope| {
            let _ending = Ending(&self.server);
            scope.spawn(|| fpm.request(0, &php.script("database.php"), &uri));
            self.server.wait_until("the query", || run(command(php.words("php")).args(["-r", &sleepers])).ok() == "1");
            check();
        });
    }
}
