//! Drives `belay ui` in an emulated terminal.

use std::{
    io::{Read, Write},
    num::NonZero,
    process::Child,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use super::Sandbox;

const ROW_COUNT: NonZero<u16> = NonZero::new(24).unwrap();
const COLUMN_COUNT: NonZero<u16> = NonZero::new(80).unwrap();
const RENDER_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, because the benchmarks measure rendering latency by polling.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

pub struct Dashboard {
    process: Child,
    pub terminal: Arc<Mutex<vt100::Parser>>,
}

impl Dashboard {
    /// Spawns `belay ui ARGUMENTS` and waits for the first frame.
    pub fn open(sandbox: &Sandbox, arguments: &str) -> Self {
        let script =
            format!("stty rows {ROW_COUNT} cols {COLUMN_COUNT}; exec belay ui {arguments}");
        let mut process = sandbox.spawn_in_pty(&script);
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(ROW_COUNT, COLUMN_COUNT, 0)));

        let mut stdout = process.stdout.take().unwrap();
        let parser = Arc::clone(&terminal);
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = stdout.read(&mut buffer) {
                parser.lock().unwrap().process(&buffer[..len]);
            }
        });

        let dashboard = Self { process, terminal };
        dashboard.send_keys_and_wait("", "q quit");
        dashboard
    }

    /// Sends `keys`, waits until the screen contains `expected`, and returns the screen's text.
    #[track_caller]
    pub fn send_keys_and_wait(&self, keys: &str, expected: &str) -> String {
        let mut stdin = self.process.stdin.as_ref().unwrap();
        stdin.write_all(keys.as_bytes()).unwrap();

        let deadline = Instant::now() + RENDER_TIMEOUT;
        loop {
            let text = self.read_screen();
            if text.contains(expected) {
                return text;
            }
            assert!(
                Instant::now() < deadline,
                "expected {expected:?} on the screen:\n{text}"
            );
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn read_screen(&self) -> String {
        let terminal = self.terminal.lock().unwrap();
        let rows: Vec<_> = terminal.screen().rows(0, COLUMN_COUNT.get()).collect();
        rows.join("\n")
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.process.stdin.as_ref().unwrap().write_all(b"qq").ok();
        self.process.wait().ok();
    }
}
