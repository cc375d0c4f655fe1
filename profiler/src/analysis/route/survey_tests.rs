use std::collections::BTreeMap;

use super::{Folding, MAX_ROUTES, OTHER_ROUTES, RouteSurvey, Routes};
use crate::model::{Dictionary, Id, Method, Request, RouteName, Text, Thread, Time};

#[derive(Default)]
struct Log {
    names: Dictionary,
    survey: RouteSurvey,
    requests: Vec<Request>,
}

impl Log {
    fn get(&mut self, path: &str, times: usize) {
        (0..times).for_each(|_| self.add(path, None, true));
    }

    fn add(&mut self, path: &str, name: Option<RouteName>, is_whole: bool) {
        let request = Request::new(Some(self.names.urls.intern(Text::new(path))), Time(self.requests.len() as u64));
        let name = name.map(|name| self.names.route_names.intern(name));
        self.survey.add_request(thread(), request, name, is_whole.then(|| Method::new(b"GET")));
        self.requests.push(request);
    }

    /// Each route, and its number of requests.
    fn rows(self, patterns: &[&str]) -> Vec<String> {
        let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.parse().unwrap()).collect();
        let unfolded = self.survey.finish(&self.names, &patterns);
        let folding = Folding::learn([unfolded.routes()]);
        let routes = Routes::new(unfolded, &folding, |_, _, _, _| true);
        let mut counts = BTreeMap::<_, u64>::new();
        for request in self.requests {
            *counts.entry(routes.table[routes.of(thread(), request).unwrap()].to_string()).or_default() += 1;
        }
        counts.into_iter().map(|(route, count)| format!("{route} {count}")).collect()
    }
}

fn thread() -> Thread {
    Thread::new(Id::at(0), 1)
}

fn of_framework(route: &str) -> Option<RouteName> {
    Some(RouteName { route: Text::new(route), follows_path: true, ..RouteName::default() })
}

/// A different word for each number.
fn word(number: usize) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| ["ka", "lo", "mi", "nu", "pe", "ra", "si", "to", "vu", "ze"][usize::from(digit - b'0')])
        .collect()
}

#[test]
fn a_segment_with_many_values_folds_and_fixed_pages_stay() {
    let mut log = Log::default();
    for number in 0..60 {
        log.get(&format!("/products/red-{}-shoe", word(number)), 2);
        log.get(&format!("/users/{}/orders", word(number)), 1);
    }
    for page in ["/", "/about", "/products/new", "/products/", "/account/login", "/account/settings"] {
        log.get(page, 1);
    }
    let fixed = ["/ 1", "/about 1", "/account/login 1", "/account/settings 1", "/products/ 1", "/products/new 1"];
    assert_eq!(log.rows(&[]), [&fixed[..], &["/products/{slug} 120", "/users/{slug}/orders 60"]].concat());
}

#[test]
fn a_busy_page_among_values_that_are_spelled_alike_stays() {
    let mut log = Log::default();
    (0..60).for_each(|number| log.get(&format!("/tag/{}", word(number)), 1));
    log.get("/tag/search", 40);
    assert_eq!(log.rows(&[]), ["/tag/search 40", "/tag/{slug} 60"]);
}

#[test]
fn the_users_pattern_comes_before_the_frameworks() {
    let mut log = Log::default();
    log.add("/shop/caf%C3%A9", of_framework("/{any}"), true);
    log.add("/docs/a/b", None, true);
    log.add("/other/page", of_framework("/{any}"), true);
    log.add("/men%C3%BC/a%2Fb", None, true);
    assert_eq!(log.rows(&["/shop/{item}", "/docs/*"]), ["/docs/* 1", "/menü/a%2Fb 1", "/shop/{item} 1", "/{any} 1"]);
}

#[test]
fn a_request_whose_route_was_not_read_takes_the_one_pattern_that_fits() {
    let mut log = Log::default();
    log.add("/products/hat", of_framework("/products/{slug}"), true);
    log.add("/products/shoe", None, false);
    // Its route would have been read, had it had one.
    log.add("/products/sock", None, true);
    assert_eq!(log.rows(&[]), ["/products/sock 1", "/products/{slug} 2"]);
}

#[test]
fn hosts_show_only_where_there_are_several() {
    let rows = |hosts: [&str; 2]| {
        let mut log = Log::default();
        for host in hosts {
            log.add("/cart", Some(RouteName { host: Text::new(host), ..RouteName::default() }), true);
        }
        log.rows(&[])
    };
    assert_eq!(rows(["a.example", "a.example"]), ["/cart 2"]);
    assert_eq!(rows(["a.example", "b.example"]), ["a.example/cart 1", "b.example/cart 1"]);
}

#[test]
fn many_subdomains_fold_and_many_domains_do_not() {
    let rows = |domain: &str| {
        let mut log = Log::default();
        for number in 0..30 {
            let host = Text::new(format!("{}.{domain}", word(number)));
            log.add("/cart", Some(RouteName { host, ..RouteName::default() }), true);
        }
        log.rows(&[])
    };
    assert_eq!(rows("example.com"), ["*.example.com/cart 30"]);
    assert_eq!(["com", "co.uk"].map(|suffix| rows(suffix).len()), [30, 30]);
}

#[test]
fn past_the_limit_the_rarest_routes_share_a_row() {
    let mut log = Log::default();
    (0..MAX_ROUTES + 9).for_each(|number| log.get(&format!("/{}.php", word(number)), 1));
    log.get("/zzz.php", 2);
    let rows = log.rows(&[]);
    assert_eq!(rows[MAX_ROUTES - 1..], ["/zzz.php 2".to_owned(), format!("{OTHER_ROUTES} 10")]);
}
