//! WordPress: a REST route, an ajax action, an admin page, or the name that its template hierarchy has for the page.

use super::framework::{Framework, NOT_FOUND, named, one_of_many};
use crate::analysis::route::fold_ids;
use crate::model::{RouteName, Text};
use crate::php::lookups::Facts;

const REST_PATH: &str = "$wp->query_vars['rest_route']";
const REST_ROUTES: &str = "$wp_rest_server->endpoints[*]";
const ACTION: &str = "$_REQUEST['action']";
const WOOCOMMERCE_ACTION: &str = "$_GET['wc-ajax']";
const WOOCOMMERCE: &str = "$woocommerce";
const ADMIN_PAGE: &str = "$plugin_page";
const ADMIN_TYPE: &str = "$typenow";
/// The path beneath the site's own.
const REQUEST: &str = "$wp->request";
const POST_TYPE: &str = "$wp_the_query->post->post_type";
const SLUG: &str = "$wp_the_query->post->post_name";
const ARCHIVE_TYPE: &str = "$wp_the_query->query_vars['post_type']";
const TAXONOMY: &str = "$wp_the_query->query_vars['taxonomy']";
const IS_HOME: &str = "$wp_the_query->is_home";
const IS_PAGED: &str = "$wp_the_query->is_paged";
const IS_POSTS_PAGE: &str = "$wp_the_query->is_posts_page";

/// In the order in which WordPress tries them: a flag of the main query, the template, and what may follow its name.
const TEMPLATES: [(&str, &str, Option<&str>); 16] = [
    ("$wp_the_query->is_robots", "robots", None),
    ("$wp_the_query->is_favicon", "favicon", None),
    ("$wp_the_query->is_feed", "feed", None),
    ("$wp_the_query->is_trackback", "trackback", None),
    ("$wp_the_query->is_embed", "embed", None),
    ("$wp_the_query->is_404", NOT_FOUND, None),
    ("$wp_the_query->is_search", "search", None),
    ("$wp_the_query->is_post_type_archive", "archive", Some(ARCHIVE_TYPE)),
    ("$wp_the_query->is_tax", "taxonomy", Some(TAXONOMY)),
    ("$wp_the_query->is_attachment", "attachment", None),
    ("$wp_the_query->is_single", "single", Some(POST_TYPE)),
    ("$wp_the_query->is_page", "page", Some(SLUG)),
    ("$wp_the_query->is_category", "category", None),
    ("$wp_the_query->is_tag", "tag", None),
    ("$wp_the_query->is_author", "author", None),
    ("$wp_the_query->is_date", "date", None),
];

#[rustfmt::skip]
const OTHER_PATHS: [&str; 15] = [
    REST_PATH, REST_ROUTES, ACTION, WOOCOMMERCE, WOOCOMMERCE_ACTION, ADMIN_PAGE, ADMIN_TYPE, REQUEST, POST_TYPE, SLUG,
    ARCHIVE_TYPE, TAXONOMY, IS_HOME, IS_PAGED, IS_POSTS_PAGE,
];

const PATHS: [&str; OTHER_PATHS.len() + TEMPLATES.len()] = {
    let mut paths = [""; OTHER_PATHS.len() + TEMPLATES.len()];
    let (others, flags) = paths.split_at_mut(OTHER_PATHS.len());
    others.copy_from_slice(&OTHER_PATHS);
    let mut index = 0;
    while index < flags.len() {
        flags[index] = TEMPLATES[index].0;
        index += 1;
    }
    paths
};

pub const FRAMEWORK: Framework = Framework { gate: "$wp_version", paths: &PATHS, route };

fn route(facts: &Facts, path: &str) -> Option<RouteName> {
    if let Some(start) = path.find("/wp-admin/") {
        return admin(facts, &fold_ids(&path[start..]));
    }
    if let Some(rest_path) = facts.text(REST_PATH) {
        return rest(facts, rest_path);
    }
    if let Some(action) = facts.text(WOOCOMMERCE_ACTION).filter(|_| facts.has(WOOCOMMERCE)) {
        return one_of_many("/?wc-ajax=", action, "/?wc-ajax={action}");
    }
    template(facts)
}

fn admin(facts: &Facts, script: &str) -> Option<RouteName> {
    let (key, value) = if script.ends_with("/admin-ajax.php") || script.ends_with("/admin-post.php") {
        ("action", facts.text(ACTION)?)
    } else if let Some(page) = facts.text(ADMIN_PAGE) {
        ("page", page)
    } else {
        ("post_type", facts.text(ADMIN_TYPE)?)
    };
    one_of_many(&format!("{script}?{key}="), value, &format!("{script}?{key}={{{key}}}"))
}

/// Nothing keeps the route that was matched, so the match is made again.
fn rest(facts: &Facts, path: &str) -> Option<RouteName> {
    let path = Some(path.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/");
    // They are registered just before the match.
    if !facts.has(REST_ROUTES) {
        return None;
    }
    match facts.keys_matching(REST_ROUTES, path.as_bytes()).as_deref() {
        Some([]) => None,
        Some([b"/"]) => Some(named("/wp-json/")),
        Some([only]) => Some(named(str::from_utf8(only).ok()?)),
        // The method would decide between several.
        _ => Some(RouteName { family: Text::new("/wp-json/{route}"), ..named(&fold_ids(path)) }),
    }
}

fn template(facts: &Facts) -> Option<RouteName> {
    if let Some(&(_, template, detail)) = TEMPLATES.iter().find(|(flag, ..)| facts.has(flag)) {
        let detail = detail.and_then(|path| facts.text(path));
        let specific = detail.and_then(|detail| one_of_many(&format!("{template}-"), detail, template));
        return specific.or_else(|| Some(named(template)));
    }
    // A query that asks for nothing is the home page's, even where a plugin answers it in its own way.
    let is_home = facts.text(REQUEST).is_none() || facts.has(IS_PAGED) || facts.has(IS_POSTS_PAGE);
    (is_home && facts.has(IS_HOME)).then(|| named("home"))
}
