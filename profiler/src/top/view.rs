//! What `top` shows, and what each key does to it.

use std::cmp::Reverse;

use foldhash::HashMap;
use ratatui::crossterm::event::{Event as Input, KeyCode, KeyEventKind, KeyModifiers};
use ratatui::widgets::TableState;

use super::hottest::Hottest;
use super::listing::Listing;
use super::window::WindowCosts;
use crate::analysis::aggregate::Aggregator;
use crate::analysis::functions::{FunctionCost, function_costs};
use crate::model::words::{count, percent};
use crate::model::{Dictionary, Event, FrameId, Metric, Process, Profile, Sample};

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Functions,
    Processes,
    Urls,
    Waits,
    Calls,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Own,
    Total,
    Name,
}

pub enum KeyAction {
    None,
    Save,
    Quit,
}

pub struct ProcessCost {
    pub process: Process,
    pub value: u64,
    /// The function with the highest own cost in it.
    pub hottest: String,
}

pub struct Display {
    costs: WindowCosts,
    /// Of the chosen process and route, or of all.
    pub profile: Profile,
    pub functions: Vec<FunctionCost>,
    pub processes: Vec<ProcessCost>,
    pub urls: Listing,
    pub waits: Listing,
    pub calls: Listing,
    /// The part of `whole` that was spent waiting.
    waiting: u64,
    /// The cost of all processes.
    pub whole: u64,
    pub tab: Tab,
    pub sort: Sort,
    pub filter: String,
    pub typing: bool,
    pub paused: bool,
    pub show_callers: bool,
    pub only_pid: Option<u32>,
    pub only_route: Option<String>,
    pub cursor: TableState,
    pub status: String,
}

impl Display {
    pub fn new(costs: WindowCosts, names: &Dictionary) -> Self {
        let mut view = Self {
            profile: Profile::new(costs.metric),
            costs,
            functions: Vec::new(),
            processes: Vec::new(),
            urls: Listing::default(),
            waits: Listing::default(),
            calls: Listing::default(),
            waiting: 0,
            whole: 0,
            tab: Tab::Functions,
            sort: Sort::Own,
            filter: String::new(),
            typing: false,
            paused: false,
            show_callers: false,
            only_pid: None,
            only_route: None,
            cursor: TableState::new().with_selected(0),
            status: String::new(),
        };
        view.compute(names);
        view
    }

    /// Moves on in time. A cursor that the user has moved stays on its row, wherever that is now.
    pub fn update(&mut self, costs: WindowCosts, names: &Dictionary) {
        let function = self.selected_function().map(|frame| self.profile.frames[frame].clone());
        let pid = self.selected_pid();
        let name = self.selected_name();
        let follow = self.cursor.selected() != Some(0) || self.show_callers;
        self.costs = costs;
        self.compute(names);
        let row = match self.tab {
            Tab::Functions => {
                self.functions.iter().position(|row| Some(&self.profile.frames[row.frame]) == function.as_ref())
            }
            Tab::Processes => self.processes.iter().position(|row| Some(row.process.pid) == pid),
            Tab::Urls | Tab::Waits | Tab::Calls => {
                // Waits of one name can come from several lines.
                let rows = self.cursor.selected().into_iter().chain(0..self.listing().rows.len());
                rows.into_iter().find(|&row| self.listing().name(row) == name.as_deref())
            }
        };
        self.cursor.select(row.filter(|_| follow).or(self.cursor.selected()).or(Some(0)));
    }

    pub fn selected_function(&self) -> Option<FrameId> {
        Some(self.functions.get(self.cursor.selected()?)?.frame)
    }

    fn selected_pid(&self) -> Option<u32> {
        Some(self.processes.get(self.cursor.selected()?)?.process.pid)
    }

    fn selected_name(&self) -> Option<String> {
        self.listing().name(self.cursor.selected()?).map(str::to_owned)
    }

    /// That of the URLs, the waits or the calls, whichever is shown.
    pub fn listing(&self) -> &Listing {
        match self.tab {
            Tab::Waits => &self.waits,
            Tab::Calls => &self.calls,
            _ => &self.urls,
        }
    }

    /// Those that suit what is captured.
    pub fn tabs(&self) -> &'static [Tab] {
        match self.costs.metric {
            Metric::Live => &[Tab::Functions, Tab::Processes],
            Metric::Wall => &[Tab::Functions, Tab::Processes, Tab::Urls, Tab::Waits, Tab::Calls],
            _ => &[Tab::Functions, Tab::Processes, Tab::Urls],
        }
    }

    pub fn shows_waits(&self) -> bool {
        self.costs.metric == Metric::Wall
    }

    pub fn shows_memory(&self) -> bool {
        self.costs.metric == Metric::Live
    }

    /// Bytes, or time as a percentage of one core over the window.
    pub fn amount(&self, value: u64) -> String {
        if self.shows_memory() {
            return self.costs.metric.unit().human(value);
        }
        format!("{:.0}%", percent(value, self.costs.length.as_nanos() as u64))
    }

    pub fn subject(&self) -> &str {
        &self.costs.capture.subject
    }

    pub fn summary(&self) -> String {
        let WindowCosts { samples, length, losses, .. } = &self.costs;
        let losses = if losses.is_empty() { String::new() } else { format!("; so far {losses}") };
        if self.shows_memory() {
            return format!("{} live{losses}", self.amount(self.whole));
        }
        let threads = percent(self.waiting, length.as_nanos() as u64) / 100.0;
        let waiting = if self.shows_waits() { format!(", {threads:.1} threads waiting") } else { String::new() };
        format!(
            "{} in the last {:.0}s, {} of a core{waiting}{losses}",
            count(samples.iter().map(|sample| sample.count).sum(), "sample"),
            length.as_secs_f64(),
            self.amount(self.whole.saturating_sub(self.waiting)),
        )
    }

    pub fn handle(&mut self, input: &Input, names: &Dictionary) -> KeyAction {
        let Some(key) = input.as_key_event().filter(|key| key.kind != KeyEventKind::Release) else {
            return KeyAction::None;
        };
        self.status.clear();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return KeyAction::Quit,
            KeyCode::Up => self.cursor.select_previous(),
            KeyCode::Down => self.cursor.select_next(),
            KeyCode::PageUp => self.cursor.scroll_up_by(20),
            KeyCode::PageDown => self.cursor.scroll_down_by(20),
            KeyCode::Home => self.cursor.select_first(),
            KeyCode::End => self.cursor.select_last(),
            KeyCode::Enter if self.typing => self.typing = false,
            KeyCode::Char('k') if !self.typing => self.cursor.select_previous(),
            KeyCode::Char('j') if !self.typing => self.cursor.select_next(),
            KeyCode::Char('q') if !self.typing => return KeyAction::Quit,
            KeyCode::Char('w') if !self.typing => return KeyAction::Save,
            KeyCode::Char('p' | ' ') if !self.typing => self.paused ^= true,
            KeyCode::Char('/') if !self.typing => self.typing = true,
            KeyCode::Enter if self.tab == Tab::Functions => self.show_callers ^= true,
            code => {
                if self.change_rows(code) {
                    self.compute(names);
                    self.cursor.select_first();
                }
            }
        }
        KeyAction::None
    }

    /// The keys that change which rows there are, or their order.
    fn change_rows(&mut self, code: KeyCode) -> bool {
        match code {
            KeyCode::Char(c) if self.typing => self.filter.push(c),
            KeyCode::Backspace if self.typing => drop(self.filter.pop()),
            KeyCode::Esc if self.typing || !self.filter.is_empty() => {
                self.typing = false;
                self.filter.clear();
            }
            KeyCode::Esc => {
                self.only_pid = None;
                self.only_route = None;
                self.show_callers = false;
            }
            KeyCode::Enter if matches!(self.tab, Tab::Waits | Tab::Calls) => return false,
            KeyCode::Enter if self.tab == Tab::Urls => {
                self.only_route = self.selected_name();
                self.tab = Tab::Functions;
                self.filter.clear();
            }
            KeyCode::Enter => {
                self.only_pid = self.selected_pid();
                self.tab = Tab::Functions;
                self.filter.clear();
            }
            KeyCode::Tab | KeyCode::BackTab => {
                let tabs = self.tabs();
                let step = if code == KeyCode::Tab { 1 } else { tabs.len() - 1 };
                self.tab = tabs[(self.tab as usize + step) % tabs.len()];
                self.filter.clear();
            }
            KeyCode::Char('s') => {
                self.sort = match self.sort {
                    Sort::Own => Sort::Total,
                    Sort::Total => Sort::Name,
                    Sort::Name => Sort::Own,
                };
            }
            _ => return false,
        }
        true
    }

    fn compute(&mut self, names: &Dictionary) {
        let mut aggregator = Aggregator::new(self.costs.metric);
        let mut by_process = HashMap::<u32, (&Process, Hottest)>::default();
        self.urls = Listing::of_urls(&self.costs, names);
        let id_of =
            |name: &String| self.costs.routes.iter().find(|(_, route)| route.to_string() == *name).map(|(id, _)| id);
        let only_route = self.only_route.as_ref().map(id_of);
        let is_chosen = |sample: &Sample| {
            self.only_pid.is_none_or(|pid| pid == names.processes[sample.thread.process].pid)
                && only_route.is_none_or(|only| only.is_some() && only == sample.request.route)
        };
        self.calls = Listing::of_calls(&self.costs, names, is_chosen);
        for &sample in &self.costs.samples {
            let process = &names.processes[sample.thread.process];
            if is_chosen(&sample) {
                aggregator.add(names, Event::Sample(sample));
            }
            let (latest, own) = by_process.entry(process.pid).or_insert_with(|| (process, Hottest::default()));
            *latest = process;
            own.add(names, &sample);
        }
        self.profile = aggregator.profile(names).with_named_waits().into_owned();
        self.profile.summary.captures = vec![self.costs.capture.clone()];
        self.profile.summary.duration = self.costs.length;
        self.functions = function_costs(&self.profile);
        self.waits = Listing::of_waits(&self.costs, &self.profile);
        let waits = self.costs.samples.iter().filter(|sample| names.is_wait(sample.stack));
        self.waiting = waits.map(|sample| sample.value).sum();
        self.processes = (by_process.into_values())
            .map(|(process, own)| ProcessCost {
                process: process.clone(),
                value: own.total(),
                hottest: own.name(names),
            })
            .collect();
        self.whole = self.processes.iter().map(|row| row.value).sum();
        self.filter_and_sort();
    }

    fn filter_and_sort(&mut self) {
        let frames = &self.profile.frames;
        let filter = self.filter.to_lowercase();
        let matches = |text: &str| text.to_lowercase().contains(&filter);
        self.functions.retain(|row| matches(&frames[row.frame].name) || matches(&frames[row.frame].file));
        self.processes.retain(|row| matches(&format!("{} {}", row.process.pid, describe(&row.process))));
        for listing in [&mut self.urls, &mut self.waits, &mut self.calls] {
            listing.filter_and_sort(matches, self.sort == Sort::Name);
        }
        self.processes.sort_by_key(|row| (Reverse(row.value), row.process.pid));
        match self.sort {
            Sort::Own => {}
            Sort::Total => self.functions.sort_by_key(|row| Reverse(row.total.value)),
            Sort::Name => {
                self.functions.sort_by_key(|row| &frames[row.frame].name);
                self.processes.sort_by_key(|row| (describe(&row.process), row.process.pid));
            }
        }
    }
}

/// "php-fpm8.2, pool www, container 3f2a…"
pub fn describe(process: &Process) -> String {
    let parts = [
        ("", &process.name),
        ("pool ", &process.pool),
        ("pod ", &process.pod),
        ("container ", process.container_label()),
    ];
    let parts = parts.iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| format!("{label}{value}"));
    parts.collect::<Vec<_>>().join(", ")
}
