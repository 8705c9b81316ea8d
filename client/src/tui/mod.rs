//! `belay ui`: the dashboard's event loop.
//!
//! [`model`] holds the state and fetches only the visible data, [`keys`] updates it, and [`view`] draws it.
//! [`targets`] converts the selection into an operation, which [`actions`] previews and runs.

mod actions;
mod background;
mod commit;
mod detail;
mod dialog;
mod document;
mod highlight;
mod keys;
mod model;
mod pane;
mod pane_view;
mod pending;
mod row_list;
mod rows;
mod search;
mod targets;
mod theme;
mod timeline;
mod view;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use belay_proto::{ErrorCode, RequestError};
use ratatui::{
    DefaultTerminal,
    crossterm::{
        event::{self, Event, KeyEventKind},
        execute,
    },
};

use self::{actions::Operation, model::Model};
use crate::{Result, daemon::JournalSubscription};

/// The interval of redraws without input, which keep relative times current.
const REDRAW_INTERVAL: Duration = Duration::from_secs(5);
/// Limits the refresh rate while the journal changes continuously.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(100);

enum Input {
    Terminal(Event),
    JournalChanged,
    JobFinished,
    TerminalClosed,
}

/// Runs the dashboard until the user quits. It starts with the versions of `file`, if given.
pub fn run(file: Option<PathBuf>) -> Result<()> {
    if !io::stdout().is_terminal() {
        return Err(
            RequestError::new(ErrorCode::Usage, "the dashboard needs a terminal")
                .with_suggestion("Use `belay log` to print the changes."),
        );
    }

    let mut subscription = JournalSubscription::open(".".as_ref())?;
    let (terminal_sender, receiver) = mpsc::channel();
    let mut model = Model::new(file.map(Into::into), &terminal_sender)?;
    let mut terminal = ratatui::try_init()?;
    // Pasted text must not act as keys.
    execute!(io::stdout(), event::EnableBracketedPaste)?;

    let journal_sender = terminal_sender.clone();
    thread::spawn(move || {
        while event::read().is_ok_and(|event| terminal_sender.send(Input::Terminal(event)).is_ok())
        {
        }
        terminal_sender.send(Input::TerminalClosed).ok();
    });
    thread::spawn(move || {
        while subscription.wait_for_record().is_ok()
            && journal_sender.send(Input::JournalChanged).is_ok()
        {
            thread::sleep(MIN_REFRESH_INTERVAL);
        }
    });

    let result = run_event_loop(&mut terminal, &mut model, &receiver);
    execute!(io::stdout(), event::DisableBracketedPaste).ok();
    ratatui::restore();
    result
}

fn run_event_loop(
    terminal: &mut DefaultTerminal,
    model: &mut Model,
    receiver: &mpsc::Receiver<Input>,
) -> Result<()> {
    while !model.should_quit {
        model.refresh_data();
        terminal.draw(|frame| view::draw_dashboard(frame, model))?;

        let first_input = match receiver.recv_timeout(REDRAW_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => break,
            result => result.ok(),
        };
        // Handle all queued input before fetching, so that key repeat does not lag.
        for input in first_input.into_iter().chain(receiver.try_iter()) {
            match input {
                Input::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                    keys::handle_key(model, key)
                }
                Input::Terminal(Event::Paste(text)) => {
                    if let Some(input) = &mut model.text_input {
                        input.text += text.trim_end_matches(['\r', '\n']);
                    }
                }
                Input::Terminal(Event::Resize(..)) => clear_screen(terminal)?,
                Input::Terminal(_) | Input::JobFinished => {}
                Input::JournalChanged => model.invalidate_data(),
                Input::TerminalClosed => model.should_quit = true,
            }
            if model.should_quit {
                break;
            }
            if model.queued_operation.is_some() {
                terminal.draw(|frame| view::draw_dashboard(frame, model))?;
            }
            if let Some(operation) = model.queued_operation.take() {
                // A hook or a signing program can write to the terminal.
                let is_commit = matches!(operation, Operation::Commit(..));
                model.run_operation(operation);
                if is_commit {
                    clear_screen(terminal)?;
                }
            }
        }
    }
    Ok(())
}

/// Makes the next frame draw every cell. Unlike `Terminal::clear`, it never reads the cursor position from stdin.
fn clear_screen(terminal: &mut DefaultTerminal) -> io::Result<()> {
    terminal.resize(terminal.size()?.into())
}
