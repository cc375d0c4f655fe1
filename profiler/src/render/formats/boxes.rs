//! Draws a call tree as an SVG, for the plain flamegraph and the differential one.
//!
//! inferno lays out the boxes and supplies the script that zooms and searches. It can colour only by
//! name and label only with a bare count, so each box's colour and tooltip are replaced afterwards.

use std::fmt::Write as _;
use std::io::{self, Write};

use foldhash::HashMap;
use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Options};

use super::folded;
use crate::analysis::tree::{CallTree, Node};

/// A box narrower than one part in this many is left out, and its width stays with its caller.
const RESOLUTION: u64 = 10_000;
const MAX_DEPTH: usize = 2048;
/// More than fits in the widest box. The tooltip has the whole name.
const MAX_LABEL: usize = 400;
const BOX_HEIGHT: usize = 16;
/// Stands for the outermost frames that are too narrow to draw.
const NARROW: &str = "[narrow]";

pub type Rgb = [u8; 3];

pub struct Page<'a> {
    pub title: String,
    pub subtitle: String,
    pub legend: &'a [(&'a str, Rgb)],
}

pub struct Look {
    pub colour: Rgb,
    /// Follows the name in the tooltip. inferno's script finds the name by it, so it holds no `(`.
    pub detail: String,
}

/// Widths follow the last of the tree's profiles.
pub fn draw<const N: usize>(
    tree: &CallTree<'_, N>,
    page: &Page<'_>,
    look: impl Fn(&Node<'_, N>) -> Look,
    out: &mut dyn Write,
) -> io::Result<()> {
    let total = tree.root().total[N - 1].value;
    if total == 0 {
        return draw_nothing(page, out);
    }
    let visible = |node: &Node<'_, N>| node.total[N - 1].value > total / RESOLUTION && node.depth <= MAX_DEPTH;
    let nodes: Vec<_> = tree.walk(visible, |node| node.name()).collect();
    // inferno and its script add widths up, which must not overflow or lose digits.
    let shift = total.ilog2().saturating_sub(44);
    let (lines, places) = lay_out(&nodes, |node| node.total[N - 1].value >> shift);

    let mut options = Options::default();
    options.title.clone_from(&page.title);
    options.subtitle = Some(page.subtitle.clone());
    options.name_type = String::new();
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
    options.frame_height = BOX_HEIGHT;
    options.min_width = 0.0;
    // A flame chart is drawn in the order given, last line first.
    options.flame_chart = true;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8_lossy(&svg);

    // Text is escaped, so each `<g><title>` is a box. The root is the lowest.
    let mut parts = svg.trim_end().strip_suffix("</svg>").unwrap_or(&svg).split("<g><title>");
    out.write_all(parts.next().unwrap_or_default().as_bytes())?;
    let floor = parts.clone().filter_map(|part| number(part.split_once("</title>")?.1, " y=\"")).max().unwrap_or(0);
    for part in parts {
        let restyled = part.split_once("</title>").and_then(|(_, shapes)| {
            let depth = (floor - number(shapes, " y=\"")?) as usize / BOX_HEIGHT;
            let node = places.get(&(number(shapes, " fg:x=\"")?, depth))?;
            let (before, fill) = shapes.split_once(" fill=\"")?;
            let Look { colour, detail } = look(node);
            let after = fill.split_once('"')?.1;
            let tooltip = escape(&format!("{} ({detail})", node.name()));
            Some(format!("{tooltip}</title>{before} fill=\"{}\"{after}", css(colour)))
        });
        match restyled {
            Some(part) => write!(out, "<g><title>{part}")?,
            // The stand-in has done its job by taking up room.
            None => out.write_all(part.split_once("</g>").unwrap_or_default().1.as_bytes())?,
        }
    }
    writeln!(out, "{}</svg>", legend(page.legend))
}

type Places<'t, 'a, const N: usize> = HashMap<(u64, usize), &'t Node<'a, N>>;

/// Folded lines from left to right, and the node that they put at each offset and depth.
fn lay_out<'t, 'a, const N: usize>(
    depth_first: &[&'t Node<'a, N>],
    width: impl Fn(&Node<'a, N>) -> u64,
) -> (Vec<String>, Places<'t, 'a, N>) {
    let mut lines = Vec::new();
    let mut places = Places::default();
    let mut path = folded::FoldedPath::default();
    // The label and right edge of each box that has begun and not ended, the root's aside.
    let mut open: Vec<(String, u64)> = Vec::new();
    let mut x = 0;
    for node in depth_first.iter().map(Some).chain([None]) {
        let depth = node.map_or(0, |node| node.depth);
        while open.len() >= depth.max(1) {
            let Some((label, edge)) = open.pop() else { break };
            if edge > x {
                lines.push(format!("{} {}", path.enter(open.len() + 1, &label), edge - x));
                x = edge;
            }
        }
        let Some(&node) = node else { break };
        places.insert((x, depth), node);
        if depth > 0 {
            let label = folded::escape(&node.name()[..node.name().floor_char_boundary(MAX_LABEL)]);
            path.enter(depth, &label);
            open.push((label, x + width(node)));
        }
    }
    // inferno's root is as wide as its callees, so those too narrow to draw need a stand-in.
    if let Some(rest) = depth_first.first().and_then(|root| width(root).checked_sub(x)).filter(|&rest| rest > 0) {
        lines.push(format!("{NARROW} {rest}"));
    }
    (lines, places)
}

fn number(element: &str, attribute: &str) -> Option<u64> {
    element.split_once(attribute)?.1.split_once('"')?.0.parse().ok()
}

fn legend(entries: &[(&str, Rgb)]) -> String {
    let mut text = String::from(r#"<text x="10" y="100%" dy="-4" style="font-size:10px">"#);
    for &(meaning, colour) in entries {
        let _ = write!(text, r#"<tspan fill="{}">■</tspan> {meaning} &#160;"#, css(colour));
    }
    text + "</text>"
}

/// inferno takes an empty profile for an error.
fn draw_nothing(page: &Page<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="90" font-family="monospace">"#)?;
    for (y, text) in [(24, &*page.title), (48, &page.subtitle), (72, "There is nothing to draw.")] {
        write!(out, r#"<text x="50%" y="{y}" text-anchor="middle">{}</text>"#, escape(text))?;
    }
    writeln!(out, "</svg>")
}

fn css([r, g, b]: Rgb) -> String {
    format!("rgb({r},{g},{b})")
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
