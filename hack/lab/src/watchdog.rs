//! Clean-up that does not depend on destructors.
//!
//! Statics are never dropped, and SIGKILL runs no code. But the kernel closes a dead process's
//! pipes, so a shell that blocks reading one wakes however its owner ends.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Runs a shell script when it is dropped or this process dies.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn new(script: &str, args: &[&OsStr]) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "watchdog"])
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the Ctrl-C that ends its owner.
            .process_group(0)
            .spawn();
        Self(shell.expect("start sh"))
    }

    /// The process group that the shell leads.
    pub fn group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
