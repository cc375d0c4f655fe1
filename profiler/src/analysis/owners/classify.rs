//! Whose code a file is. A directory named `modules` or `plugins` means something only in the application that has them.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use strum::Display;

use crate::analysis::origin::CodeOrigin;
use crate::model::{Frame, FrameKind, Text};

/// The names are those in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[strum(serialize_all = "lowercase")]
pub enum OwnerKind {
    Plugin,
    Theme,
    Module,
    Extension,
    Application,
    Package,
    Framework,
    /// No PHP code was running, as while PHP starts a request.
    Php,
    /// The stack has been dropped.
    Thinned,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: Text,
}

/// An application that others add their code to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum Platform {
    WordPress,
    Drupal,
    MediaWiki,
}

struct Rules {
    platform: Platform,
    /// Of a file, or of a function's name: a stack that has one is the platform's from there on.
    sign: Regex,
    core: Regex,
    /// The first group is a directory of `kinds`, and the second the add-on's name.
    add_on: Regex,
    kinds: &'static [(&'static str, OwnerKind)],
}

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

static PLATFORMS: LazyLock<[Rules; 3]> = LazyLock::new(|| {
    [
        Rules {
            platform: Platform::WordPress,
            sign: fixed(r"/wp-(?:includes|admin|content)/|/wp-(?:blog-header|load|settings|cron|login)\.php$"),
            core: fixed(
                r"/wp-(?:includes|admin)/|/(?:wp-(?:blog-header|load|settings|cron|login|comments-post|signup|activate|mail|trackback)|xmlrpc)\.php$",
            ),
            add_on: fixed(r"/(plugins|mu-plugins|themes)/([^/]+?)(?:\.php$|/)|/(wp-content)/([\w-]+)\.php$"),
            kinds: &[("themes", OwnerKind::Theme)],
        },
        Rules {
            platform: Platform::Drupal,
            sign: fixed(r"^Drupal\\|^drupal_bootstrap$"),
            core: fixed(r"/core/(?:lib|includes|modules|themes|profiles)/"),
            add_on: fixed(r"/(modules|themes|profiles)/(?:contrib/|custom/)?([^/]+)/"),
            kinds: &[("themes", OwnerKind::Theme), ("modules", OwnerKind::Module), ("profiles", OwnerKind::Module)],
        },
        Rules {
            platform: Platform::MediaWiki,
            sign: fixed(r"^wf(?:Index|Api|Load|Thumb)Main$|^MediaWiki(?:::|\\)|/includes/(?:WebStart|Setup)\.php$"),
            core: fixed(r"/(?:includes|languages|maintenance)/|/(?:api|load|rest|thumb|autoload)\.php$"),
            add_on: fixed(r"/(extensions|extensions-core|skins)/([A-Z][^/]*)/"),
            kinds: &[
                ("skins", OwnerKind::Theme),
                ("extensions", OwnerKind::Extension),
                ("extensions-core", OwnerKind::Extension),
            ],
        },
    ]
});

/// The frameworks that are libraries: as Composer installs them, as Debian does, and the code that they generate.
static FRAMEWORKS: LazyLock<[(&str, Regex); 3]> = LazyLock::new(|| {
    [
        (
            "Laravel",
            fixed(
                r"(?:^|/)vendor/(?:laravel/framework|illuminate/[^/]+)/|^/usr/share/php/Illuminate/|/bootstrap/cache/",
            ),
        ),
        (
            "Symfony",
            fixed(
                r"(?:^|/)vendor/(?:symfony/[^/]+/|autoload_runtime\.php$)|^/usr/share/php/Symfony/|/var/cache/\w+/(?:Container|[^/]+$)",
            ),
        ),
        ("Slim", fixed(r"(?:^|/)vendor/slim/[^/]+/|^/usr/share/php/Slim/")),
    ]
});

/// A library of the distribution's.
static SYSTEM_PACKAGE: LazyLock<Regex> = LazyLock::new(|| fixed(r"^/usr/share/(?:php|pear)/([^/.]+)"));
/// A script that only starts the framework.
static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    fixed(r"(?:^|/)(?:index\.php|artisan|bin/console|bootstrap/app\.php|wp-config\.php|LocalSettings\.php)$")
});

impl Owner {
    pub fn new(kind: OwnerKind, name: &str) -> Self {
        Self { kind, name: Text::new(name) }
    }
}

/// "plugin woocommerce", or "application"
impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            OwnerKind::Application | OwnerKind::Php | OwnerKind::Thinned => f.write_str(&self.name),
            kind => write!(f, "{kind} {}", self.name),
        }
    }
}

impl OwnerKind {
    pub fn is_add_on(self) -> bool {
        matches!(self, Self::Plugin | Self::Theme | Self::Module | Self::Extension)
    }
}

/// The platform that a frame shows its stack to be in.
pub fn platform_of(frame: &Frame) -> Option<Platform> {
    let rules = PLATFORMS.iter().find(|rules| rules.sign.is_match(&frame.file) || rules.sign.is_match(&frame.name));
    rules.map(|rules| rules.platform)
}

/// Of a frame of PHP code.
pub fn owner_of(frame: &Frame, platform: Option<Platform>) -> Owner {
    let file = &*frame.file;
    let rules = PLATFORMS.iter().find(|rules| Some(rules.platform) == platform);
    let core_at = rules.and_then(|rules| rules.core.find(file)).map(|found| found.start());
    let vendor_at = file.find("/vendor/");
    // An add-on has directories named as the core's, and the core some named as add-ons', so the outermost decides.
    if let Some((rules, found)) = rules.and_then(|rules| Some((rules, rules.add_on.captures(file)?)))
        && [core_at, vendor_at].into_iter().flatten().all(|other| found.get_match().start() < other)
    {
        let mut groups = found.iter().skip(1).flatten().map(|group| group.as_str());
        let directory = groups.next().unwrap_or_default();
        let kind = rules.kinds.iter().find(|(own, _)| *own == directory).map_or(OwnerKind::Plugin, |&(_, kind)| kind);
        return Owner::new(kind, groups.next().unwrap_or_default());
    }
    if let Some((name, _)) = FRAMEWORKS.iter().find(|(_, files)| files.is_match(file)) {
        return Owner::new(OwnerKind::Framework, &platform.map_or_else(|| name.to_string(), |own| own.to_string()));
    }
    if let CodeOrigin::Package(name) = frame.origin() {
        return Owner::new(OwnerKind::Package, name);
    }
    match (platform.filter(|_| core_at.is_some()), SYSTEM_PACKAGE.captures(file)) {
        (Some(platform), _) => Owner::new(OwnerKind::Framework, &platform.to_string()),
        (None, Some(found)) => Owner::new(OwnerKind::Package, &found[1]),
        (None, None) => Owner::new(OwnerKind::Application, "application"),
    }
}

/// Whether a frame of the application's is there only to start the framework.
pub fn is_entry(frame: &Frame) -> bool {
    ENTRY.is_match(&frame.file) && (frame.kind == FrameKind::Script || &*frame.name == "wfIndexMain")
}
