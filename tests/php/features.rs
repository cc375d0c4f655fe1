//! What a build can do. xtask/src/builds.rs declares each build's features, and a test says which it needs.

use std::io::Write;

use strum::{Display, EnumString, VariantArray};

use crate::support::Php;

/// By this status xtask knows that a test doesn't apply to the build. Each `php::` test has a process of its own.
const NOT_APPLICABLE: i32 = 77;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Feature {
    Cgi,
    Fpm,
    /// `lsphp`
    Litespeed,
    /// `libphp.so`
    Embed,
    Opcache,
    Jit,
    Fibers,
    Pcntl,
    /// It is linked dynamically, and so exports its allocator and other symbols.
    Dynamic,
    Static,
    /// It can load what is compiled here. A build in a root of its own has another libc.
    Preload,
    /// It is not thread-safe.
    Nts,
    Zts,
    Ctype,
    Tokenizer,
    /// With PDO's driver, as the next two are.
    Mysqli,
    Pgsql,
    Sqlite3,
    Curl,
    Openssl,
}

/// The build under test. If it doesn't declare each of the features, the test ends here as "n/a".
#[track_caller]
pub fn needs(features: &[Feature]) -> Php {
    let php = Php::under_test();
    if let Some(feature) = features.iter().find(|feature| !feature.is_in(&php)) {
        assert!(declared().is_some(), "this test needs {feature}, which the build lacks");
        // Unlike `println!`, this isn't captured.
        std::io::stdout().write_all(format!("\nneeds {feature}\n").as_bytes()).unwrap();
        std::process::exit(NOT_APPLICABLE);
    }
    php
}

/// `None` unless xtask started the tests.
fn declared() -> Option<Vec<Feature>> {
    let words = std::env::var("PHPBPF_TEST_FEATURES").ok()?;
    Some(words.split_whitespace().map(|word| word.parse().expect(word)).collect())
}

impl Feature {
    /// Whether the build under test declares it. One that is declared must be there.
    #[track_caller]
    pub fn is_in(self, php: &Php) -> bool {
        let Some(declared) = declared() else { return self.works_in(php) };
        let is_declared = declared.contains(&self);
        assert!(!is_declared || self.works_in(php), "the build declares {self}, and lacks it");
        is_declared
    }

    fn works_in(self, php: &Php) -> bool {
        let says = |php: &Php, condition: &str| php.eval(&format!("echo (int) ({condition});")) == "1";
        let loads = |php: Php| says(&php.extension(&self.to_string()), &format!("extension_loaded('{self}')"));
        match self {
            Self::Cgi => php.has("php-cgi"),
            Self::Fpm => php.has("php-fpm"),
            Self::Litespeed => php.has("lsphp"),
            Self::Embed => php.has("libphp.so"),
            Self::Opcache => says(&php.clone().opcache(true), "extension_loaded('Zend OPcache')"),
            Self::Jit => {
                Self::Opcache.works_in(php)
                    && says(&php.clone().jit("tracing"), "!empty(opcache_get_status()['jit']['on'])")
            }
            Self::Fibers => says(php, "class_exists('Fiber')"),
            Self::Dynamic => !php.libraries().is_empty(),
            Self::Static => php.libraries().is_empty(),
            Self::Preload => !php.has("root") && Self::Dynamic.works_in(php),
            Self::Nts => says(php, "!PHP_ZTS"),
            Self::Zts => says(php, "PHP_ZTS"),
            Self::Pcntl | Self::Ctype | Self::Tokenizer => loads(php.clone()),
            Self::Pgsql | Self::Sqlite3 | Self::Curl | Self::Openssl => loads(php.clone()),
            Self::Mysqli => loads(php.clone().extension("mysqlnd")),
        }
    }
}

/// One that isn't declared would turn tests into "n/a" for no reason.
#[test]
fn the_build_has_the_features_that_it_declares_and_no_others() {
    let php = Php::under_test();
    for feature in Feature::VARIANTS {
        assert_eq!(feature.is_in(&php), feature.works_in(&php), "xtask/src/builds.rs doesn't declare {feature}");
    }
}
