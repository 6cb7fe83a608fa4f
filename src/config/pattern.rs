//! The patterns of the policy file: globs, servers, address ranges and name templates.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use wildmatch::WildMatch;

use super::scalar::from_string;
use crate::cluster::address::{Server, Url};
use crate::cluster::text;

/// `*` matches any run of characters and `?` any one.
#[derive(Debug, Clone)]
pub struct Glob(WildMatch);
from_string!(Glob, ["string", "number", "boolean"]);

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

impl FromStr for Glob {
    type Err = std::convert::Infallible;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(pattern))
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub fn any_matches(globs: &[Glob], text: &str) -> bool {
    globs.iter().any(|glob| glob.matches(text))
}

/// An absent allow-list allows everything.
pub fn allows(list: Option<&[Glob]>, text: &str) -> bool {
    list.is_none_or(|globs| any_matches(globs, text))
}

pub fn join(patterns: &[impl fmt::Display]) -> String {
    match patterns {
        [] => "nothing".into(),
        _ => patterns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    }
}

/// Matches scheme, host, port and path one by one, so that no `*` can reach across them.
#[derive(Debug, Clone)]
pub struct ServerPattern {
    text: String,
    shape: Shape,
}
from_string!(ServerPattern, "string");

#[derive(Debug, Clone)]
enum Shape {
    Arn(Glob),
    /// A `port` of `None` matches any.
    Url {
        scheme: String,
        host: Glob,
        port: Option<u16>,
        path: Glob,
    },
}

impl ServerPattern {
    /// Why it does not match what its author meant. Earlier releases loaded such patterns.
    pub fn misreading(&self) -> Option<String> {
        let (_, rest) = self.text.split_once("://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_address = authority.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let bits = path.split([':', '/']).next().unwrap_or_default();
        let is_ipv6 = authority.starts_with('[') && authority.matches(':').count() > 1;
        let cause = if is_address && bits.parse::<u8>().is_ok() {
            "is read as one address with a path, not as a range"
        } else if authority.contains(['[', ']']) && !is_ipv6 {
            "never matches, since only * and ? are wildcards"
        } else {
            return None;
        };
        Some(format!("{} {cause}; list a range under servers.cidrs", text::quoted(&self.text)))
    }

    pub fn matches(&self, server: &Server) -> bool {
        match (&self.shape, server) {
            (Shape::Arn(pattern), Server::EksArn(arn)) => pattern.matches(arn),
            (Shape::Url { scheme, host, port, path }, Server::Url(url)) => {
                *scheme == url.scheme
                    && matches_host(host, url)
                    && port.is_none_or(|port| port == url.effective_port())
                    && path.matches(&url.path)
                    && !url.path.to_ascii_lowercase().replace("%2e", ".").contains("..")
            }
            _ => false,
        }
    }
}

/// `10.0.*` means addresses, and must not let in the name `10.0.evil.example`.
fn matches_host(pattern: &Glob, url: &Url) -> bool {
    let characters = pattern.0.pattern_chars();
    let numeric = characters.iter().any(char::is_ascii_digit)
        && characters.iter().all(|c| c.is_ascii_digit() || ".*?".contains(*c));
    pattern.matches(&url.host) && (!numeric || url.ip().is_some())
}

impl FromStr for ServerPattern {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let wrong = |why: &str| {
            format!("{} {why}; write it like https://*.example.com:6443", text::quoted(pattern))
        };
        if pattern.starts_with("arn:") {
            return Ok(Self { text: pattern.into(), shape: Shape::Arn(Glob::new(pattern)) });
        }
        let (scheme, rest) = pattern.split_once("://").ok_or_else(|| wrong("has no scheme"))?;
        let default_port = match scheme {
            "https" => 443,
            "http" => 80,
            _ => return Err(wrong("is neither https nor http")),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|(_, end)| !end.ends_with(']')) {
            None => (authority, Some(default_port)),
            Some((host, "*")) => (host, None),
            Some((host, port)) => (host, Some(port.parse().map_err(|_| wrong("has a bad port"))?)),
        };
        if host.is_empty() || host.contains(['@', ' ']) {
            return Err(wrong("has no usable host"));
        }
        if host.parse::<IpAddr>().is_ok()
            && path.strip_prefix('/').is_some_and(|bits| bits.parse::<u8>().is_ok())
        {
            return Err(format!(
                "{} is a CIDR range; list it under servers.cidrs",
                text::quoted(pattern)
            ));
        }
        let shape = Shape::Url {
            scheme: scheme.into(),
            host: Glob::new(&host.trim_matches(['[', ']']).to_ascii_lowercase()),
            port,
            // `/*` also stands for no path at all.
            path: Glob::new(if path == "/*" { "*" } else { path.trim_end_matches('/') }),
        };
        Ok(Self { text: pattern.into(), shape })
    }
}

impl fmt::Display for ServerPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A range of addresses, such as `10.20.0.0/14`.
#[derive(Debug, Clone, Copy)]
pub struct Cidr(IpNet);
from_string!(Cidr, "string");

impl Cidr {
    /// A name is never resolved, since its owner could point it anywhere. Nor does a spelling such as
    /// `010.0.0.1` count, which programs read in different ways.
    pub fn contains(self, server: &Server) -> bool {
        let address = server.url().and_then(|url| url.host.parse::<IpAddr>().ok());
        address.is_some_and(|address| self.0.contains(&address.to_canonical()))
    }
}

impl FromStr for Cidr {
    type Err = String;

    fn from_str(range: &str) -> Result<Self, String> {
        let quoted = text::quoted(range);
        match range.parse::<IpNet>() {
            Ok(net) if net == net.trunc() => Ok(Self(net)),
            Ok(net) => {
                Err(format!("{quoted} does not start its range; did you mean {}?", net.trunc()))
            }
            Err(_) => Err(format!("{quoted} is not a range such as 10.20.0.0/14")),
        }
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Text in which `{name}` and `{namespace}` stand for those of the source.
#[derive(Debug, Clone)]
pub struct Template(String);
from_string!(Template, "string");

impl Template {
    pub fn render(&self, namespace: &str, name: &str) -> String {
        self.0.replace("{namespace}", namespace).replace("{name}", name)
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(template: &str) -> Result<Self, String> {
        let parsed = Self(template.into());
        if parsed.render("", "").contains(['{', '}']) {
            let template = text::quoted(template);
            return Err(format!("{template} may use only {{name}} and {{namespace}}"));
        }
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_star_reaches_across_the_parts_of_a_url() {
        for (pattern, server, expected) in [
            ("https://*.example.com:6443", "https://a.b.EXAMPLE.com:6443/?x", true),
            ("https://*.example.com:6443", "https://a.example.com", false),
            ("https://*.example.com:6443", "http://a.example.com:6443", false),
            ("https://*.example.com:6443", "https://evil.test/.example.com:6443", false),
            ("https://*.example.com:6443", "https://a.example.com:6443@evil.test:6443", false),
            ("https://*.example.com:6443", "https://a.example.com.evil.test:6443", false),
            ("https://*.example.com", "https://a.example.com:443", true),
            ("https://*.example.com", "https://a.example.com/other", false),
            ("https://a.example:*/*", "https://a.example:1", true),
            ("https://r.example/k8s/clusters/*", "https://r.example/k8s/clusters/c-1", true),
            ("https://r.example/k8s/clusters/*", "https://r.example/k8s/clusters/%2E./x", false),
            ("https://10.0.*", "https://10.0.3.4", true),
            ("https://10.0.*", "https://10.0.evil.test", false),
            ("https://[2001:db8::1]:6443", "https://[2001:db8::1]:6443", true),
            ("arn:aws:eks:*:111:cluster/*", "arn:aws:eks:eu-west-1:111:cluster/a", true),
            ("https://*", "arn:aws:eks:eu-west-1:111:cluster/a", false),
        ] {
            let matched =
                pattern.parse::<ServerPattern>().unwrap().matches(&Server::parse(server).unwrap());
            assert_eq!(matched, expected, "{pattern} against {server}");
        }
    }

    #[test]
    fn a_cidr_range_is_not_taken_for_a_path() {
        assert!("https://10.0.0.0/8".parse::<ServerPattern>().unwrap_err().contains("CIDR"));
    }
}
