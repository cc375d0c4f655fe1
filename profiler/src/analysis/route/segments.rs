//! Learns which segments of paths are values. One that takes many values under one prefix becomes `{slug}`.

use std::collections::BTreeMap;

use foldhash::HashMap;

const PLACEHOLDER: &str = "{slug}";
/// Deeper segments are left as they are.
const MAX_DEPTH: usize = 16;

/// How a segment is spelled. The less that it is like the name of a fixed page, the fewer of its kind make a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    /// Three words or more, or a number, a space or a letter that isn't ASCII.
    Title,
    TwoWords,
    Word,
}

impl Spelling {
    /// `None` for what is no value: a script, or what is folded already.
    fn of(segment: &str) -> Option<Self> {
        let is_folded = segment.starts_with('{') && segment.find('}') == Some(segment.len() - 1);
        if segment.is_empty() || segment.ends_with(".php") || is_folded {
            return None;
        }
        let is_odd = segment.contains(|c: char| c.is_ascii_digit() || !c.is_ascii() || " {%+".contains(c));
        Some(match segment.matches(['-', '_']).count() {
            _ if is_odd => Self::Title,
            0 => Self::Word,
            1 => Self::TwoWords,
            _ => Self::Title,
        })
    }

    fn many(self) -> usize {
        match self {
            Self::Title => 10,
            Self::TwoWords => 20,
            Self::Word => 25,
        }
    }
}

/// One path, as far as it has been folded.
struct Path<'a> {
    whole: &'a str,
    segments: Vec<&'a str>,
    requests: u64,
    folded: Vec<String>,
}

/// One value of a segment.
#[derive(Clone, Copy, Default)]
struct Value {
    requests: u64,
    is_last: bool,
}

/// Takes each path's number of requests, and gives the paths that change.
pub fn fold(paths: &BTreeMap<&str, u64>) -> HashMap<String, String> {
    let path = |(&whole, &requests)| Path { whole, segments: whole.split('/').collect(), requests, folded: Vec::new() };
    let mut changed = HashMap::default();
    fold_from(0, paths.iter().map(path).collect(), &mut changed);
    changed
}

/// `paths` have the same segments before `depth`, once those are folded.
fn fold_from(depth: usize, paths: Vec<Path<'_>>, changed: &mut HashMap<String, String>) {
    let (going_on, ended): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| depth < path.segments.len().min(MAX_DEPTH));
    for Path { whole, segments, mut folded, .. } in ended {
        folded.extend(segments[depth..].iter().map(|&segment| segment.to_owned()));
        changed
            .extend(Some(folded.join("/")).filter(|folded| folded != whole).map(|folded| (whole.to_owned(), folded)));
    }
    let mut values = BTreeMap::<&str, Value>::new();
    for path in &going_on {
        let value = values.entry(path.segments[depth]).or_default();
        value.requests += path.requests;
        value.is_last |= path.segments[depth + 1..].iter().all(|rest| rest.is_empty());
    }
    // The first segment is the empty one before the root's slash.
    let is_value = values_among(&values, depth == 1);
    let mut groups = BTreeMap::<String, Vec<_>>::new();
    for mut path in going_on {
        let segment = path.segments[depth];
        let name = if is_value(segment, values[segment]) { placeholder_for(segment) } else { segment.to_owned() };
        path.folded.push(name.clone());
        groups.entry(name).or_default().push(path);
    }
    groups.into_values().for_each(|group| fold_from(depth + 1, group, changed));
}

/// Gives the test of whether a segment among these is a value.
fn values_among(values: &BTreeMap<&str, Value>, is_at_root: bool) -> impl Fn(&str, Value) -> bool + use<> {
    // Directories are counted apart from pages, so that `/admin/users` stays when `/ann` and `/bob` fold.
    let kind_of = |segment: &str, value: Value| {
        Spelling::of(segment).map(|spelling| (spelling, value.is_last || spelling == Spelling::Title))
    };
    let mut kinds = BTreeMap::<_, Vec<u64>>::new();
    for (segment, &value) in values {
        if let Some(kind) = kind_of(segment, value) {
            kinds.entry(kind).or_default().push(value.requests);
        }
    }
    let mut limits = BTreeMap::new();
    for (kind @ (spelling, _), requests) in kinds {
        // A site has most of its fixed pages at its root. Elsewhere, one fold makes another likelier.
        let many = match (is_at_root, limits.is_empty()) {
            (true, _) => 2 * spelling.many(),
            (false, true) => spelling.many(),
            (false, false) => spelling.many() / 2,
        };
        if requests.len() >= many {
            limits.insert(kind, if spelling == Spelling::Title { u64::MAX } else { outlier_limit(requests) });
        }
    }
    move |segment, value| {
        kind_of(segment, value).and_then(|kind| limits.get(&kind)).is_some_and(|&limit| value.requests < limit)
    }
}

/// Of many values, one with this many requests or more is taken for a fixed page.
pub fn outlier_limit(mut requests: Vec<u64>) -> u64 {
    requests.sort_unstable();
    requests.get(requests.len() / 2).map_or(0, |median| median.saturating_mul(10))
}

/// A file keeps its type.
fn placeholder_for(segment: &str) -> String {
    let is_type = |end: &&str| (2..=4).contains(&end.len()) && end.bytes().all(|byte| byte.is_ascii_lowercase());
    match segment.rsplit_once('.').map(|(_, end)| end).filter(is_type) {
        Some(end) => format!("{PLACEHOLDER}.{end}"),
        None => PLACEHOLDER.to_owned(),
    }
}
