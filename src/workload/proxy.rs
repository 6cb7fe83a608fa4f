//! `HTTPS_PROXY` and `NO_PROXY`, read as Go, and so Argo CD, reads them.

use hyper_util::client::proxy::matcher::Matcher;

use crate::cluster::Redacted;
use crate::cluster::address::Url;

pub struct ProxyEnvironment {
    proxy: Redacted<String>,
    exceptions: String,
}

impl ProxyEnvironment {
    pub fn read() -> Self {
        let variable = |name: &str| {
            let values = [name.to_owned(), name.to_lowercase()].map(std::env::var);
            values.into_iter().flatten().find(|value| !value.is_empty()).unwrap_or_default()
        };
        Self { proxy: variable("HTTPS_PROXY").into(), exceptions: variable("NO_PROXY") }
    }

    pub fn proxy_for(&self, server: &Url) -> Option<Redacted<String>> {
        let is_local = server.host == "localhost" || server.ip().is_some_and(|ip| ip.is_loopback());
        let exceptions = self.exceptions.split(',').map(str::trim);
        if self.proxy.is_empty() || is_local || exceptions.clone().any(|entry| entry == "*") {
            return None;
        }
        // The matcher knows neither ports nor `*.example.com`.
        let hosts = exceptions.filter_map(|entry| host_on_port(entry, server.effective_port()));
        let hosts: Vec<_> = hosts.map(|host| host.trim_start_matches('*')).collect();
        let matcher = Matcher::builder().https("proxy").no(hosts.join(",")).build();
        matcher.intercept(&server.exact().parse().ok()?)?;
        let scheme = if self.proxy.expose().contains("://") { "" } else { "http://" };
        Some(format!("{scheme}{}", self.proxy.expose()).into())
    }
}

/// An entry without its port, or `None` if it is for another port.
fn host_on_port(entry: &str, port: u16) -> Option<&str> {
    match entry.rsplit_once(':') {
        Some((host, own)) if !host.contains(':') || host.ends_with(']') => {
            (own.parse() == Ok(port)).then(|| host.trim_matches(['[', ']']))
        }
        _ => Some(entry),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_what_it_does_in_go() {
        for (server, exceptions, is_proxied) in [
            ("https://api.example.com", "", true),
            ("https://api.example.com", "other.com, example.com", false),
            ("https://api.example.com", "*.example.com", false),
            ("https://api.notexample.com", "example.com", true),
            ("https://api.example.com:6443", "example.com:6443", false),
            ("https://api.example.com:6443", "example.com:443", true),
            ("https://10.1.2.3:6443", "10.0.0.0/8", false),
            ("https://11.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3", "*", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", false),
            ("https://[fd00::1]:6443", "fd00::/8", false),
            ("https://127.0.0.2", "", false),
            ("https://localhost", "", false),
        ] {
            let proxy = "proxy.example:3128".to_owned().into();
            let environment = ProxyEnvironment { proxy, exceptions: exceptions.into() };
            let expected = is_proxied.then(|| "http://proxy.example:3128".to_owned().into());
            assert_eq!(
                environment.proxy_for(&Url::parse(server).unwrap()),
                expected,
                "{server} {exceptions}"
            );
        }
    }
}
