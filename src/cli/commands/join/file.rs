//! The file that `invite` prints and `join` reads. Pure.
//!
//! It passes between people with different releases: add optional fields, and never rename one.

use anyhow::{anyhow, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::cluster::address::Url;
use crate::cluster::config::{Config, Tls};
use crate::cluster::{Redacted, pem, text};
use crate::source::join::{self, Invitation};

const API_VERSION: &str = "clusterwarden.io/v1alpha1";
const KIND: &str = "Join";

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoinFile {
    pub name: String,
    pub uid: String,
    /// The inbox on the hub's API server.
    pub url: String,
    pub expires: Timestamp,
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// PEM in base64, as in a kubeconfig.
    pub ca_data: String,
    pub token: Redacted<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    api_version: String,
    kind: String,
}

impl JoinFile {
    /// No error repeats the parser's own, which would quote the token.
    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let text = text::decode(bytes).map_err(|_| anyhow!("it is not text"))?;
        let header = serde_saphyr::from_str::<Header>(&text).ok();
        let header = header.filter(|header| header.kind == KIND);
        let header = header.ok_or_else(|| anyhow!("it is not YAML of kind {KIND}"))?;
        ensure!(header.api_version == API_VERSION, "its apiVersion is not {API_VERSION}");
        let file: Self = serde_saphyr::from_str(&text)
            .map_err(|_| anyhow!("a field is missing or damaged, as when a copy is cut short"))?;
        ensure!(text::is_dns_subdomain(&file.name), "its name is damaged");
        ensure!(file.namespaces.iter().all(|n| text::is_dns_label(n)), "a namespace is damaged");
        let token = file.token.expose();
        let is_sendable = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_sendable, "its token is damaged");
        file.hub()?;
        Ok(file)
    }

    pub fn render(&self) -> String {
        // JSON values are YAML, and stay on one line however long they are.
        let fields = [
            ("name", json!(self.name)),
            ("uid", json!(self.uid)),
            ("url", json!(self.url)),
            ("expires", json!(self.expires)),
            ("namespaces", json!(self.namespaces)),
            ("caData", json!(self.ca_data)),
            ("token", json!(self.token.expose())),
        ];
        let fields = fields.map(|(key, value)| format!("{key}: {value}\n")).concat();
        format!(
            "# Keep this secret. In the joining cluster, run: clusterwarden join FILE\n\
             apiVersion: {API_VERSION}\nkind: {KIND}\n{fields}"
        )
    }

    pub fn invitation(&self) -> Invitation<'_> {
        Invitation { name: &self.name, uid: &self.uid }
    }

    /// How to reach the hub, trusting the file's CA and no other.
    pub fn hub(&self) -> anyhow::Result<(Url, Config)> {
        let address = self.url.strip_suffix(&self.invitation().inbox_path());
        let url = address.and_then(|address| join::hub_url(address).ok());
        let url = url.ok_or_else(|| anyhow!("its url is not the https address of an inbox"))?;
        let ca = pem::decode_base64(&self.ca_data).filter(|ca| !pem::certificates(ca).is_empty());
        let ca = ca.ok_or_else(|| anyhow!("its caData holds no certificate"))?;
        let tls = Tls { ca: ca.into(), ..Tls::default() };
        Ok((url, Config { token: self.token.clone(), tls, ..Config::default() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> JoinFile {
        JoinFile {
            name: "edge".into(),
            uid: "1".into(),
            url: "https://hub.example/api/v1/namespaces/clusterwarden-join/secrets/join-edge"
                .into(),
            expires: Timestamp::UNIX_EPOCH,
            namespaces: vec!["no".into()],
            ca_data: pem::encode_base64(pem::bundle_of(&[vec![7; 100]])),
            token: "CANARY".to_owned().into(),
        }
    }

    #[test]
    fn it_is_read_however_it_was_saved() {
        let text = file().render();
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), windows.into_bytes(), utf16] {
            assert_eq!(JoinFile::parse(&bytes).unwrap(), file());
        }
    }

    #[test]
    fn damage_is_named_and_the_token_is_not() {
        for (from, to, cause) in [
            ("kind: Join", "kind: Config", "kind Join"),
            ("v1alpha1", "v9", "apiVersion"),
            ("token:", "other:", "missing"),
            ("CANARY\"", "CANARY", "not YAML"),
            ("CANARY", "CANARY 2", "token is damaged"),
            ("https:", "http:", "https address"),
            ("join-edge", "other", "https address"),
            ("caData: \"", "caData: \"\"\nrest: \"", "no certificate"),
        ] {
            let error = JoinFile::parse(file().render().replace(from, to).as_bytes()).unwrap_err();
            let message = format!("{error:#}");
            assert!(message.contains(cause) && !message.contains("CANARY"), "{message}");
        }
    }
}
