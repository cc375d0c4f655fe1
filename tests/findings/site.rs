//! A pool that serves `findings/faults.php`.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;
use std::{fs, io, thread};

use crate::io::expected::with_extensions;
use crate::requests::stop_after;
use crate::support::{Capture, Fpm, Php, Profile, Scratch, Service};

const SCRIPT: &str = "findings/faults.php";

pub struct FaultySite {
    pub fpm: Fpm,
    query: String,
    _files: Scratch,
}

pub fn php() -> Php {
    with_extensions(Php::named("system"), "curl mysqlnd mysqli pdo pdo_mysql pdo_pgsql igbinary redis").opcache(true)
}

/// The file and the line of the script that ends in `// marker`.
pub fn marked(marker: &str) -> String {
    let path = php().script(SCRIPT);
    let index = fs::read_to_string(&path).unwrap().lines().position(|line| line.ends_with(&format!("// {marker}")));
    format!("{}:{}", path.display(), index.expect(marker) + 1)
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
}

impl FaultySite {
    /// `query` goes with every request, and `settings` are lines of the pool's configuration.
    pub fn start(php: &Php, query: &str, settings: &str) -> Self {
        let files = Scratch::default();
        let query = format!("{query}&dir={}", files.dir().display());
        Self { fpm: Fpm::start(php, &format!("pm.max_children = 4\n{settings}")), query, _files: files }
    }

    /// `key` is `db` or `pg`.
    pub fn on(database: &Service, key: &str) -> Self {
        Self::on_port(key, database.port)
    }

    /// Connecting to this MariaDB takes 3 ms or more, however quick the machine is.
    pub fn on_distant(database: &Service) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = listener.local_addr().unwrap().port();
        let far = database.port;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                thread::sleep(Duration::from_millis(3));
                let server = TcpStream::connect(("127.0.0.1", far)).unwrap();
                forward(&client, &server);
                forward(&server, &client);
            }
        });
        Self::on_port("db", near)
    }

    fn on_port(key: &str, port: u16) -> Self {
        let site = Self::start(&php(), &format!("{key}={port}"), "");
        site.get("/install?");
        site
    }

    /// `uri` has a `?`.
    #[track_caller]
    pub fn get(&self, uri: &str) {
        assert_eq!(self.fpm.request(0, &php().script(SCRIPT), &format!("{uri}&{}", self.query)), "");
    }

    /// Each client makes ten requests. Every worker has been warmed up first.
    pub fn profile(&self, flags: &str, uri: &str, clients: usize) -> Profile {
        (0..4).for_each(|_| self.get(uri));
        let capture = Capture::start(&format!("{flags} -F 999 -p {}", self.fpm.pid()));
        thread::scope(|scope| {
            for _ in 0..clients {
                scope.spawn(|| (0..10).for_each(|_| self.get(uri)));
            }
        });
        stop_after(capture, 10 * clients)
    }
}
