//! Owns the terminal, and gives it back on every way out, a panic included.

use std::io;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::draw::draw;
use super::view::View;

pub struct Screen {
    terminal: DefaultTerminal,
    input: UnboundedReceiver<Event>,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?;
        let (sender, input) = unbounded_channel();
        std::thread::spawn(move || forward_input(&sender));
        Ok(Self { terminal, input })
    }

    pub fn draw(&mut self, view: &mut View) -> io::Result<()> {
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
        let _ = ratatui::try_restore();
    }
}
