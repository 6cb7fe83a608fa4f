//! The `server` and `proxyUrl` addresses, and what kind of place each one names.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::text;

/// The address at which Argo CD uses its own pod's identity.
pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";
const HUB_IN_A_DOMAIN: &str = "kubernetes.default.svc.";

#[derive(Debug, Clone, PartialEq)]
pub enum Server {
    Url(Url),
    /// AWS-managed Argo CD names an EKS cluster by its ARN.
    EksArn(String),
}

/// A parsed URL. Userinfo is a credential, so only its presence is kept.
#[derive(Clone, PartialEq)]
pub struct Url {
    pub scheme: String,
    pub has_userinfo: bool,
    /// Lower case, without brackets or a final dot.
    pub host: String,
    pub port: Option<u16>,
    /// Without trailing slashes.
    pub path: String,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum AddressError {
    #[error("is missing")]
    Missing,
    #[error("{0}")]
    Character(String),
    #[error("has no scheme")]
    NoScheme,
    #[error("has its scheme twice")]
    TwoSchemes,
    #[error("is a template that was not filled in")]
    Unfilled,
    #[error("has no host")]
    NoHost,
    #[error("has a port that is not a number from 1 to 65535")]
    Port,
    #[error("has a host that is neither a DNS name nor an IP address")]
    Host,
    #[error("has a % that does not begin an escape")]
    Escape,
    #[error("is wrapped in quotes")]
    Quoted,
    #[error("is not a URL")]
    Malformed,
}

impl Server {
    pub fn parse(server: &str) -> Result<Self, AddressError> {
        reject_odd_characters(server)?;
        if let ["arn", partition, "eks", _, _, resource] = server.split(':').collect::<Vec<_>>()[..]
            && partition.starts_with("aws")
            && resource.strip_prefix("cluster/").is_some_and(|name| !name.is_empty())
        {
            return Ok(Self::EksArn(server.to_owned()));
        }
        Url::parse(server).map(Self::Url)
    }

    pub fn url(&self) -> Option<&Url> {
        match self {
            Self::Url(url) => Some(url),
            Self::EksArn(_) => None,
        }
    }
}

fn reject_odd_characters(address: &str) -> Result<(), AddressError> {
    match text::locate(address, |c| !c.is_ascii_graphic()) {
        Some(_) if address.contains("<no value>") || address.contains("{{") => {
            Err(AddressError::Unfilled)
        }
        Some(place) => Err(AddressError::Character(place)),
        None if address.is_empty() => Err(AddressError::Missing),
        None if address.starts_with(['"', '\'']) => Err(AddressError::Quoted),
        None => Ok(()),
    }
}

impl Url {
    pub fn parse(address: &str) -> Result<Self, AddressError> {
        reject_odd_characters(address)?;
        let Some((scheme, rest)) = address.split_once("://") else {
            // This is `https://` once Argo CD has trimmed the slashes.
            if ["https:", "http:"].contains(&address) {
                return Err(AddressError::NoHost);
            }
            // `https:/host` has lost a slash, not its scheme.
            let bare =
                !address.contains(":/") && Self::parse(&format!("https://{address}")).is_ok();
            return Err(if bare { AddressError::NoScheme } else { AddressError::Malformed });
        };
        if scheme.is_empty() || !scheme.bytes().all(|b| b.is_ascii_alphanumeric()) {
            return Err(AddressError::Malformed);
        }
        if ["https://", "http://"].iter().any(|again| rest.starts_with(again)) {
            return Err(AddressError::TwoSchemes);
        }
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (host, port) = split_port(authority.rsplit('@').next().unwrap_or(authority))?;
        let (path, _) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let fragment = rest.split_once('#').map_or("", |(_, fragment)| fragment);
        let userinfo = authority.rsplit_once('@').map(|(userinfo, _)| userinfo);
        if ![path, fragment, userinfo.unwrap_or("")].into_iter().all(has_valid_escapes) {
            return Err(AddressError::Escape);
        }
        if userinfo.is_some_and(|text| text.contains(|c| "\"<>[\\]^`{|}".contains(c))) {
            return Err(AddressError::Malformed);
        }
        Ok(Self {
            scheme: scheme.to_ascii_lowercase(),
            has_userinfo: userinfo.is_some(),
            host: normalise_host(host)?,
            port,
            path: path.trim_end_matches('/').to_owned(),
        })
    }

    pub fn effective_port(&self) -> u16 {
        self.port.unwrap_or(match self.scheme.as_str() {
            "http" => 80,
            "socks5" => 1080,
            _ => 443,
        })
    }

    /// What a client sends its requests to. Like client-go, it leaves the query out.
    pub fn exact(&self) -> String {
        self.origin() + &self.path
    }

    fn origin(&self) -> String {
        let Self { scheme, host, .. } = self;
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        if host.contains(':') {
            format!("{scheme}://[{host}]{port}")
        } else {
            format!("{scheme}://{host}{port}")
        }
    }

    /// With a slash in a password, as in `https://user:12/34@host`, the rest of it is the path.
    pub fn shown_path(&self) -> String {
        self.path
            .rsplit_once('@')
            .map_or(self.path.clone(), |(_, end)| format!("/[redacted]@{end}"))
    }

    pub fn ip(&self) -> Option<IpAddr> {
        parse_ip(&self.host)
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.ends_with(".localhost")
            || self.ip().is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }

    /// Link-local, or one of the cloud metadata services that live elsewhere.
    pub fn is_link_local(&self) -> bool {
        self.host == "metadata.google.internal" || self.ip().is_some_and(is_link_local)
    }

    /// Traffic to this host stays in the hub's own network.
    pub fn is_cluster_local(&self) -> bool {
        self.is_loopback()
            || self.host.ends_with(".svc")
            || self.host.ends_with(".cluster.local")
            || self.ip().is_none() && !self.host.contains('.')
    }

    /// A name that only the hub's own API server has.
    pub fn is_in_cluster_host(&self) -> bool {
        self.may_be_hub()
            && (!self.host.starts_with(HUB_IN_A_DOMAIN) || self.host.ends_with(".local"))
    }

    /// The hub's cluster domain can be anything, so a check that keeps people out errs this way.
    pub fn may_be_hub(&self) -> bool {
        matches!(&*self.host, "kubernetes" | "kubernetes.default" | "kubernetes.default.svc")
            || self.host.starts_with(HUB_IN_A_DOMAIN)
    }

    /// Tailscale authenticates by network identity; Open Cluster Management's pull model
    /// registers a placeholder that is never dialled.
    pub fn authenticates_elsewhere(&self) -> bool {
        self.host.ends_with(".ts.net")
            || self.host.ends_with("-control-plane") && !self.host.contains('.')
    }
}

/// For showing, since part of the path may be hidden. [`Url::exact`] is for dialling.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.shown_path())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Url({self})")
    }
}

/// Whether two addresses differ at most in case, a default port or trailing slashes.
///
/// Argo CD itself tells clusters apart by their exact spelling.
pub fn is_same_server(a: &str, b: &str) -> bool {
    let parts = |address: &str| {
        let url = Url::parse(address).ok().filter(|url| !url.has_userinfo)?;
        Some((url.effective_port(), url.scheme, url.host, url.path, query(address).to_owned()))
    };
    a == b || parts(a).is_some_and(|a| Some(a) == parts(b))
}

/// All that follows the path, with its `?` or `#`.
pub fn query(address: &str) -> &str {
    address.find(['?', '#']).map_or("", |start| &address[start..])
}

/// The address without its userinfo, for comparing. Unlike [`redact`] it never drops the host.
pub fn without_userinfo(address: &str) -> String {
    let start = address.find("://").filter(|&at| !address[..at].contains(['/', '?', '#']));
    let (scheme, rest) = address.split_at(start.map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    format!("{scheme}{}", &rest[authority.rfind('@').unwrap_or(0)..])
}

/// An address as it may be shown. Everything up to the last `@` could be a credential, even
/// where an unescaped character in a password keeps the address from parsing.
pub fn redact(address: &str) -> String {
    let Some((before, after)) = address.rsplit_once('@') else { return address.to_owned() };
    match before.split_once("://").filter(|(scheme, _)| !scheme.contains(':')) {
        Some((scheme, _)) => format!("{scheme}://[redacted]@{after}"),
        None => format!("[redacted]@{after}"),
    }
}

pub fn is_link_local(ip: IpAddr) -> bool {
    const ALIBABA_METADATA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
    const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || ip == ALIBABA_METADATA,
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip == AWS_METADATA,
    }
}

fn parse_ip(host: &str) -> Option<IpAddr> {
    let without_zone = host.split("%25").next()?;
    without_zone.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

fn split_port(authority: &str) -> Result<(&str, Option<u16>), AddressError> {
    match authority.rsplit_once(':') {
        Some((_, tail)) if tail.ends_with(']') => Ok((authority, None)),
        Some((host, "")) => Ok((host, None)),
        Some((host, port)) => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(AddressError::Port),
        },
        None => Ok((authority, None)),
    }
}

fn normalise_host(host: &str) -> Result<String, AddressError> {
    if host.is_empty() {
        return Err(AddressError::NoHost);
    }
    let (host, valid) = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(literal) => (literal, literal.contains(':') && parse_ip(literal).is_some()),
        None => {
            let name = host.strip_suffix('.').unwrap_or(host);
            (name, name.parse::<Ipv4Addr>().is_ok() || is_dns_name(name))
        }
    };
    valid.then(|| host.to_ascii_lowercase()).ok_or(AddressError::Host)
}

/// A name ending in a number is refused: some resolvers read `2852039166` or `0xa9.0xfe.43518`
/// as an IP address, which would slip past the checks on addresses.
fn is_dns_name(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name).to_ascii_lowercase();
    let numeric = match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|b| b.is_ascii_hexdigit()),
        None => last.bytes().all(|b| b.is_ascii_digit()),
    };
    let valid = |b: u8| b.is_ascii_alphanumeric() || b == b'-' || b == b'_';
    !numeric && name.split('.').all(|label| !label.is_empty() && label.bytes().all(valid))
}

fn has_valid_escapes(part: &str) -> bool {
    part.split('%').skip(1).all(|after| {
        after.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_what_is_wrong() {
        for (address, problem) in [
            ("", "is missing"),
            ("https://a.example\n", "ends in a newline"),
            (" https://a.example", "starts with a space"),
            ("a.example:6443", "has no scheme"),
            ("https://", "has no host"),
            ("https:", "has no host"),
            ("https://https://a.example", "scheme twice"),
            ("https://<no value>", "not filled in"),
            ("https://a.example:65536", "port"),
            ("https://a.example:6443.evil.test", "port"),
            ("https://2852039166", "neither a DNS name nor an IP"),
            ("https://169.254.0251.0xfe", "neither a DNS name nor an IP"),
            ("https://a.example/%zz", "escape"),
            ("\"https://a.example\"", "quotes"),
            ("https:/a.example:x", "not a URL"),
        ] {
            let error = Server::parse(address).unwrap_err().to_string();
            assert!(error.contains(problem), "{address:?} {error}");
        }
    }

    #[test]
    fn finds_link_local_in_every_spelling() {
        for address in [
            "https://169.254.169.254",
            "https://169.254.169.254./x",
            "https://a.example@169.254.169.254",
            "https://[::ffff:a9fe:a9fe]",
            "https://[fe80::1%25eth0]:6443",
            "https://[fd00:ec2::254]",
            "http://Metadata.Google.Internal.",
        ] {
            assert!(Url::parse(address).unwrap().is_link_local(), "{address}");
        }
        assert!(!Url::parse("https://a.example/@169.254.169.254").unwrap().is_link_local());
    }

    #[test]
    fn one_server_has_many_spellings() {
        for (other, is_same) in [
            ("https://A.example:443/x/", true),
            ("https://a.example/x?team=b", false),
            ("https://a.example:6443/x", false),
            ("https://user@a.example/x", false),
        ] {
            assert_eq!(is_same_server("https://a.example/x", other), is_same, "{other}");
        }
    }

    #[test]
    fn hides_userinfo() {
        assert_eq!(redact("https://u:p/w@rd@a.example/x"), "https://[redacted]@a.example/x");
        assert_eq!(redact("u:p@a.example"), "[redacted]@a.example");
    }
}
