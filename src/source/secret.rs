//! Secrets that hold a kubeconfig, named by a registration or labelled to be discovered.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::kind::Connecting;
use super::{Connection, Naming, Source, SourceContext, capi, join, kubeconfig};
use crate::api::{ObjectSource, SecretSource, SourceSpec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, keys};
use crate::config::SECRET;
use crate::config::pattern::any_matches;
use crate::policy::Policy;

const SERVER_ANNOTATION: &str = "clusterwarden.io/server";

pub struct KubeconfigSecret;

impl Source for KubeconfigSecret {
    fn name(&self) -> &str {
        "secret"
    }

    fn serves(&self, source: &SourceRef, _: &Policy) -> bool {
        source.is(SECRET)
    }

    fn discovered_kinds<'a>(&'a self, policy: &'a Policy) -> Vec<(&'a str, &'a str)> {
        Vec::from_iter((!policy.spec.sources.secret.namespaces.is_empty()).then_some(SECRET))
    }

    fn is_selected(&self, source: &SourceRef, _: &Metadata, policy: &Policy) -> bool {
        // A joiner writes the Secrets there.
        source.namespace != join::NAMESPACE
            && any_matches(&policy.spec.sources.secret.namespaces, &source.namespace)
    }

    fn connection<'a>(
        &'a self,
        object: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(async move {
            let secret = context.secrets.require(context.namespace, &object.name_any()).await?;
            let named = context.spec.secret.as_ref();
            let key = named.and_then(|it| it.key.as_deref());
            let found =
                kubeconfig::connection(&secret, key, named.and_then(|it| it.context.as_deref()))?;
            let server_override = object.annotations().get(SERVER_ANNOTATION).cloned();
            Ok(Connection { server_override, ..found })
        })
    }

    fn label_selector(&self) -> Option<String> {
        Some(format!("{}=true", keys::REGISTER))
    }

    fn spec(&self, ObjectSource { name, .. }: ObjectSource) -> SourceSpec {
        let secret = Some(SecretSource { name, key: None, context: None });
        SourceSpec { secret, ..SourceSpec::default() }
    }

    fn naming(&self) -> Naming {
        Naming::AfterRegistration
    }

    fn is_credential_only(&self) -> bool {
        true
    }

    fn usual_secret(&self, secret: &DynamicObject) -> Option<String> {
        Some(secret.name_any())
    }

    fn tool_that_made(&self, secret: &RawSecret, source: &SourceRef) -> Option<&'static str> {
        capi::tool_that_copied(secret, &source.namespace, &source.name)
    }
}
