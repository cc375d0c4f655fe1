//! A plain SVG with a heading, axes and a legend. It has no script, so it also works as an image.

use std::fmt::{Arguments, Write};

use quick_xml::escape::partial_escape;

use super::view::bytes;

/// Told apart on light and dark pages.
pub const COLOURS: [&str; 8] = ["#e8903a", "#4f8fdb", "#4fae7c", "#d9605f", "#9b7fe0", "#cdb63c", "#45b5c4", "#d77fb8"];
pub const GREY: &str = "#8a91a0";
pub const PALE: &str = "#8a91a055";

const WIDTH: f64 = 1000.0;
pub const LEFT: f64 = 90.0;
pub const RIGHT: f64 = WIDTH - 24.0;
const PLOT_HEIGHT: f64 = 300.0;
const LINE_HEIGHT: f64 = 19.0;
const MAX_LABEL: usize = 130;
const STYLE: &str = "text{fill:#1b1f2a}.page{fill:#fff}.muted{fill:#626a7d}.grid{stroke:#dfe2ea}.ink{stroke:#1b1f2a}\
    @media(prefers-color-scheme:dark){text{fill:#f0f2f7}.page{fill:#191c24}.muted{fill:#9aa3b7}.grid{stroke:#2e3340}\
    .ink{stroke:#f0f2f7}}";

/// Things are added from the top down.
pub struct Chart {
    body: String,
    bottom: f64,
}

/// Maps values to the page.
#[derive(Clone, Copy)]
pub struct Plot {
    base: f64,
    most: (f64, f64),
}

impl Plot {
    pub fn x(self, value: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * value / self.most.0
    }

    pub fn y(self, value: f64) -> f64 {
        self.base - PLOT_HEIGHT * value.max(0.0) / self.most.1
    }

    /// As a `points` attribute.
    pub fn points(self, values: impl Iterator<Item = (f64, f64)>) -> String {
        values.map(|(x, y)| format!("{:.1},{:.1}", self.x(x), self.y(y))).collect::<Vec<_>>().join(" ")
    }
}

impl Chart {
    pub fn new(heading: &[String]) -> Self {
        let mut chart = Self { body: String::new(), bottom: 8.0 };
        for (index, line) in heading.iter().enumerate() {
            let y = chart.row();
            let style = if index == 0 { r#"font-size="16" font-weight="600""# } else { r#"class="muted""# };
            chart.text((16.0, y), style, line);
        }
        chart
    }

    pub fn add(&mut self, markup: Arguments<'_>) {
        let _ = writeln!(self.body, "{markup}");
    }

    /// A long text loses its start, since names and paths end with what matters.
    pub fn text(&mut self, (x, y): (f64, f64), attributes: &str, text: &str) {
        let cut = text.char_indices().rev().nth(MAX_LABEL).map(|(at, _)| format!("…{}", &text[at..]));
        self.add(format_args!(
            r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#,
            partial_escape(cut.as_deref().unwrap_or(text))
        ));
    }

    /// The baseline of a new line of text.
    pub fn row(&mut self) -> f64 {
        self.bottom += LINE_HEIGHT;
        self.bottom
    }

    pub fn note(&mut self, text: &str) {
        let y = self.row();
        self.text((LEFT, y), r#"class="muted""#, text);
    }

    /// Axes from zero, with a labelled line at each of `ticks`. Two rows below are left for labels.
    pub fn plot(&mut self, most_x: f64, ticks: &[(f64, String)]) -> Plot {
        let base = self.bottom + LINE_HEIGHT + PLOT_HEIGHT;
        let plot = Plot { base, most: (most_x.max(1.0), ticks.last().map_or(1.0, |tick| tick.0)) };
        for (value, label) in ticks {
            let y = plot.y(*value);
            self.add(format_args!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#));
            self.text((LEFT - 8.0, y + 4.0), r#"class="muted" text-anchor="end""#, label);
        }
        self.bottom = base + 2.5 * LINE_HEIGHT;
        plot
    }

    pub fn below(&mut self, plot: Plot, x: f64, row: u8, label: &str) {
        let y = plot.base + f64::from(row + 1) * (LINE_HEIGHT - 2.0);
        self.text((x, y), r#"class="muted" text-anchor="middle""#, label);
    }

    /// Bytes against the allocation clock.
    pub fn plot_bytes(&mut self, allocations: f64, most: f64) -> Plot {
        let step = (most / 6.0).max(1.0).log2().ceil().exp2();
        let ticks = (0..=(most / step).ceil().max(1.0) as u8).map(|n| f64::from(n) * step);
        let plot = self.plot(allocations, &ticks.map(|tick| (tick, bytes(tick))).collect::<Vec<_>>());
        let power = 10f64.powf((allocations / 8.0).max(1.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|n| n * power)
            .into_iter()
            .find(|step| allocations / step <= 8.0)
            .unwrap_or(10.0 * power);
        for tick in (0..=8).map(|n| f64::from(n) * step).filter(|&tick| tick <= allocations) {
            self.below(plot, plot.x(tick), 0, &short(tick));
        }
        self.below(plot, (LEFT + RIGHT) / 2.0, 1, "allocations");
        plot
    }

    pub fn legend(&mut self, colour: &str, label: &str) {
        let y = self.row();
        self.add(format_args!(
            r#"<rect x="{LEFT}" y="{:.1}" width="11" height="11" rx="2" fill="{colour}"/>"#,
            y - 10.0
        ));
        self.text((LEFT + 18.0, y), "", label);
    }

    pub fn finish(self) -> String {
        let height = (self.bottom + 16.0).ceil();
        let body = self.body;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
             font-family=\"system-ui,sans-serif\" font-size=\"12\">\n<style>{STYLE}</style>\n\
             <rect class=\"page\" width=\"100%\" height=\"100%\"/>\n{body}</svg>\n"
        )
    }
}

/// "250", "1.5k", "20M"
pub fn short(n: f64) -> String {
    let (scale, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(scale, _)| n >= scale).unwrap_or((1.0, ""));
    format!("{}{suffix}", (10.0 * n / scale).round() / 10.0)
}
