//! What a process has used, from `/proc`.

use std::fs;
use std::time::Duration;

use lab::Process;

/// Linux reports CPU time in hundredths of a second on every architecture.
const TICK: Duration = Duration::from_millis(10);

/// User and system time together.
pub fn cpu(process: &Process) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.pid())).expect("it is running");
    let (_, after_name) = stat.rsplit_once(") ").expect("stat names the program");
    let ticks =
        after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u32>().expect("a number"));
    TICK * ticks.sum()
}

pub fn peak_mib(process: &Process) -> f64 {
    let status =
        fs::read_to_string(format!("/proc/{}/status", process.pid())).expect("it is running");
    let line =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("status has a peak");
    line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") / 1024.0
}
