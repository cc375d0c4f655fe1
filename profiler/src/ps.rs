//! `phpbpf ps`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::linux::user::GET_ACCESS;
use crate::model::Text;
use crate::model::words::count;
use crate::output::ListFormat;
use crate::php::{Finder, Hints, Overrides};
use crate::render::table::{Column, fitted};
use crate::target::Target;
use crate::target::survey::{TargetProcess, survey};

#[derive(Serialize)]
struct Row {
    pid: u32,
    version: String,
    zts: bool,
    sapi: &'static str,
    binary: String,
    /// In hexadecimal. Under ZTS each thread has its own, and a build with no symbols must have begun a request.
    executor_globals: Option<String>,
    pool: Option<String>,
    container: Option<String>,
    container_name: Option<String>,
    pod: Option<String>,
    /// php-fpm's title, or else the program and its script.
    command: String,
    /// Why it can't be profiled.
    problem: Option<String>,
    /// Its settings that slow it down.
    notes: Vec<&'static str>,
}

pub fn run(target: &Target, overrides: Overrides, format: ListFormat) -> Result<ExitCode> {
    let survey = survey(target, &mut Finder::new(overrides))?;
    let rows: Vec<_> = survey.members.iter().map(row).collect();
    let text = match format {
        ListFormat::Json => serde_json::to_string_pretty(&rows)? + "\n",
        ListFormat::Text if rows.is_empty() => String::new(),
        ListFormat::Text => table(&rows),
    };
    io::stdout().write_all(text.as_bytes())?;
    if rows.is_empty() {
        log::info!("No PHP process matches: {}", target.describe());
    }
    if !survey.denied.is_empty() {
        log::warn!("{} couldn't be looked into; {GET_ACCESS}", count(survey.denied.len() as u64, "process"));
    }
    Ok(ExitCode::SUCCESS)
}

fn row(member @ TargetProcess { php, command_line, placement }: &TargetProcess) -> Row {
    let running = php.binary.engine(php.id).and_then(|engine| php.inspect(engine, Hints::default()));
    let text = |text: &str| Some(Text::new(text).to_string()).filter(|text| !text.is_empty());
    Row {
        pid: php.pid,
        version: php.binary.release.clone(),
        zts: php.binary.threaded,
        sapi: php.binary.sapi,
        binary: Text::new(php.binary.path.as_os_str().as_encoded_bytes()).to_string(),
        executor_globals: running
            .as_ref()
            .ok()
            .and_then(|running| running.executor)
            .map(|address| format!("{address:#x}")),
        pool: text(command_line.pool()),
        container: text(placement.short_container()),
        container_name: text(&placement.container_name),
        pod: text(&placement.pod),
        command: Text::new(command_line.without_secrets()).to_string(),
        notes: running.as_ref().map(|running| member.remarks(&running.engine)).unwrap_or_default(),
        problem: running.err().map(|refusal| refusal.to_string()),
    }
}

fn table(rows: &[Row]) -> String {
    let header = ["PID", "VERSION", "BUILD", "SAPI", "EXECUTOR_GLOBALS", "CONTAINER", "COMMAND"].map(String::from);
    let cells = rows.iter().map(|row| {
        let absent = if row.zts { "per thread" } else { "-" };
        let container = [row.pod.clone(), row.container_name.clone().or(row.container.clone())]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/");
        let problem = row.problem.as_ref().map(|problem| format!("  [can't be profiled: {problem}]"));
        let notes: String = row.notes.iter().map(|note| format!("  [{note}]")).collect();
        [
            row.pid.to_string(),
            row.version.clone(),
            if row.zts { "ZTS" } else { "NTS" }.to_owned(),
            row.sapi.to_owned(),
            row.executor_globals.clone().unwrap_or_else(|| absent.to_owned()),
            if container.is_empty() { "-".to_owned() } else { container },
            row.command.clone() + &problem.unwrap_or_default() + &notes,
        ]
    });
    let lines: Vec<_> = std::iter::once(header).chain(cells).collect();
    let mut columns = vec![Column::left(2, 0); 7];
    columns[0] = Column::left(0, 0);
    fitted(columns, &lines).map(|line| line + "\n").collect()
}
