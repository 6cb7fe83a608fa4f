//! `hack/image` builds nothing that could not look up a host name.

use std::process::Command;

use lab::{Scratch, repository, run};

#[test]
fn an_old_glibc_is_refused() {
    for (version, refused) in [("2.4", true), ("2.33", true), ("2.34", false), ("2.100", false)] {
        let programs = Scratch::new();
        programs.write("getconf", format!("#!/bin/sh\necho glibc {version}\n"));
        programs.write("cargo", "#!/bin/sh\necho building; exit 1\n");
        // A child makes the copies: a file that this process held open could not be run.
        let script = r#"install -D -t bin getconf cargo && PATH=$PWD/bin:$PATH exec "$0""#;
        let mut image = Command::new("sh");
        image
            .current_dir(programs.path())
            .args(["-c", script])
            .arg(repository().join("hack/image"));
        let output = run(image, "");
        assert_eq!(output.stderr.contains("needs 2.34 or later"), refused, "{output:?}");
        assert_eq!(output.stdout.contains("building"), !refused, "{output:?}");
    }
}
