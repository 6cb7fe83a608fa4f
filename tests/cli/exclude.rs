//! Leaving files out, and refusing to pass where nothing was checked.

use std::os::unix::fs::symlink;

use crate::support::*;

const ALL: [&str; 3] = ["a.yaml", "eu/b.yaml", "eu/testdata/c.yaml"];

fn repository() -> Folder {
    let folder = Folder::with(&[(".git/HEAD", ""), (".gitignore", "*.yaml\n")]);
    for (index, file) in ALL.iter().enumerate() {
        folder.0.write(file, plaintext(&format!("c{index}")));
    }
    folder
}

#[test]
fn a_glob_is_read_as_a_line_of_gitignore() {
    let folder = repository();
    let root = folder.0.path().to_str().unwrap();
    assert_eq!(folder.check(&["."]).findings(&["file"]), ALL);
    let absolute = format!("{root}/eu/testdata");
    for glob in
        ["testdata", "testdata/", "eu/testdata/**", "**/testdata/*", "./eu/t*", "c.yaml", &absolute]
    {
        for path in [".", root] {
            let run = folder.check(&["--exclude", glob, path]).says("left out 1 path");
            assert_eq!(run.findings(&["secret"]), ["argocd/c0", "argocd/c1"], "{glob} {path}");
        }
        folder.check(&["--exclude", glob, ALL[2]]).passes();
    }
    assert_eq!(folder.check(&["--exclude", "/b.yaml", "eu"]).findings(&["file"]), [ALL[2]]);
    folder.check(&["--exclude", "{a", "."]).exits(2).says("correct --exclude");
}

#[test]
fn an_ignore_file_holds_for_every_route_to_a_file() {
    let folder = repository();
    folder.0.write(".clusterwardenignore", "\u{feff}# Not applied\r\ntestdata/\r\nb.yaml\r\n");
    assert_eq!(folder.check(&["."]).says("left out 2 paths").findings(&["file"]), [ALL[0]]);
    for path in ["eu", "eu/testdata", ALL[1], ALL[2], "eu/../eu/b.yaml"] {
        folder.check(&[path]).says("left out").passes();
    }
    folder.0.write("eu/.clusterwardenignore", "!b.yaml\n");
    assert_eq!(folder.check(&["."]).findings(&["file"]), ALL[..2]);

    folder.0.write("eu/.git", "gitdir: elsewhere\n");
    assert_eq!(folder.check(&["eu"]).findings(&["file"]), ALL[1..]);
    folder.0.write(".clusterwardenignore", "a.yaml\n{b\n");
    folder.check(&["."]).exits(2).says(".clusterwardenignore:2: ");
}

#[test]
fn a_dangling_link_fails_only_if_it_is_named() {
    let folder = Folder::with(&[("a.yaml", &cluster("a"))]);
    symlink("gone.yaml", folder.0.path().join("link.yaml")).unwrap();
    folder.check(&["."]).says("skipped 1 file").passes();
    folder.check(&["link.yaml"]).exits(2).says("link.yaml: cannot read it");
}

#[test]
fn strict_fails_where_nothing_was_checked() {
    let strictly = |input: &str| run(program(&["check", "--strict", "-o", "json", "-"]), input);
    check("").passes();
    strictly("").exits(2).says("<stdin>: the input is empty");
    strictly("kind: Service\n").exits(2).says("there are no cluster Secrets in the input");
    strictly(&cluster("a")).passes();
    assert_eq!(strictly(&plaintext("a")).exits(1).rules(), ["server-plaintext"]);

    let folder = Folder::with(&[("a.yaml", &cluster("a")), ("empty.yaml", "")]);
    folder.check(&["--strict", "."]).passes();
    folder.check(&["--strict", "--exclude", "a.yaml", "."]).exits(2).says("no cluster Secrets");
}
