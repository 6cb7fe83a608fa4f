//! Finding the pinned programs, and running a program to its end.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;

static BIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let output = run(Command::new(repository().join("hack/tools")), "");
    PathBuf::from(output.ok().trim_end())
});

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the lab is in hack/lab")
}

/// A program that `hack/tools` pins, installed on first use. One in the folder `LAB_PROGRAMS` takes
/// its place, which is how `hack/versions` tries other versions.
#[track_caller]
pub fn tool(name: &str) -> Command {
    let other = std::env::var_os("LAB_PROGRAMS").map(|folder| Path::new(&folder).join(name));
    let path = other.filter(|path| path.exists()).unwrap_or_else(|| BIN.join(name));
    assert!(path.exists(), "hack/tools installs no program called {name}");
    isolated(&path)
}

/// A command that cannot find the developer's own proxy or clusters through its environment.
pub(crate) fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.env_remove("KUBERNETES_SERVICE_HOST").env("KUBECONFIG", "/dev/null");
    command
}

/// What a finished program left.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit status, or -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output. Panics unless the program succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == 0, "exit status {}\n{}{}", self.code, self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a program to its end.
#[track_caller]
pub fn run(mut command: Command, stdin: &str) -> Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
    };
    let mut pipe = child.stdin.take().expect("stdin is piped");
    let output = thread::scope(|scope| {
        // A program may write before it reads, or never read at all.
        scope.spawn(move || pipe.write_all(stdin.as_bytes()));
        child.wait_with_output().expect("wait for the program")
    });
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
