//! The flamegraph, coloured by whose code each frame is.

use std::io::{self, Write};

use super::boxes::{self, Look, Page, Rgb};
use crate::analysis::origin::CodeOrigin;
use crate::analysis::tree::{CallTree, Node};
use crate::model::words::{count, percent};
use crate::model::{Frame, Profile, Unit};
use crate::render::{RenderOptions, heading};

const APPLICATION: Rgb = [240, 160, 80];
const PACKAGE: Rgb = [120, 190, 130];
const BUILT_IN: Rgb = [175, 160, 225];
const NATIVE: Rgb = [225, 205, 100];
const WAITING: Rgb = [125, 185, 230];
const LABEL: Rgb = [200, 200, 200];

const LEGEND: [(&str, Rgb); 5] = [
    ("application", APPLICATION),
    ("Composer package", PACKAGE),
    ("PHP built-in", BUILT_IN),
    ("native", NATIVE),
    ("waiting", WAITING),
];

pub fn write(profile: &Profile, options: &RenderOptions, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::pruned([profile], boxes::narrowest(profile.total().value));
    let unit = profile.metric.unit();
    let whole = tree.root().total[0].value;
    let look = |node: &Node<'_, 1>| {
        let [weight] = node.total;
        let cost = match unit {
            _ if profile.metric.shows_count() && weight.count > 0 => {
                format!("{} in {}", unit.human(weight.value), count(weight.count, profile.metric.counted()))
            }
            Unit::Count if profile.metric.needs_alloc_trace() => count(weight.value, "allocation"),
            Unit::Count if weight.value == weight.count => count(weight.count, profile.metric.counted()),
            _ => unit.human(weight.value),
        };
        let detail = format!("{cost}, {:.2}%", percent(weight.value, whole));
        Look { colour: node.frame.map_or(LABEL, colour), detail }
    };
    let title = heading::title(profile) + if options.reversed.is_some() { ", callees first" } else { "" };
    boxes::draw(
        &tree,
        &Page { title, subtitle: heading::summary(profile), list: Vec::new(), legend: &LEGEND },
        look,
        out,
    )
}

fn colour(frame: &Frame) -> Rgb {
    let base = match frame.origin() {
        CodeOrigin::Application => APPLICATION,
        CodeOrigin::Package(_) => PACKAGE,
        CodeOrigin::BuiltIn => BUILT_IN,
        CodeOrigin::Native => NATIVE,
        CodeOrigin::Waiting => WAITING,
        CodeOrigin::Label => LABEL,
    };
    // A shade for each name tells neighbours apart, and is the same in every graph.
    let shade = frame.name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 37;
    base.map(|channel| channel.saturating_add_signed(shade as i8 - 12))
}
