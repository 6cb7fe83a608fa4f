//! The core stays pure, and imports point one way: `cluster`, then `policy`, then the rest.

use regex::Regex;

use super::support::files;

/// Every match of `pattern` outside comments and unit tests, as `file: match`.
fn mentions(folder: &str, pattern: &str) -> Vec<String> {
    let (pattern, sources) = (Regex::new(pattern).unwrap(), files(folder, "rs"));
    assert!(sources.len() > 10, "{folder} has moved");
    let mut found = Vec::new();
    for (path, text) in sources {
        if path.iter().rev().take(2).any(|part| part == "tests" || part == "tests.rs") {
            continue;
        }
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code: Vec<_> = code.lines().filter(|l| !l.trim_start().starts_with("//")).collect();
        for mention in pattern.find_iter(&code.join("\n")) {
            found.push(format!("{}: {}", path.display(), mention.as_str()));
        }
    }
    found
}

#[test]
fn the_core_has_no_runtime_client_file_or_clock() {
    let impure = r"(?x) \b(tokio|hyper|kube|futures|tracing|walkdir|fastrand)(_\w+)?::
        | \b(fs|io|env|process):: | \bstd::(\{[^;]*)?\b(fs|io|env|process)\b
        | \b(SystemTime|Instant|TcpStream|UdpSocket|ToSocketAddrs)\b | ::now\b | \basync\b";
    for folder in ["src/cluster", "src/policy"] {
        assert_eq!(mentions(folder, impure), [""; 0]);
    }
}

#[test]
fn the_core_imports_only_downwards() {
    for (folder, allowed) in
        [("src/cluster", &["cluster"][..]), ("src/policy", &["cluster", "policy"])]
    {
        let mut found = mentions(folder, r"\bcrate::(\w+|\{)");
        found.retain(|import| !allowed.iter().any(|name| import.ends_with(&format!("::{name}"))));
        assert_eq!(found, [""; 0]);
    }
}
