//! The servers that PHP calls, each the test's own and on loopback. All but Memcached speak TLS too.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use super::database::mariadb_line;
use super::{AS_NOBODY, Php, Process, Scratch, command, run};

pub struct Service {
    pub port: u16,
    /// Of Redis and of the web server. A database has TLS on its one port.
    pub tls_port: u16,
    /// Of the web server, with HTTP/2.
    pub http2_port: u16,
    processes: Vec<Process>,
    files: Scratch,
}

impl Service {
    /// With `key.pem` and `certificate.pem` in its directory.
    fn new() -> Self {
        let files = Scratch::default();
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test";
        let mut openssl = command(AS_NOBODY.into_iter().chain(request.split(' ')));
        run(openssl.args(["-keyout", "key.pem", "-out", "certificate.pem"]).current_dir(files.dir())).ok();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, tls_port, http2_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        Self { port, tls_port, http2_port, processes: Vec::new(), files }
    }

    /// Runs a command line as nobody, and waits until it listens on `port`.
    fn spawn(mut self, line: &str, port: u16) -> Self {
        let process = Process::spawn(command(AS_NOBODY).args(line.split_whitespace()).current_dir(self.files.dir()));
        process.wait_until("the server to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        self.processes.push(process);
        self
    }

    /// MariaDB's.
    pub fn socket(&self) -> PathBuf {
        self.files.path("db.sock")
    }

    /// It has a database named `test`, keeps digests of statements, and takes any password.
    pub fn mariadb() -> Self {
        let service = Self::new();
        let dir = service.files.dir().display();
        let port = service.port;
        run(command(AS_NOBODY).args(["mkdir", "test", "performance_schema"]).current_dir(service.files.dir())).ok();
        let server = mariadb_line(&service.files);
        let line = format!(
            "{server} --bind-address=127.0.0.1 --port={port} \
             --ssl-key={dir}/key.pem --ssl-cert={dir}/certificate.pem --performance-schema \
             --performance-schema-max-digest-length=8000 --max-digest-length=8000"
        );
        service.spawn(&line, port)
    }

    /// It has `pg_stat_statements`, and trusts a user named `root`.
    pub fn postgresql() -> Self {
        let service = Self::new();
        let dir = service.files.dir().display();
        let port = service.port;
        let programs = fs::read_dir("/usr/lib/postgresql").unwrap().map(|entry| entry.unwrap().path()).max().unwrap();
        let programs = programs.display();
        let initdb = format!("{programs}/bin/initdb --no-sync --auth=trust --username=root --locale=C -E UTF8 data");
        run(command(AS_NOBODY).args(initdb.split(' ')).current_dir(service.files.dir())).ok();
        let line = format!(
            "{programs}/bin/postgres -D data -h 127.0.0.1 -p {port} -k {dir} -F -l --ssl_key_file={dir}/key.pem \
             --ssl_cert_file={dir}/certificate.pem --shared_preload_libraries=pg_stat_statements \
             --shared_memory_type=mmap --dynamic_shared_memory_type=mmap"
        );
        let service = service.spawn(&line, port);
        service.processes[0].wait_for_output("ready to accept connections");
        service
    }

    /// Its password is `secret-password`.
    pub fn redis() -> Self {
        let service = Self::new();
        let Self { port, tls_port, .. } = service;
        let line = format!(
            "redis-server --bind 127.0.0.1 --port {port} --tls-port {tls_port} --tls-key-file key.pem \
             --tls-cert-file certificate.pem --tls-auth-clients no --requirepass secret-password"
        );
        service.spawn(&line, tls_port)
    }

    pub fn memcached() -> Self {
        let service = Self::new();
        let port = service.port;
        service.spawn(&format!("memcached --listen=127.0.0.1 --port={port}"), port)
    }

    /// nginx, in front of `io/api.php`.
    pub fn web() -> Self {
        let mut service = Self::new();
        let Self { port, tls_port, http2_port, .. } = service;
        let php = Php::named("system");
        let script = service.files.copy(&php.script("io/api.php"), "api.php");
        let script = script.display();
        let dir = service.files.dir().display().to_string();
        let mut backend = command(AS_NOBODY);
        backend.args(php.words("php-cgi")).args(["-d", "cgi.force_redirect=0", "-b", &format!("{dir}/php.sock")]);
        let backend = Process::spawn(backend.env("PHP_FCGI_CHILDREN", "6"));
        backend.wait_until("PHP to listen", || service.files.path("php.sock").exists());
        service.processes.push(backend);
        let server = format!(
            "client_max_body_size 0;
             listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl; listen 127.0.0.1:{http2_port} ssl http2;
             ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate_key {dir}/key.pem; ssl_certificate {dir}/certificate.pem;
             location / {{
                 fastcgi_pass unix:{dir}/php.sock; fastcgi_param SCRIPT_FILENAME {script};
                 fastcgi_param REQUEST_METHOD GET; fastcgi_param QUERY_STRING $query_string; fastcgi_pass_request_body off;
             }}"
        );
        service.nginx(&server, http2_port)
    }

    /// nginx, in front of a pool. A path that is no file under `root` goes to `index.php`.
    pub fn site(root: &Path, pool: &Path) -> Self {
        let service = Self::new();
        let port = service.port;
        let server = format!(
            "listen 127.0.0.1:{port}; access_log {}/access.log; root {}; index index.php;
             location / {{ try_files $uri $uri/ /index.php?$args; }}
             location ~ [.]php$ {{ include /etc/nginx/fastcgi.conf; fastcgi_pass unix:{}; }}",
            service.files.dir().display(),
            root.display(),
            pool.display(),
        );
        service.nginx(&server, port)
    }

    /// Of a [site](Self::site): the status of each request so far, as nginx has logged it.
    pub fn statuses(&self) -> Vec<u16> {
        self.files.read("access.log").lines().map(|line| line.split(' ').nth(8).unwrap().parse().unwrap()).collect()
    }

    /// `server` is the inside of its one `server` block.
    fn nginx(self, server: &str, port: u16) -> Self {
        let dir = self.files.dir().display();
        let temporary =
            ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"].map(|kind| format!("{kind}_temp_path {dir}/{kind};"));
        let config = format!(
            "daemon off; master_process off; pid {dir}/pid; events {{}} http {{ access_log off; {} server {{ {server} }} }}",
            temporary.concat()
        );
        let config = self.files.write("nginx.conf", config);
        self.spawn(&format!("/usr/sbin/nginx -e stderr -c {}", config.display()), port)
    }
}
