//! Responds to input lines that are not valid JSON. rmcp discards them, so the client would wait forever.

use std::{
    io::{self, Write},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use rmcp::{ErrorData, transport::async_rw::DEFAULT_MAX_LINE_LENGTH};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, ReadBuf};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Passes on the bytes of `reader` unchanged, and writes a parse error to stdout for each invalid line.
pub struct ParseErrorReporter<R> {
    reader: R,
    /// The incomplete last line. It stops growing once it exceeds rmcp's limit.
    line: Vec<u8>,
}

/// The members that identify a request. Deserializing them does not decode the strings in other members.
#[derive(Deserialize)]
struct MessageHeader {
    id: Option<Value>,
    method: Option<IgnoredAny>,
}

impl<R> ParseErrorReporter<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            line: Vec::new(),
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for ParseErrorReporter<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start_offset = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;

        for chunk in buffer.filled()[start_offset..].split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() <= DEFAULT_MAX_LINE_LENGTH {
                self.line.extend(chunk);
            }
            if chunk.ends_with(b"\n")
                && let Some(response) = build_error_response(&mem::take(&mut self.line))
            {
                // rmcp's writes are blocking and on this thread, so this one cannot split a message.
                writeln!(io::stdout(), "{response}")?;
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Returns `None` if `line` is valid, empty or oversized, or if it is recognizably not a request.
fn build_error_response(line: &[u8]) -> Option<Value> {
    if line.len() > DEFAULT_MAX_LINE_LENGTH || line.trim_ascii().is_empty() {
        return None;
    }
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let cause = serde_json::from_slice::<Value>(line).err()?;
    let id = match serde_json::from_slice::<MessageHeader>(line) {
        Ok(header) => header.method.and(header.id)?,
        Err(_) => Value::Null,
    };
    let error = ErrorData::parse_error(format!("invalid JSON: {cause}"), None);
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}))
}
