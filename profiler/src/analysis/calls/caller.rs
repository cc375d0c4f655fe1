//! Which line of a stack is to answer for a call to another server.

use std::sync::LazyLock;

use regex::Regex;

use crate::analysis::origin::{CodeOrigin, is_dispatcher};
use crate::model::{Dictionary, Frame, FrameKind, Site, StackId};

/// Files that aren't the application's, beside Composer's packages: a distribution's libraries, generated code, and the
/// cores of WordPress and Drupal.
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let wordpress = r"/wp-(?:includes|admin)/|/wp-(?:blog-header|load|settings|cron|login|comments-post)\.php$";
    let others = r"^/usr/share/(?:php|pear)/|^phar://|/var/cache/(?:dev|prod)/|/core/(?:lib|includes|modules)/";
    Regex::new(&format!("{wordpress}|{others}")).expect("the pattern is fixed")
});

/// The code that only passes a call on, whoever has made it.
static CLIENT: LazyLock<Regex> = LazyLock::new(|| {
    let wordpress =
        r"^(?:wpdb|QM_DB|WP_Object_Cache|WP_Http\w*|Requests\w*)::|^WpOrg\\Requests\\|^wp_(?:cache|(?:safe_)?remote)_";
    let laravel =
        r"^Illuminate\\(?:Database|Redis|Cache|Http\\Client|Support|Collections)\\|^(?:tap|retry|value|with)$";
    let others = r"^(?:Doctrine|Predis|GuzzleHttp|Wikimedia\\Rdbms|Drupal\\(?:Core\\Database|mysql|pgsql))\\";
    let symfony = r"^Symfony\\(?:Component\\(?:Cache|HttpClient)|Bridge\\Doctrine)\\";
    let closures = r"(?i)^\{closure:.*/(?:Illuminate/(?:Database|Redis|Cache|Http/Client)|doctrine|predis|guzzlehttp)/";
    Regex::new(&[wordpress, laravel, others, symfony, closures].join("|")).expect("the pattern is fixed")
});

/// The innermost line of the application's. Where a framework makes a call for its own ends, it is the innermost of the
/// framework's that isn't a client's.
pub fn caller_of(stack: StackId, names: &Dictionary) -> Option<Site> {
    let sites = names.stacks.leaf_first(stack).map(|site| (site, &names.frames[site.frame]));
    let mut of_framework = None;
    for (site, frame) in sites.clone().filter(|(_, frame)| frame.has_source() && !CLIENT.is_match(&frame.name)) {
        if !is_library(frame) {
            return Some(site);
        }
        of_framework.get_or_insert(site);
        if frame.kind == FrameKind::Script || is_dispatcher(frame) {
            break;
        }
    }
    // With no PHP code on it, the stack's root says what PHP was doing, such as `[shutdown]`.
    of_framework.or_else(|| names.source_of(stack)).or_else(|| sites.last().map(|(site, _)| site))
}

pub fn is_library(frame: &Frame) -> bool {
    matches!(frame.origin(), CodeOrigin::Package(_)) || LIBRARY.is_match(&frame.file)
}

#[cfg(test)]
mod tests {
    use super::caller_of;
    use crate::model::{Dictionary, Frame};

    /// Each frame is `function file`, or a script's file. The root comes first.
    fn caller(frames: &[&str]) -> String {
        let mut names = Dictionary::default();
        let sites: Vec<_> = frames.iter().map(|text| names.frames.intern(Frame::written(text)).into()).collect();
        let stack = names.stacks.intern(sites);
        names.frames[caller_of(stack, &names).unwrap().frame].name.to_string()
    }

    #[test]
    fn a_plugin_answers_for_what_it_asks_of_the_core_and_the_core_for_the_rest() {
        let boot = ["/www/index.php", "/www/wp-config.php", "/www/wp-settings.php"];
        let core = ["get_option /www/wp-includes/option.php", "wpdb::query /www/wp-includes/class-wpdb.php"];
        let plugin = ["shop_init /www/wp-content/plugins/shop/shop.php"];
        assert_eq!(caller(&[&boot[..], &plugin, &core].concat()), "shop_init");
        assert_eq!(caller(&[&boot[..], &core].concat()), "get_option");
    }

    #[test]
    fn a_middleware_does_not_answer_for_those_after_it() {
        let frames = [
            r"App\Locale::handle /app/Locale.php",
            "{closure:/app/vendor/laravel/framework/Pipeline.php:9} /app/vendor/laravel/framework/Pipeline.php",
            r"Illuminate\Session\Store::start /app/vendor/laravel/framework/Store.php",
            r"Illuminate\Database\Connection::run /app/vendor/laravel/framework/Connection.php",
        ];
        assert_eq!(caller(&frames), r"Illuminate\Session\Store::start");
    }
}
