//! Reads the Secrets that a source points at. They are read live and never kept.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::api::{Problem, Reason};
use crate::cluster::{RawSecret, text};
use crate::k8s::Key;

pub struct Secrets<'a> {
    pub client: &'a Client,
    /// Told before each read, so that no later change to that Secret is missed.
    pub on_read: &'a (dyn Fn(Key) + Sync),
}

impl Secrets<'_> {
    pub async fn get(&self, namespace: &str, name: &str) -> Result<Option<RawSecret>, Problem> {
        // Names come from other people's objects, and end up in a URL.
        if !text::is_dns_label(namespace) || !text::is_dns_subdomain(name) {
            let id = text::quoted(&format!("{namespace}/{name}"));
            return Err(Reason::SourceInvalid.because(format!("{id} cannot name a Secret")));
        }
        (self.on_read)(Key::new(namespace, name));
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        Ok(api.get_opt(name).await?.map(RawSecret::from))
    }

    pub async fn require(&self, namespace: &str, name: &str) -> Result<RawSecret, Problem> {
        let missing =
            || Reason::SourceNotReady.because(format!("waiting for Secret {namespace}/{name}"));
        self.get(namespace, name).await?.ok_or_else(missing)
    }
}
