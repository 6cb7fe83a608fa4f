//! A local Git repository.

use std::process::Command;

use crate::{Scratch, run};

pub struct Repository(Scratch);

impl Repository {
    #[track_caller]
    pub fn init() -> Self {
        let repository = Self(Scratch::new());
        repository.git(&["init", "--initial-branch=main"]);
        repository
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.0.path().display())
    }

    #[track_caller]
    pub fn commit(&self, path: &str, text: &str) {
        self.0.write(path, text);
        self.git(&["add", "--", path]);
        self.git(&["commit", "--allow-empty", "--message", &format!("Write {path}")]);
    }

    #[track_caller]
    fn git(&self, args: &[&str]) {
        let mut git = Command::new("git");
        // Under a Git hook the environment names the developer's repository, not this one.
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .current_dir(self.0.path())
            .args(["-c", "user.name=lab", "-c", "user.email=lab@example.com"])
            .args(args);
        run(git, "").ok();
    }
}
