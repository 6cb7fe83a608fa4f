//! Nothing that the lab starts outlives the process that started it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem, thread};

use lab::{Process, Scratch, eventually, until};

/// Not a test: the tests below run it in a process of its own, and end that in different ways.
#[test]
#[ignore = "run by the other tests"]
fn owner() {
    let Ok(ending) = env::var("LAB_OWNER_ENDING") else { return };
    let scratch = Scratch::new();
    let child = Process::spawn("sh", Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]));
    let grandchild =
        eventually("sleep starts", || child.log().strip_suffix('\n').map(String::from));
    println!("\nleft {} {grandchild} {}", child.pid(), scratch.path().display());
    // As if they were in a static.
    mem::forget((child, scratch));
    assert_ne!(ending, "panic");
    loop {
        thread::park();
    }
}

fn start_owner(ending: &str) -> (Process, [String; 2], PathBuf) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["owner", "--exact", "--ignored", "--nocapture"]).env("LAB_OWNER_ENDING", ending);
    let owner = Process::spawn("owner", &mut command);
    let line = eventually("the owner reports", || {
        owner.log().lines().find_map(|line| line.strip_prefix("left ").map(String::from))
    });
    let words: Vec<&str> = line.splitn(3, ' ').collect();
    (owner, [words[0].into(), words[1].into()], words[2].into())
}

fn is_running(pid: &str) -> bool {
    // In a container, nothing may be there to reap an orphan.
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn assert_cleaned_up(pids: &[String], folder: &Path) {
    until("the processes are gone", || !pids.iter().any(|pid| is_running(pid)));
    until("the folder is gone", || !folder.exists());
}

#[test]
fn a_killed_owner_leaves_nothing() {
    let (owner, pids, folder) = start_owner("kill");
    assert!(pids.iter().all(|pid| is_running(pid)) && folder.exists());
    owner.signal("KILL");
    assert_cleaned_up(&pids, &folder);
}

#[test]
fn a_panicking_owner_leaves_nothing() {
    let (owner, pids, folder) = start_owner("panic");
    assert!(!owner.wait_exit().success());
    assert_cleaned_up(&pids, &folder);
}
