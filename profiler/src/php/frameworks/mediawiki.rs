//! MediaWiki: a page's action, a special page, or the API's module.

use super::framework::{Framework, one_of_many};
use crate::model::RouteName;
use crate::php::lookups::Facts;

const ACTION: &str = "$wgOut->context->action";
const NAMESPACE: &str = "$wgOut->context->title->mNamespace";
const TITLE: &str = "$wgOut->context->title->mDbkeyform";
const API_ACTION: &str = "$wgRequest->data['action']";
/// `NS_SPECIAL`
const SPECIAL: i64 = -1;

pub const FRAMEWORK: Framework =
    Framework { gate: "$wgScriptPath", paths: &[ACTION, NAMESPACE, TITLE, API_ACTION], route };

fn route(facts: &Facts, path: &str) -> Option<RouteName> {
    let title = facts.text(TITLE)?;
    // The other entry points set a title of this name, for code that needs one.
    if title.starts_with("Badtitle/") {
        let action = facts.text(API_ACTION).filter(|_| path.ends_with("/api.php"))?;
        return one_of_many("/api.php?action=", action, "/api.php?action={action}");
    }
    if facts.number(NAMESPACE)? == SPECIAL {
        return one_of_many("Special:", title.split('/').next()?, "Special:{page}");
    }
    one_of_many("action=", facts.text(ACTION)?, "action={action}")
}
