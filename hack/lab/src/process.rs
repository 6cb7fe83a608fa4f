//! Long-running children that cannot outlive us.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::watchdog::Watchdog;
use crate::{Scratch, eventually, run, until};

const TAIL_LINES: usize = 30;
const TAIL_WIDTH: usize = 400;

/// A running program. It and its descendants are killed when this is dropped or we die.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    _watchdog: Watchdog,
    scratch: Scratch,
}

impl Process {
    /// Starts a program with both its outputs going to [`Self::log`].
    #[track_caller]
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let scratch = Scratch::new();
        let log = File::create(scratch.path().join("log")).expect("create a log file");
        // The child joins a group that the watchdog already leads. So it is never unwatched, and
        // the watchdog needs no process id, which might have been reused by the time it wakes.
        let watchdog = Watchdog::new("kill -s KILL 0", &[]);
        command
            .process_group(watchdog.group())
            .stdin(Stdio::null())
            .stdout(log.try_clone().expect("share the log file"))
            .stderr(log);
        let child = match command.spawn() {
            Ok(child) => Mutex::new(child),
            Err(error) => panic!("cannot start {:?}: {error}", command.get_program()),
        };
        Self { name: name.to_owned(), child, _watchdog: watchdog, scratch }
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    /// Sends a signal by name, such as `TERM`. Does nothing once the program has exited.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        // Holding the lock stops the child being reaped, and so its id being reused.
        let mut child = self.child();
        if matches!(child.try_wait(), Ok(None)) {
            let mut kill = Command::new("sh");
            kill.args(["-c", r#"kill -s "$0" "$1""#, name, &child.id().to_string()]);
            run(kill, "").ok();
        }
    }

    /// How the program ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("ask after a child")
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        eventually(&format!("{} exits", self.name), || self.exit_status())
    }

    /// Waits for a condition, but fails at once if the program exits instead.
    #[track_caller]
    pub fn wait_ready(&self, mut is_ready: impl FnMut() -> bool) {
        until(&format!("{} is ready", self.name), || self.exit_status().is_some() || is_ready());
        if let Some(status) = self.exit_status() {
            panic!("{} ended before it was ready ({status})", self.name);
        }
    }

    /// All that the program has written so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.scratch.path().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Resident memory.
    #[track_caller]
    pub fn rss_kib(&self) -> u64 {
        self.status_kib("VmRSS:")
    }

    /// The most that has ever been resident.
    #[track_caller]
    pub fn peak_rss_kib(&self) -> u64 {
        self.status_kib("VmHWM:")
    }

    #[track_caller]
    fn status_kib(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kib = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
        kib.expect("only a running process has a resident size")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn print_tail(&self) {
        let log = self.log();
        eprintln!("---- the end of {}'s log ----", self.name);
        for line in log.lines().skip(log.lines().count().saturating_sub(TAIL_LINES)) {
            eprintln!("{line:.TAIL_WIDTH$}");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_tail();
        }
        let mut child = self.child();
        let _ = child.kill();
        let _ = child.wait();
    }
}
