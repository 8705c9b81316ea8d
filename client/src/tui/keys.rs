//! The key bindings.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{
    actions::Operation,
    dialog::{Dialog, InputPurpose, TextInput},
    document::Document,
    model::{Model, Tab},
    pane::Pane,
    row_list::Row,
    search::{Search, SearchScope},
    targets::HunkScope,
};

const PAGE_ROW_COUNT: isize = 10;
/// The number of rows that End moves down in a timeline. It is bounded because older changes are fetched on demand.
const END_KEY_ROW_COUNT: isize = 500;

const HELP: &str = "\
Move     ↑↓ j k       select a row (PgUp PgDn g G: further)
         ←→ h l       select one file of the turn or change
         1-4 Tab      switch tabs (Esc: back to the timeline)
         z            fold or unfold the turn
         Enter        the same on a turn; on a file, list its versions
Read     space b      scroll the diff by a page (J K: by a line)
         ] [          next or previous hunk
         v            hide or show the list
         /            search prompts, paths, commands and pending hunks
         f            find text in the diff
         n N          next or previous match
Review   a x          accept or reject the selected hunk, file or turn
         A X          accept or reject all pending hunks of the file
         c            commit turns to git
Revert   u            undo the selected change, turn or file
         t            undo the whole turn
         w            rewind: undo this turn and all later turns
         U            redo the selected undo, or else the last one
         r            restore the version selected in the File tab
Quit     q Ctrl-C
Each key that overwrites files or commits shows a preview and asks first.";

/// Returns the key summary that the status line shows.
pub fn get_key_help(model: &Model) -> &'static str {
    match (model.tab, model.get_list().get_selected()) {
        (Tab::Timeline, Some(Row::Turn(_))) => {
            "z fold  ←→ file  a accept  x reject  u undo  w rewind  c commit  ? help  q quit"
        }
        (Tab::Timeline, Some(Row::Checkpoint(_) | Row::GitMoves(..))) => {
            "↑↓ select  space/b scroll  / search  c commit  ? help  q quit"
        }
        (Tab::Timeline, _) => {
            "←→ file  space/b scroll  Enter versions  u undo  U redo  ? help  q quit"
        }
        (Tab::File, _) => {
            "↑↓ version  space/b scroll  r restore it  u undo  Esc back  ? help  q quit"
        }
        (Tab::Failures, _) => "↑↓ edit  space/b scroll  / search  ? help  q quit",
        (Tab::Review, _) => {
            "a accept  x reject  A/X whole file  space/b scroll  c commit  ? help  q quit"
        }
    }
}

pub fn handle_key(model: &mut Model, key: KeyEvent) {
    model.status_message = None;
    model.is_search_waiting = false;
    if key
        .modifiers
        .intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
    {
        model.should_quit =
            key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c');
    } else if let Some(input) = model.text_input.take() {
        handle_input_key(model, input, key.code);
    } else if let Some(dialog) = model.dialog.take() {
        handle_dialog_key(model, dialog, key.code);
    } else {
        handle_main_key(model, key.code);
    }
}

fn handle_input_key(model: &mut Model, mut input: TextInput, code: KeyCode) {
    match code {
        KeyCode::Esc => return,
        KeyCode::Enter => return submit_input(model, input),
        KeyCode::Backspace => input.text.truncate(
            input
                .text
                .floor_char_boundary(input.text.len().saturating_sub(1)),
        ),
        KeyCode::Char(character) => input.text.push(character),
        _ => {}
    }
    model.text_input = Some(input);
}

fn submit_input(model: &mut Model, TextInput { purpose, text }: TextInput) {
    match purpose {
        InputPurpose::Search(scope) => {
            model.search = (!text.is_empty()).then_some(Search { scope, query: text });
            model.refresh_detail();
            model.jump_to_match(true);
        }
        InputPurpose::CommitMessage(mut options) => {
            options.message = Some(text).filter(|text| !text.trim().is_empty());
            model.queued_operation = Some(Operation::PreviewCommit(options));
        }
    }
}

fn handle_dialog_key(model: &mut Model, mut dialog: Dialog, code: KeyCode) {
    let choice = dialog
        .choices
        .iter()
        .find(|choice| code == KeyCode::Char(choice.key));
    model.queued_operation = choice.map(|choice| choice.operation.clone());
    match code {
        KeyCode::Esc | KeyCode::Enter | KeyCode::Char('n' | 'N' | 'q' | '?') => return,
        KeyCode::Down | KeyCode::Char('j') => dialog.pane.scroll_rows(1),
        KeyCode::Up | KeyCode::Char('k') => dialog.pane.scroll_rows(-1),
        KeyCode::PageDown => dialog.pane.scroll_page(1),
        KeyCode::PageUp => dialog.pane.scroll_page(-1),
        code => handle_scroll_key(&mut dialog.pane, code),
    }
    model.dialog = Some(dialog);
}

fn handle_scroll_key(pane: &mut Pane, code: KeyCode) {
    match code {
        KeyCode::Char(' ') => pane.scroll_page(1),
        KeyCode::Char('b') => pane.scroll_page(-1),
        KeyCode::Char('J') => pane.scroll_rows(1),
        KeyCode::Char('K') => pane.scroll_rows(-1),
        KeyCode::Char(']') => pane.jump_to_hunk(true),
        KeyCode::Char('[') => pane.jump_to_hunk(false),
        _ => {}
    }
}

fn handle_main_key(model: &mut Model, code: KeyCode) {
    let start_search = |scope| {
        Some(TextInput {
            purpose: InputPurpose::Search(scope),
            text: String::new(),
        })
    };
    match code {
        KeyCode::Char('q') => model.should_quit = true,
        KeyCode::Char('?') => model.dialog = Some(Dialog::new("Keys", Document::from_text(HELP))),
        KeyCode::Esc if model.search.is_some() => model.search = None,
        KeyCode::Esc => model.switch_tab(Tab::Timeline),
        KeyCode::Char(digit @ '1'..='4') => {
            model.switch_tab(Tab::ALL[digit as usize - '1' as usize])
        }
        KeyCode::Tab => model.switch_tab(Tab::ALL[(model.tab as usize + 1) % Tab::ALL.len()]),
        KeyCode::BackTab => {
            model.switch_tab(Tab::ALL[(model.tab as usize + Tab::ALL.len() - 1) % Tab::ALL.len()])
        }
        KeyCode::Down | KeyCode::Char('j') => model.move_selection(1),
        KeyCode::Up | KeyCode::Char('k') => model.move_selection(-1),
        KeyCode::PageDown => model.move_selection(PAGE_ROW_COUNT),
        KeyCode::PageUp => model.move_selection(-PAGE_ROW_COUNT),
        KeyCode::End | KeyCode::Char('G') if model.tab == Tab::Review => {
            model.move_selection(isize::MAX)
        }
        KeyCode::End | KeyCode::Char('G') => model.move_selection(END_KEY_ROW_COUNT),
        KeyCode::Home | KeyCode::Char('g') => model.select_index(0),
        KeyCode::Right | KeyCode::Char('l') => model.move_file_selection(true),
        KeyCode::Left | KeyCode::Char('h') => model.move_file_selection(false),
        KeyCode::Char('z') => toggle_fold(model),
        KeyCode::Enter => open_selection(model),
        KeyCode::Char('v') => model.is_list_hidden = !model.is_list_hidden,
        KeyCode::Char('/') => model.text_input = start_search(SearchScope::List),
        KeyCode::Char('f') => model.text_input = start_search(SearchScope::Diff),
        KeyCode::Char('n') => model.jump_to_match(true),
        KeyCode::Char('N') => model.jump_to_match(false),
        KeyCode::Char(' ' | 'b' | 'J' | 'K' | '[' | ']') => {
            // An earlier key in the queue may have changed the selection.
            model.refresh_detail();
            model.load_deferred_detail();
            handle_scroll_key(&mut model.detail, code);
        }
        KeyCode::Char(character) => handle_operation_key(model, character),
        _ => {}
    }
}

fn handle_operation_key(model: &mut Model, character: char) {
    let result = match character {
        'a' => model.build_accept(HunkScope::Selection),
        'A' => model.build_accept(HunkScope::File),
        'x' => model.build_reject(HunkScope::Selection),
        'X' => model.build_reject(HunkScope::File),
        'u' => model.build_undo(),
        't' => model.build_turn_undo(),
        'w' => model.build_rewind(),
        'U' => Ok(model.build_redo()),
        'c' => Ok(model.build_commit()),
        'r' => model.build_restore(),
        _ => return,
    };
    match result {
        Ok(operation) => model.queued_operation = Some(operation),
        Err(message) => model.status_message = Some(message.into()),
    }
}

fn toggle_fold(model: &mut Model) {
    match (model.tab, model.get_selected_turn()) {
        (Tab::Timeline, Ok(turn)) => {
            model.selected_path = None;
            model.timeline.toggle_fold(turn);
        }
        (Tab::Review, _) => model.pending.toggle_fold(),
        _ => {}
    }
}

/// Folds or unfolds a selected turn. Otherwise lists the versions of the selected file, or of the row's first file.
fn open_selection(model: &mut Model) {
    if model.selected_path.is_none()
        && matches!(
            model.get_list().get_selected(),
            Some(Row::Turn(_) | Row::PendingTurn(_))
        )
    {
        return toggle_fold(model);
    }
    let path = model
        .get_selected_path()
        .or_else(|| Some(model.list_selected_files().first()?.path.clone()));
    if let Some(path) = path.filter(|_| model.tab != Tab::File) {
        model.show_file_versions(path);
    }
}
