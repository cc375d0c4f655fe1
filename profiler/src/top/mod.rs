//! The live view: a screen on a terminal, and plain tables anywhere else.

mod draw;
mod hottest;
mod listing;
mod plain;
mod screen;
mod view;
mod window;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::screen::Screen;
use self::view::{Display, KeyAction};
use self::window::Window;
use crate::analysis::route::RoutePattern;
use crate::capture::{CaptureOptions, Session, TICK, with_session};
use crate::output::background::BackgroundWriter;
use crate::output::{file, messages};
use crate::report::{default_stem, save_flamegraph};

/// `length` is how far back the figures reach.
pub fn run(
    options: CaptureOptions,
    length: Duration,
    interval: Duration,
    routes: Vec<RoutePattern>,
    interactive: bool,
) -> Result<ExitCode> {
    let traces_memory = options.traces_allocations();
    with_session(options, async |session| {
        let mut window = Window::new(length, routes);
        if traces_memory {
            window.follow_heaps(session.names_mut());
        }
        session.start(&mut window)?;
        if interactive {
            let held = messages::hold();
            show(session, &mut window, interval).await?;
            drop(held);
            // Unless the user has left, they have yet to read the last figures.
            if session.has_stopped() {
                print_tables(session, &mut window, &mut io::stdout())?;
            }
        } else {
            print(session, &mut window, interval).await?;
        }
        if window.summary.is_empty() {
            session.require_php()?;
            log::warn!("no samples: {}", session.explain_silence());
        }
        log::info!("Watched {}", window.summary);
        Ok(())
    })
}

/// Prints the tables once in each `interval`, and once more at the end.
async fn print(session: &mut Session, window: &mut Window, interval: Duration) -> Result<()> {
    let mut clock = Clock::new(interval);
    let mut out = BackgroundWriter::new(file::begin("-".as_ref(), file::PUBLIC)?.0)?;
    loop {
        let stop = session.advance(window).await?;
        if stop.is_some() {
            session.finish(window)?;
        }
        if stop.is_some() || clock.is_due() {
            if !out.has_stalled() {
                print_tables(session, window, &mut out)?;
            }
            forget_if_large(session, window);
        }
        if stop.is_some() {
            return Ok(out.finish()?);
        }
        out.flush()?;
    }
}

fn print_tables(session: &Session, window: &mut Window, out: &mut impl Write) -> io::Result<()> {
    let costs = window.costs(session.now(), session.names());
    out.write_all(plain::tables(&Display::new(costs, session.names())).as_bytes())
}

/// Takes over the terminal until the user quits or the capture ends.
async fn show(session: &mut Session, window: &mut Window, interval: Duration) -> Result<()> {
    let mut screen = Screen::open()?;
    let mut clock = Clock::new(interval);
    let mut view = Display::new(window.costs(session.now(), session.names()), session.names());
    loop {
        screen.draw(&mut view)?;
        tokio::select! {
            stop = session.advance(window) => {
                if stop?.is_some() {
                    break;
                }
                if !view.paused && clock.is_due() {
                    forget_if_large(session, window);
                    view.update(window.costs(session.now(), session.names()), session.names());
                    // A launched command writes over the screen.
                    if session.has_command() {
                        screen.clear()?;
                    }
                }
            }
            input = screen.input() => match input.map_or(KeyAction::Quit, |input| view.handle(&input, session.names())) {
                KeyAction::None => {}
                KeyAction::Save => view.status = save(&view),
                KeyAction::Quit => {
                    session.interrupt_command();
                    break;
                }
            },
        }
    }
    session.finish(window)
}

fn save(view: &Display) -> String {
    let path = default_stem() + ".svg";
    match save_flamegraph(&view.profile, path.as_ref()) {
        Ok(()) => format!("Saved {path}"),
        Err(error) => format!("{error:#}"),
    }
}

fn forget_if_large(session: &mut Session, window: &mut Window) {
    if let Some(old) = session.forget_if_large() {
        window.carry_over(&old, session.names_mut());
    }
}

/// Says which of the session's ticks is the nearest to each interval's end.
struct Clock {
    interval: Duration,
    last: Instant,
}

impl Clock {
    fn new(interval: Duration) -> Self {
        Self { interval, last: Instant::now() }
    }

    fn is_due(&mut self) -> bool {
        let due = self.last.elapsed() + TICK / 2 >= self.interval;
        if due {
            self.last = Instant::now();
        }
        due
    }
}
