//! Rewrites the SVG that inferno has drawn, in which each box but the root is named by a number.

use std::io::{self, Write};

use quick_xml::events::{BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer};

/// How many letters fit across the whole graph until its script has measured them.
const LETTERS: f64 = 166.0;

pub struct Style<'a> {
    pub name: &'a str,
    pub file: &'a str,
    /// Follows the name in the tooltip.
    pub detail: String,
    pub fill: String,
}

pub struct Restyling<'a> {
    /// The root has the number 0.
    pub style_of: &'a dyn Fn(usize) -> Style<'a>,
    /// How many pixels to leave free between the subtitle and the graph.
    pub room: usize,
    /// Markup that goes last.
    pub ending: String,
}

/// It fails at a box that it doesn't know, rather than leave that out.
pub fn restyle(svg: &[u8], restyling: &Restyling<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut reader = Reader::from_reader(svg);
    let mut writer = Writer::new(out);
    let mut next = || reader.read_event().map_err(io::Error::other);
    let mut depth = 0;
    loop {
        match next()? {
            Event::Eof => return writeln!(writer.into_inner()),
            Event::Start(group) if group.name().as_ref() == b"g" => {
                let mut inside = Vec::new();
                loop {
                    match next()? {
                        Event::End(end) if end.name() == group.name() => break,
                        Event::Eof => return Err(unknown_box()),
                        event => inside.push(event),
                    }
                }
                write_box(&inside, restyling, &mut writer)?;
            }
            Event::Start(element) => {
                depth += 1;
                writer.write_event(Event::Start(with_room(element, depth == 1, restyling.room)))?;
            }
            Event::Empty(element) => writer.write_event(Event::Empty(with_room(element, false, restyling.room)))?,
            Event::End(end) => {
                depth -= 1;
                if depth == 0 {
                    writer.get_mut().write_all(restyling.ending.as_bytes())?;
                }
                writer.write_event(Event::End(end))?;
            }
            event => writer.write_event(event)?,
        }
    }
}

fn write_box(inside: &[Event<'_>], restyling: &Restyling<'_>, writer: &mut Writer<&mut dyn Write>) -> io::Result<()> {
    let [_, Event::Text(title), _, Event::Empty(rect), Event::Start(text), ..] = inside else {
        return Err(unknown_box());
    };
    let title = String::from_utf8_lossy(title);
    let number = match title.split(' ').next() {
        Some("all") => 0,
        number => number.and_then(|number| number.parse().ok()).ok_or_else(unknown_box)?,
    };
    let Style { name, file, detail, fill } = (restyling.style_of)(number);
    let width = attribute(rect, "width").and_then(|width| width.trim_end_matches('%').parse::<f64>().ok());
    let label = label(name, (width.ok_or_else(unknown_box)? / 100.0 * LETTERS) as usize);
    let mut rect = with_attribute(rect, "fill", &fill);
    rect.extend_attributes((!file.is_empty()).then_some(("data-file", file)));

    writer.create_element("g").write_inner_content(|writer| {
        writer.create_element("title").write_text_content(plain(&format!("{name} ({detail})")))?;
        writer.write_event(Event::Empty(rect))?;
        writer.write_event(Event::Start(text.borrow()))?;
        writer.write_event(Event::Text(plain(&label)))?;
        writer.write_event(Event::End(text.to_end()))
    })?;
    Ok(())
}

fn plain(text: &str) -> BytesText<'_> {
    BytesText::from_escaped(quick_xml::escape::partial_escape(text))
}

fn label(name: &str, letters: usize) -> String {
    match letters {
        ..3 => String::new(),
        _ if name.chars().count() <= letters => name.to_owned(),
        _ => name.chars().take(letters - 2).chain("..".chars()).collect(),
    }
}

/// Makes the picture and its background taller, and moves the graph and the lines beneath it down.
fn with_room(element: BytesStart<'_>, is_root: bool, room: usize) -> BytesStart<'_> {
    let grown = |element: &BytesStart<'_>, key: &str| {
        let old = attribute(element, key).unwrap_or("0".to_owned());
        // Of a view box, the height comes last.
        let (rest, last) = old.split_at(old.rfind(' ').map_or(0, |space| space + 1));
        with_attribute(element, key, &format!("{rest}{}", last.parse().unwrap_or(0.0) + room as f64))
    };
    match attribute(&element, "id").as_deref() {
        _ if is_root => grown(&grown(&element, "height"), "viewBox"),
        Some("frames" | "details" | "matched") => grown(&element, "y"),
        _ if element.name().as_ref() == b"rect" => grown(&element, "height"),
        _ => element,
    }
}

fn attribute(element: &BytesStart<'_>, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&element.try_get_attribute(key).ok()??.value).into_owned())
}

/// It keeps its place if the element has it, and goes last if not.
fn with_attribute(element: &BytesStart<'_>, key: &str, value: &str) -> BytesStart<'static> {
    let mut changed = element.to_owned();
    changed.clear_attributes();
    let mut new = Some((key, value));
    for old in element.attributes().flatten() {
        match new.take_if(|_| old.key.as_ref() == key.as_bytes()) {
            Some(new) => changed.push_attribute(new),
            None => changed.push_attribute(old),
        }
    }
    changed.extend_attributes(new);
    changed
}

fn unknown_box() -> io::Error {
    io::Error::other("inferno has drawn a box of an unknown shape")
}
