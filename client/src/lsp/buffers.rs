//! The text of the editor's open documents, including unsaved edits.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use belay_proto::RequestError;
use gen_lsp_types::Range;
use serde::Deserialize;

use super::lines::{find_offset, is_same_text};
use crate::Result;

/// An edit in `textDocument/didChange`. Without a `range`, it replaces the whole text.
#[derive(Deserialize)]
pub struct ContentChange {
    range: Option<Range>,
    text: String,
}

struct Buffer {
    text: String,
    /// The last text that is known to have been on disk.
    saved_text: Option<String>,
}

/// The open buffers by path. Clones share them.
#[derive(Clone, Default)]
pub struct BufferStore(Arc<Mutex<HashMap<PathBuf, Buffer>>>);

impl BufferStore {
    /// An editor can open a buffer with unsaved edits. If the file is not UTF-8, `text` is assumed to be its content.
    pub fn open_buffer(&self, path: &Path, text: String) {
        let is_saved = fs::read(path).is_ok_and(|bytes| {
            String::from_utf8(bytes).map_or(true, |file_text| is_same_text(&file_text, &text))
        });
        let saved_text = is_saved.then(|| text.clone());
        self.lock_buffers()
            .insert(path.into(), Buffer { text, saved_text });
    }

    pub fn apply_changes(&self, path: &Path, changes: Vec<ContentChange>) {
        let mut buffers = self.lock_buffers();
        let Some(buffer) = buffers.get_mut(path) else {
            return;
        };
        for ContentChange { range, text } in changes {
            match range {
                Some(range) => {
                    let [start, end] = [range.start, range.end]
                        .map(|position| find_offset(&buffer.text, position));
                    buffer.text.replace_range(start..end.max(start), &text);
                }
                None => buffer.text = text,
            }
        }
    }

    pub fn mark_saved(&self, path: &Path, text: Option<String>) {
        if let Some(buffer) = self.lock_buffers().get_mut(path) {
            if let Some(text) = text {
                buffer.text = text;
            }
            buffer.saved_text = Some(buffer.text.clone());
        }
    }

    pub fn close_buffer(&self, path: &Path) {
        self.lock_buffers().remove(path);
    }

    pub fn get_text(&self, path: &Path) -> Option<String> {
        Some(self.lock_buffers().get(path)?.text.clone())
    }

    /// Fails if a buffer of `path` or of a file below it has unsaved edits, also if it was opened through a symlink.
    pub fn check_saved(&self, path: &Path) -> Result<()> {
        let resolve_path = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let resolved_path = resolve_path(path);
        for (buffer_path, buffer) in self.lock_buffers().iter() {
            // An editor reports the reload of a file as an edit.
            let is_on_disk = || {
                fs::read_to_string(buffer_path)
                    .is_ok_and(|file_text| is_same_text(&file_text, &buffer.text))
            };
            if buffer.saved_text.as_ref() != Some(&buffer.text)
                && resolve_path(buffer_path).starts_with(&resolved_path)
                && !is_on_disk()
            {
                return Err(RequestError::invalid_request(format!(
                    "{} has unsaved changes; save or discard them first",
                    buffer_path.display()
                )));
            }
        }
        Ok(())
    }

    fn lock_buffers(&self) -> MutexGuard<'_, HashMap<PathBuf, Buffer>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
