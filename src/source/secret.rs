//! Secrets that hold a kubeconfig, named by a registration or labelled to be discovered.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::kind::Connecting;
use super::{Connection, Naming, Source, SourceContext, capi, join, kubeconfig};
use crate::api::{ObjectSource, SecretSource, SourceSpec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, keys, text};
use crate::config::SECRET;
use crate::config::pattern::any_matches;
use crate::policy::Policy;

const SERVER_ANNOTATION: &str = "clusterwarden.io/server";

/// Why a Secret that is labelled to be registered is not discovered, and the fix.
pub fn why_not_discovered(namespace: &str, labels: &Metadata, policy: &Policy) -> Option<String> {
    let value = labels.get(keys::REGISTER).filter(|it| !it.eq_ignore_ascii_case("false"))?;
    let source = SourceRef { namespace: namespace.into(), ..SourceRef::default() };
    let mut causes = Vec::new();
    if value != "true" {
        let (key, value) = (keys::REGISTER, text::quoted(value));
        causes.push(format!("the label {key} is {value}; set it to \"true\", in lower case"));
    }
    if !KubeconfigSecret.is_selected(&source, labels, policy) {
        causes.push(format!(
            "kubeconfig Secrets are not discovered in namespace {namespace}; list it under \
             sources.secret.namespaces in the policy, or create a ClusterRegistration"
        ));
    }
    (!causes.is_empty()).then(|| causes.join("; and "))
}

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
