//! Writes response frames to a client's socket.
//!
//! The handler's own thread writes, because waking another thread adds a tenth to the latency of a small edit.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use interprocess::local_socket::tokio::Stream;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    runtime::Handle,
    sync::watch,
};

use crate::handlers::ResponseWriter;

/// The longest time by which a client that does not read its response can delay shutdown.
pub const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct SocketResponseWriter<'a> {
    connection_id: u64,
    descriptor: BorrowedFd<'a>,
    runtime: Handle,
    shutdown: &'a watch::Receiver<bool>,
    /// `None` after a failed write, since no frame can follow a partially written one.
    stream: Mutex<Option<&'a Stream>>,
}

impl<'a> SocketResponseWriter<'a> {
    pub fn new(
        connection_id: u64,
        stream: &'a Stream,
        shutdown: &'a watch::Receiver<bool>,
    ) -> Self {
        let Stream::UdSocket(socket) = stream;
        Self {
            connection_id,
            descriptor: socket.as_fd(),
            runtime: Handle::current(),
            shutdown,
            stream: Some(stream).into(),
        }
    }

    /// Blocks until all `bytes` are written or the shutdown grace period ends. An error leaves `stream_slot` empty.
    fn write_bytes(&self, stream_slot: &mut Option<&'a Stream>, bytes: &[u8]) -> io::Result<()> {
        let mut stream = stream_slot.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let shutdown_timeout = async {
            // A closed channel also means shutdown.
            self.shutdown
                .clone()
                .wait_for(|is_requested| *is_requested)
                .await
                .ok();
            tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                result = stream.write_all(bytes) => result,
                () = shutdown_timeout => Err(io::ErrorKind::TimedOut.into()),
            }
        })?;

        *stream_slot = Some(stream);
        Ok(())
    }
}

impl ResponseWriter for SocketResponseWriter<'_> {
    fn get_connection_id(&self) -> u64 {
        self.connection_id
    }

    fn send_frame(&self, frame: &[u8]) -> io::Result<()> {
        self.write_bytes(&mut self.stream.lock(), frame)
    }

    fn try_send_frame(&self, frame: &[u8]) {
        let Some(mut stream_slot) = self.stream.try_lock() else {
            return;
        };
        let Some(mut stream) = *stream_slot else {
            return;
        };

        let mut context = Context::from_waker(Waker::noop());
        if let Poll::Ready(Ok(written_length)) =
            Pin::new(&mut stream).poll_write(&mut context, frame)
        {
            // A started frame must be completed. If that fails, the next `send_frame` reports a broken pipe.
            self.write_bytes(&mut stream_slot, &frame[written_length..])
                .ok();
        }
    }

    fn is_cancelled(&self) -> bool {
        // `POLLHUP` is reported without being requested, and not for a client that only shut down its writing side.
        let mut descriptors = [PollFd::new(&self.descriptor, PollFlags::empty())];
        *self.shutdown.borrow()
            || poll(&mut descriptors, Some(&Timespec::default()))
                .is_ok_and(|ready_count| ready_count > 0)
    }
}
