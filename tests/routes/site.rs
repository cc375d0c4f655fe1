//! An application behind php-fpm and nginx, whose log is the truth about its requests.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::io::expected::with_extensions;
use crate::requests::stop_after;
use crate::support::{Capture, Fpm, Php, Profile, Scratch, Service, command, phpbpf, run, wait_until};

/// How many requests had each status, by method and route.
pub type Tally = BTreeMap<String, BTreeMap<String, u64>>;

pub struct Site {
    pub fpm: Fpm,
    nginx: Service,
}

/// The system's, with what the applications need.
pub fn php() -> Php {
    let extensions =
        "ctype mbstring tokenizer iconv intl fileinfo xml dom mysqlnd mysqli pdo pdo_sqlite igbinary redis";
    with_extensions(Php::named("system"), extensions).set("include_path=/usr/share/php").set("display_errors=0")
}

/// A copy of an application in `scripts/sites`, as `app`, in which it can write.
pub fn copy_of(name: &str) -> Scratch {
    let files = Scratch::default();
    files.copy(&php().script(&format!("sites/{name}")), "app");
    files
}

impl Site {
    /// `settings` are lines of the pool's configuration.
    pub fn start(root: &Path, settings: &str) -> Self {
        let fpm = Fpm::start(&php().opcache(true), &format!("listen.mode = 0666\n{settings}"));
        Self { nginx: Service::site(root, &fpm.socket()), fpm }
    }

    /// `request` is a method and a target, and then any further arguments of curl's.
    pub fn send(&self, request: &str) {
        let [method, target, rest @ ..] = &request.split(' ').collect::<Vec<_>>()[..] else { panic!("{request}") };
        let url = format!("http://127.0.0.1:{}{target}", self.nginx.port);
        let mut curl = command(["curl", "-sS", "--noproxy", "*", "-o", "/dev/null", "-X", method, &url]);
        run(curl.args(rest).args(["-H", "Host: site.example"])).ok();
    }

    /// Sends each request twice. The report must have it on the route beside it, with the status that nginx logged.
    #[track_caller]
    pub fn assert_routes(&self, flags: &str, visits: &[(&str, &str)]) -> Profile {
        let earlier = self.nginx.statuses().len();
        let capture = Capture::start(&format!("{flags} -p {}", self.fpm.pid()));
        let visits = visits.repeat(2);
        visits.iter().for_each(|(request, _)| self.send(request));
        let profile = stop_after(capture, visits.len());
        wait_until("nginx's log", || self.nginx.statuses().len() == earlier + visits.len());

        let mut expected = Tally::new();
        for ((request, route), status) in visits.iter().zip(&self.nginx.statuses()[earlier..]) {
            let row = expected.entry(format!("{} {route}", request.split(' ').next().unwrap())).or_default();
            *row.entry(status.to_string()).or_default() += 1;
        }
        let report = profile.json("--view requests");
        assert_eq!(tally(&report, "statuses"), expected, "{}", text(&profile, "--view slowest --limit 100"));
        assert_eq!(report["counts"], "exact");
        profile
    }
}

/// `field` is `statuses` or `failures`.
pub fn tally(report: &Value, field: &str) -> Tally {
    let row = |row: &Value| {
        let host = row["host"].as_str().unwrap_or_default();
        let name = format!("{} {host}{}", row["method"].as_str().unwrap_or_default(), row["route"].as_str().unwrap());
        (name.trim_start().to_owned(), serde_json::from_value(row[field].clone()).unwrap())
    };
    report["routes"].as_array().unwrap().iter().map(row).collect()
}

/// The recording as text, with `flags` such as `--view owners`.
#[track_caller]
pub fn text(profile: &Profile, flags: &str) -> String {
    run(phpbpf(&format!("report out.pbpf -o - {flags}")).current_dir(profile.files.dir())).ok()
}

#[track_caller]
pub fn owner<'a>(report: &'a Value, kind: &str, name: &str) -> &'a Value {
    let row = report["owners"].as_array().unwrap().iter().find(|row| row["kind"] == kind && row["name"] == name);
    row.unwrap_or_else(|| panic!("no {kind} {name} in {report:#}"))
}
