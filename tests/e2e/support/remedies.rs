//! Finds the commands in a message, and runs them as written.

use std::process::Command;

use lab::Api;

use crate::support::stage::binary;

/// The commands that a message gives between backticks.
pub fn commands(message: &str) -> Vec<String> {
    let quoted = message.split('`').skip(1).step_by(2);
    let commands =
        quoted.filter(|text| text.starts_with("kubectl ") || text.starts_with("clusterwarden "));
    commands.map(String::from).collect()
}

#[track_caller]
pub fn run(user: &Api, line: &str) {
    let words: Vec<_> = line.split(' ').map(|word| word.trim_matches('\'')).collect();
    if words[0] == "kubectl" {
        user.kubectl(&words[1..], "").ok();
    } else {
        let mut command = Command::new(binary());
        command.args(&words[1..]).env("KUBECONFIG", user.kubeconfig());
        lab::run(command, "").ok();
    }
}
