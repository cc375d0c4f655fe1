//! Draws a call tree as an SVG, for the plain flamegraph and the differential one.
//!
//! inferno lays out the boxes and supplies the script that zooms. It can colour only by name and label only with a bare
//! count, so it is given a number for each box, and its output is then rewritten.

use std::fmt::Write as _;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Options};
use quick_xml::escape::partial_escape;

use super::folded::FoldedPath;
use super::restyle::{Restyling, Style, restyle};
use crate::analysis::tree::{CallTree, Node};
use crate::render::script;

/// A box narrower than one part in this many is left out, and its width stays with its caller.
const RESOLUTION: u64 = 10_000;
const MAX_DEPTH: usize = 2048;
const BOX_HEIGHT: usize = 16;
/// Stands for the outermost frames that are too narrow to draw.
const NARROW: &str = "[too narrow to draw]";
const NARROW_COLOUR: Rgb = [230, 230, 230];
/// Where the list begins, beneath the subtitle, and the height of each of its lines.
const LIST_TOP: usize = 76;
const LINE_HEIGHT: usize = 16;

const SEARCH: [&str; 2] = [include_str!("../html/js/query.js"), include_str!("../html/js/svg-search.js")];

pub type Rgb = [u8; 3];

pub struct Page<'a> {
    pub title: String,
    pub subtitle: String,
    /// Lines of text above the graph, each after a square of its colour.
    pub list: Vec<(Option<Rgb>, String)>,
    pub legend: &'a [(&'a str, Rgb)],
}

pub struct Look {
    pub colour: Rgb,
    /// Follows the name in the tooltip. inferno's script finds the name by it, so it holds no `(`.
    pub detail: String,
}

/// The least cost that gets a box.
pub fn narrowest(total: u64) -> u64 {
    total / RESOLUTION + 1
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
    let visible = |node: &Node<'_, N>| node.total[N - 1].value >= narrowest(total) && node.depth <= MAX_DEPTH;
    let nodes: Vec<_> = tree.walk(visible, |node| node.name()).collect();
    // inferno and its script add widths up, which must not overflow or lose digits.
    let shift = total.ilog2().saturating_sub(44);
    let lines = lay_out(&nodes, |node| node.total[N - 1].value >> shift);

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

    let style_of = |number: usize| match nodes.get(number) {
        Some(node) => {
            let Look { colour, detail } = look(node);
            let file = node.frame.map_or("", |frame| &frame.file);
            Style { name: node.name(), file, detail, fill: css(colour) }
        }
        None => Style { name: NARROW, file: "", detail: "each under 0.01%".to_owned(), fill: css(NARROW_COLOUR) },
    };
    let is_costly = |node: &Node<'_, N>| node.total[N - 1].value > 0;
    let is_whole = !tree.is_pruned && tree.walk(is_costly, |_| ()).nth(nodes.len()).is_none();
    let search = script::join(&SEARCH);
    let ending = format!(
        "{}{}<style>#search {{ opacity: 1; fill: rgb(60,65,200); text-decoration: underline; }}</style>\
         <script id=\"search-script\" data-whole=\"{is_whole}\"><![CDATA[{{\n{search}}}]]></script>",
        list(&page.list),
        legend(page.legend),
    );
    let room = if page.list.is_empty() { 0 } else { (page.list.len() + 1) * LINE_HEIGHT };
    restyle(&svg, &Restyling { style_of: &style_of, room, ending }, out)
}

/// Folded lines from left to right, in which each frame is its position in `depth_first`.
fn lay_out<const N: usize>(depth_first: &[&Node<'_, N>], width: impl Fn(&Node<'_, N>) -> u64) -> Vec<String> {
    let mut lines = Vec::new();
    let mut path = FoldedPath::default();
    // The label and right edge of each box that has begun and not ended, the root's aside.
    let mut open: Vec<(String, u64)> = Vec::new();
    let mut x = 0;
    for (number, node) in depth_first.iter().map(Some).chain([None]).enumerate().skip(1) {
        let depth = node.map_or(1, |node| node.depth);
        while open.len() >= depth
            && let Some((label, edge)) = open.pop()
        {
            if edge > x {
                lines.push(format!("{} {}", path.enter(open.len() + 1, &label), edge - x));
                x = edge;
            }
        }
        if let Some(node) = node {
            let label = number.to_string();
            path.enter(depth, &label);
            open.push((label, x + width(node)));
        }
    }
    // inferno's root is as wide as its callees, so those too narrow to draw need a stand-in.
    if let Some(rest) = depth_first.first().and_then(|root| width(root).checked_sub(x)).filter(|&rest| rest > 0) {
        lines.push(format!("{} {rest}", depth_first.len()));
    }
    lines
}

fn list(lines: &[(Option<Rgb>, String)]) -> String {
    let mut svg = String::new();
    for (index, (colour, text)) in lines.iter().enumerate() {
        let y = LIST_TOP + index * LINE_HEIGHT;
        let square = colour.map(|colour| format!(r#"<tspan fill="{}">■</tspan>"#, css(colour))).unwrap_or_default();
        let _ = write!(
            svg,
            r#"<text class="change" x="10" y="{y}" xml:space="preserve">{square}{}</text>"#,
            partial_escape(text)
        );
    }
    svg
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
    let height = 90 + page.list.len() * LINE_HEIGHT;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="{height}" font-family="monospace">"#)?;
    for (y, text) in [(24, &*page.title), (48, &page.subtitle), (72, "There is nothing to draw.")] {
        write!(out, r#"<text x="50%" y="{y}" text-anchor="middle">{}</text>"#, partial_escape(text))?;
    }
    writeln!(out, r#"<g transform="translate(0 {LINE_HEIGHT})">{}</g></svg>"#, list(&page.list))
}

fn css([r, g, b]: Rgb) -> String {
    format!("rgb({r},{g},{b})")
}
