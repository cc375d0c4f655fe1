//! Owns the terminal, and gives it back on every way out, a panic included.

use std::cell::RefCell;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::draw::draw;
use super::view::Display;
use crate::output::background::BackgroundWriter;

const LONGEST_FRAME: Duration = Duration::from_millis(20);

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Shared>>>,
    /// A terminal that has been paused must not hold up the capture.
    writer: Rc<RefCell<BackgroundWriter>>,
    input: UnboundedReceiver<Event>,
}

/// The backend's way to the screen's writer.
struct Shared(Rc<RefCell<BackgroundWriter>>);

impl Screen {
    pub fn open() -> io::Result<Self> {
        let writer = Rc::new(RefCell::new(BackgroundWriter::new(io::stdout().as_fd().try_clone_to_owned()?.into())?));
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(Shared(Rc::clone(&writer)))))?;
        ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?;
        let (sender, input) = unbounded_channel();
        let screen = Self { terminal, writer, input };
        std::thread::Builder::new().name("keyboard".into()).spawn(move || forward_input(&sender))?;
        Ok(screen)
    }

    /// It draws nothing while the terminal has yet to take the last frame.
    pub fn draw(&mut self, view: &mut Display) -> io::Result<()> {
        if !self.writer.borrow_mut().is_written_within(LONGEST_FRAME)? {
            return Ok(());
        }
        self.terminal.draw(|frame| draw(frame, view)).map(drop)
    }

    /// Makes the next draw paint every cell.
    pub fn clear(&mut self) -> io::Result<()> {
        let area = self.terminal.size()?.into();
        self.terminal.resize(area)
    }

    /// `None` once the terminal has gone.
    pub async fn input(&mut self) -> Option<Event> {
        self.input.recv().await
    }
}

/// Ends soon after the screen does, since a launched command may outlive that and want the keyboard.
fn forward_input(sender: &UnboundedSender<Event>) -> io::Result<()> {
    while !sender.is_closed() {
        if event::poll(Duration::from_millis(100))? {
            let _ = sender.send(event::read()?);
        }
    }
    Ok(())
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.terminal.show_cursor();
        let _ = self.writer.borrow_mut().finish();
        let _ = ratatui::try_restore();
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.borrow_mut().flush()
    }
}
