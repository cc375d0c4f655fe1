//! A comparison as a differential flamegraph.

use std::io::{self, Write};

use super::change::{amount, relative_or_gone, signed};
use super::diff::{describe, largest, title, unit};
use crate::analysis::diff::Diff;
use crate::analysis::noise::{Difference, SignificanceTest};
use crate::analysis::tree::{CallTree, Node};
use crate::model::words::{count, shortened};
use crate::render::RenderOptions;
use crate::render::formats::boxes::{self, Look, Page, Rgb};

const SLOWER: Rgb = [235, 85, 75];
const FASTER: Rgb = [80, 150, 235];
const NOISE: Rgb = [215, 215, 215];
/// This many rises are listed, and as many falls.
const LISTED: usize = 5;
const NAME_WIDTH: usize = 100;

/// Widths are the costs after. A box is coloured if its cost, callees included, has changed.
pub fn write(diff: &Diff, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let profiles = diff.profiles();
    let reversed = options.reversed.map(|groups| profiles.map(|profile| profile.reversed(groups)));
    let tree = CallTree::new(reversed.as_ref().map_or(profiles, <[_; 2]>::each_ref));
    let test = SignificanceTest::new(
        diff.exposures,
        diff.sampling,
        tree.root().total,
        tree.walk(|_| true, |_| ()).map(|node| node.total),
    );
    let look = |node: &Node<'_, 2>| {
        let change = if node.depth == 0 { diff.whole } else { test.change(node.total) };
        Look { colour: colour(change), detail: describe(diff, change) }
    };
    let grey = if diff.is_exact() { "unchanged" } else { "within sampling noise" };
    let legend = [("costlier", SLOWER), ("cheaper", FASTER), (grey, NOISE)];
    let subtitle = format!("Overall: {}", describe(diff, diff.whole));
    let page = Page { title: title(diff), subtitle, list: largest_changes(diff), legend: &legend };
    boxes::draw(&tree, &page, look, out)
}

/// A box is as wide as its cost is now, so what has improved most is narrow or gone, and only a list can show it.
fn largest_changes(diff: &Diff) -> Vec<(Option<Rgb>, String)> {
    let changes = largest(&diff.functions, |function| function.own.significant.then_some(function.own));
    let mut lines = Vec::new();
    for (heading, sign) in [("Largest falls in self cost", -1.0), ("Largest rises in self cost", 1.0)] {
        let rows: Vec<_> = changes.iter().filter(|(_, change)| change.delta() * sign > 0.0).collect();
        let rest = rows.len().saturating_sub(LISTED) as u64;
        let rest = if rest > 0 { format!(", with {} left out", count(rest, "smaller one")) } else { String::new() };
        lines.extend((!rows.is_empty()).then(|| (None, format!("{heading}{rest}"))));
        for &&(name, change) in rows.iter().take(LISTED) {
            let [before, after] = [change.before, change.after].map(|cost| amount(unit(diff), cost));
            let delta = signed(unit(diff), change);
            let name = shortened(name, NAME_WIDTH);
            let text = format!("{delta:>11} {:>8} {before:>11} to {after:<11} {name}", relative_or_gone(change));
            lines.push((Some(colour(change)), text));
        }
    }
    lines
}

/// Pale for a slight change, and full from 50% on.
fn colour(change: Difference) -> Rgb {
    if !change.significant {
        return NOISE;
    }
    let strength = 0.35 + 0.65 * change.percent().map_or(1.0, |percent| (percent.abs() / 50.0).min(1.0));
    let full = if change.delta() > 0.0 { SLOWER } else { FASTER };
    full.map(|channel| (255.0 - f64::from(255 - channel) * strength) as u8)
}
