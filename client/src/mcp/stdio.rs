//! Standard input and output on the runtime's thread.
//!
//! tokio's implementations wake a second thread for every read, write and flush.

use std::{
    io::{self, Write},
    os::fd::AsFd,
    pin::Pin,
    task::{Context, Poll, ready},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::unix::pipe::Receiver,
};

/// Standard input in blocking mode, because other processes may share its file description.
///
/// It is read only after `poll` reports data, so a read never blocks.
struct Stdin(Receiver);

pub fn open_stdin() -> Box<dyn AsyncRead + Send + Unpin> {
    match io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .and_then(Receiver::from_owned_fd_unchecked)
    {
        Ok(receiver) => Box::new(Stdin(receiver)),
        // A regular file cannot be registered with the event loop.
        Err(_) => Box::new(tokio::io::stdin()),
    }
}

impl AsyncRead for Stdin {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(context))?;
            match self
                .0
                .try_io(|| read_if_ready(&self.0, buffer.initialize_unfilled()))
            {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map(|byte_count| buffer.advance(byte_count))),
            }
        }
    }
}

fn read_if_ready(receiver: &Receiver, buffer: &mut [u8]) -> io::Result<usize> {
    let ready_count = poll(
        &mut [PollFd::new(receiver, PollFlags::IN)],
        Some(&Timespec::default()),
    )?;
    if ready_count == 0 {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    Ok(rustix::io::read(receiver, buffer)?)
}

/// Standard output with blocking writes.
pub struct Stdout;

impl AsyncWrite for Stdout {
    fn poll_write(
        self: Pin<&mut Self>,
        _context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(io::stdout().write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _context: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(io::stdout().flush())
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
