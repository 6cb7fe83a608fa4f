//! What a process has used, from `/proc`.

use std::fs;
use std::time::Duration;

use lab::Process;

/// Linux reports CPU time in hundredths of a second on every architecture.
const TICK: Duration = Duration::from_millis(10);

/// User and system time together.
pub fn cpu(process: &Process) -> Duration {
    cpu_in(&format!("/proc/{}/stat", process.pid()))
}

pub fn cpu_of_this_thread() -> Duration {
    cpu_in("/proc/thread-self/stat")
}

fn cpu_in(path: &str) -> Duration {
    let stat = fs::read_to_string(path).expect("it is running");
    let (_, after_name) = stat.rsplit_once(") ").expect("stat names the program");
    let ticks =
        after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u32>().expect("a number"));
    TICK * ticks.sum()
}

pub fn peak_mib(process: &Process) -> f64 {
    process.peak_rss_kib() as f64 / 1024.0
}
