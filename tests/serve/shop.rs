//! The site in `scripts/serve/shop`, with its database.

use std::fs;

use crate::routes::site::{Site, php};
use crate::support::{Scratch, Service};

pub struct Shop {
    pub site: Site,
    pub database: Service,
    pub files: Scratch,
}

impl Shop {
    pub fn start() -> Self {
        let database = Service::mariadb();
        let files = Scratch::default();
        let root = files.copy(&php().script("serve/shop"), "shop");
        let site = Site::start(&root, &format!("env[DB_SOCKET] = {}", database.socket().display()));
        Self { site, database, files }
    }

    /// For `serve`.
    pub fn target(&self) -> String {
        format!("--pool {}", self.site.fpm.pool(0))
    }

    /// Without the web server, and so far more quickly.
    pub fn get(&self, uri: &str) {
        self.site.fpm.exchange(&self.files.path("shop/index.php"), uri);
    }

    /// The number of the line that ends in this comment.
    pub fn line_of(&self, comment: &str) -> usize {
        let source = fs::read_to_string(self.files.path("shop/index.php")).unwrap();
        source.lines().position(|line| line.ends_with(comment)).unwrap() + 1
    }
}
