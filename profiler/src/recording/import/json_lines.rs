//! The `json_lines` template of `phpbpf trace`: an object for each trace, with its frames leaf first.

use std::io::BufRead;

use serde::Deserialize;

use super::builder::{Import, ImportError, check_depth, frame};
use super::lines;
use crate::model::{Event, Loss, Metric, Request, Sample, Site, StackId, Text, Time};

/// Query strings, cookies and peeked values are private, and are left behind.
#[derive(Deserialize)]
struct Trace {
    call_frames: Vec<Call>,
    pid: Option<u32>,
    uri: Option<String>,
    ts: Option<f64>,
    trace_ts: Option<f64>,
}

#[derive(Deserialize)]
struct Call {
    class_name: String,
    function_name: String,
    file_name: String,
    opline: Option<Opline>,
}

#[derive(Deserialize)]
struct Opline {
    lineno: u32,
}

pub fn recognises(head: &[u8]) -> bool {
    lines::of(head).any(|line| line.starts_with(br#"{"call_frames":"#))
}

pub fn read(input: impl BufRead, import: &mut Import<'_>) -> Result<(), ImportError> {
    let time = |seconds: Option<f64>| Time((seconds.unwrap_or(0.0) * 1e6).round() as u64);
    let mut end = None;
    let mut skipped = 0;
    lines::for_each(input, |line| {
        let trace = match serde_json::from_slice::<Trace>(line.text) {
            Ok(trace) => trace,
            Err(_) if line.is_whole && recognises(line.text) => return Err(line.refuse("it is not a whole trace")),
            Err(_) => {
                skipped += u64::from(!line.text.is_empty());
                return Ok(());
            }
        };
        check_depth(trace.call_frames.len()).map_err(|cause| line.refuse(cause))?;
        let start = time(trace.ts);
        let time = time(trace.trace_ts);
        if end.is_none() {
            import.start(time)?;
        }
        end = end.max(Some(time));
        let mut stack = StackId::EMPTY;
        for Call { class_name, function_name, file_name, opline } in trace.call_frames.iter().rev() {
            let name = [class_name.as_str(), if class_name.is_empty() { "" } else { "::" }, function_name].concat();
            let frame = import.frame(frame(name.as_bytes(), file_name.as_bytes()))?;
            stack = import.call(stack, Site { frame, line: opline.as_ref().map_or(0, |opline| opline.lineno) })?;
        }
        let thread = import.thread(trace.pid.unwrap_or(0));
        let path = trace.uri.as_ref().and_then(|uri| uri.split('?').next());
        let request = Request::new(path.map(|path| import.names.urls.intern(Text::new(path))), start);
        import.emit(Event::Sample(Sample { time, thread, request, stack, metric: Metric::Samples, value: 1, count: 1 }))
    })?;
    if end.is_none() {
        import.start(Time(0))?;
    }
    import.emit(Event::Lost(Loss::SkippedLine, skipped))?;
    import.emit(Event::End { time: end.unwrap_or_default(), cut: false })
}
