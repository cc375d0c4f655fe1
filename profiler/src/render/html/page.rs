//! Puts the markup, the style sheet, the scripts and the data into one file.

use std::io::{self, BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::data::Data;
use super::header::PageHeader;
use super::history::PageHistory;
use crate::model::Capture;
use crate::render::{HistoryView, script};

const MARKUP: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");

const MODULES: &[&str] = &[
    include_str!("js/address.js"),
    include_str!("js/app.js"),
    include_str!("js/costs.js"),
    include_str!("js/data.js"),
    include_str!("js/details.js"),
    include_str!("js/dom.js"),
    include_str!("js/findings.js"),
    include_str!("js/flame.js"),
    include_str!("js/flame-paint.js"),
    include_str!("js/flame-tree.js"),
    include_str!("js/format.js"),
    include_str!("js/header.js"),
    include_str!("js/history.js"),
    include_str!("js/history-chart.js"),
    include_str!("js/links.js"),
    include_str!("js/menus.js"),
    include_str!("js/overview.js"),
    include_str!("js/query.js"),
    include_str!("js/range.js"),
    include_str!("js/retainers.js"),
    include_str!("js/sheet-table.js"),
    include_str!("js/sheets.js"),
    include_str!("js/sites.js"),
    include_str!("js/source.js"),
    include_str!("js/stacks.js"),
    include_str!("js/switches.js"),
    include_str!("js/table.js"),
    include_str!("js/tabs.js"),
    include_str!("js/theme.js"),
    include_str!("js/timeline.js"),
    include_str!("js/tooltip.js"),
    include_str!("js/waterfall.js"),
    // It runs as it loads, so it comes last.
    include_str!("js/main.js"),
];

pub fn write(data: &Data<'_>, out: &mut dyn Write) -> io::Result<()> {
    // A browser hashes text after turning CRLF into LF, and a checkout may have either.
    let style = STYLE.replace('\r', "");
    let script = script::join(MODULES);
    let policy = format!(
        "default-src 'none'; script-src '{}'; style-src '{}'; img-src data:; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    let page = (MARKUP.replace("{{policy}}", &policy).replace("{{style}}", &style).replace("{{script}}", &script))
        .replace("{{data}}", &pack(data)?);
    out.write_all(page.as_bytes())
}

/// A page of `serve` that has nothing else.
pub fn write_history(view: &HistoryView, capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    write(
        &Data { about: PageHeader::of_capture(capture), history: Some(PageHistory::new(view)), ..Data::default() },
        out,
    )
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}

/// Base64 holds nothing that could end its element, whatever the names are.
fn pack(data: &Data<'_>) -> io::Result<String> {
    let mut json = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut json, data)?;
    Ok(BASE64_STANDARD.encode(json.into_inner()?.finish()?))
}
