//! Kinds that the policy defines, in `sources.custom` or by naming a preset.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::kind::{Connecting, view};
use super::{Connection, Source, SourceContext, Twins, capi, join, kubeconfig};
use crate::api::{Problem, Reason};
use crate::cluster::config::{Config, Tls};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, pem, text};
use crate::config::pattern::allows;
use crate::policy::{Access, DirectAccess, Policy, SecretRef, SourceDefinition};

impl Source for SourceDefinition {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn serves(&self, source: &SourceRef, _: &Policy) -> bool {
        self.defines(source)
    }

    fn discovered_kinds<'a>(&'a self, _: &'a Policy) -> Vec<(&'a str, &'a str)> {
        vec![(&self.spec.group, &self.spec.kind)]
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, _: &Policy) -> bool {
        // A joiner writes the Secrets there.
        source.namespace != join::NAMESPACE
            && allows(self.spec.namespaces.as_deref(), &source.namespace)
            && self.spec.selector.matches(labels)
    }

    fn connection<'a>(
        &'a self,
        object: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        let access = access(self, object, context);
        Box::pin(async move {
            let connection = match access? {
                Access::Kubeconfig { from, server } => {
                    let secret = context.secrets.require(context.namespace, &from.name).await?;
                    let found = kubeconfig::connection(&secret, from.key.as_deref(), None)?;
                    Connection { server_override: server, ..found }
                }
                Access::Direct(access) => direct(access, object, context).await?,
            };
            Ok(Connection { is_issued_for_argo: self.spec.copy_credential, ..connection })
        })
    }

    fn relevant_status(&self, object: &DynamicObject) -> Value {
        let view = view(object);
        json!([self.check_ready(&view).is_ok(), format!("{:?}", self.access(&view))])
    }

    fn preferred_versions(&self) -> Vec<&str> {
        Vec::from_iter(self.spec.version.as_deref())
    }

    /// Other kinds are watched whole, since a registration can name an object that is not selected.
    fn label_selector(&self) -> Option<String> {
        self.spec.group.is_empty().then(|| self.spec.selector.to_string())
    }

    fn namespace_for(&self, object: &DynamicObject) -> Result<String, String> {
        self.namespace(&view(object))
    }

    fn is_wanted(&self, object: &DynamicObject) -> bool {
        self.spec.discover.is_none() || self.discovers(&view(object))
    }

    fn is_paused(&self, object: &DynamicObject) -> bool {
        self.spec.paused.is_some() && self.is_paused(&view(object))
    }

    /// Many of these kinds also appear through Cluster API.
    fn twins(&self) -> Twins {
        Twins::AnyKind
    }

    fn tool_that_made(&self, secret: &RawSecret, source: &SourceRef) -> Option<&'static str> {
        capi::tool_that_copied(secret, &source.namespace, &source.name)
    }

    fn definition(&self) -> Option<&SourceDefinition> {
        Some(self)
    }
}

fn access(
    definition: &SourceDefinition,
    object: &DynamicObject,
    context: &SourceContext,
) -> Result<Access, Problem> {
    let view = view(object);
    // Without this check, a registration in any namespace could name a cluster-scoped object.
    if object.namespace().is_none() {
        definition.namespace(&view).map_err(|why| Reason::SourceRefused.because(why))?;
    }
    let ready = if context.is_registered { Ok(()) } else { definition.check_ready(&view) };
    ready.and_then(|()| definition.access(&view)).map_err(|why| Reason::SourceNotReady.because(why))
}

async fn direct(
    access: DirectAccess,
    object: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    let cloud = match access.cloud.as_deref() {
        None => None,
        Some("aws") => Some(Cloud::Aws(access.cluster_name.unwrap_or_else(|| object.name_any()))),
        Some("azure") => Some(Cloud::Azure),
        Some("gcp") => Some(Cloud::Gcp),
        Some(other) => {
            let other = text::quoted(other);
            let message =
                format!("the definition's cloud gives {other}, and not aws, azure or gcp");
            return Err(Reason::SourceInvalid.because(message));
        }
    };
    let ca = match &access.ca_from {
        Some(from) => read(from, "ca.crt", context).await?,
        None => access.ca.unwrap_or_default(),
    };
    let token = match &access.token {
        Some(from) => read(from, "token", context).await?,
        None => String::new(),
    };
    let config = Config {
        token: token.trim().to_owned().into(),
        proxy_url: access.proxy_url.unwrap_or_default().into(),
        tls: Tls { ca: certificates(&ca)?.into(), ..Tls::default() },
        ..Config::default()
    };
    Ok(Connection { server: access.server.into(), config, cloud, ..Connection::default() })
}

async fn read(
    from: &SecretRef,
    usual_key: &str,
    context: &SourceContext<'_>,
) -> Result<String, Problem> {
    let secret = context.secrets.require(context.namespace, &from.name).await?;
    let key = from.key.as_deref().unwrap_or(usual_key);
    let value = secret.data.get(key).filter(|value| !value.is_empty()).ok_or_else(|| {
        let message = format!("Secret {} has nothing under {}", secret.id(), text::quoted(key));
        Reason::SourceNotReady.because(message)
    })?;
    Ok(String::from_utf8_lossy(value.expose()).into_owned())
}

/// Only certificates pass, or a private key or another of a Secret's values could be copied out.
fn certificates(ca: &str) -> Result<Vec<u8>, Problem> {
    let bytes = if pem::mentions_pem(ca.as_bytes()) {
        Some(ca.into())
    } else {
        pem::decode_base64(ca.trim())
    };
    let found = pem::certificates(&bytes.unwrap_or_default());
    if found.is_empty() && !ca.is_empty() {
        return Err(Reason::SourceInvalid
            .because("the source's CA is neither a PEM certificate nor one in base64"));
    }
    Ok(pem::bundle_of(&found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_become_the_ca() {
        let authority = lab::Authority::new();
        let (ca, key) = (authority.pem(), authority.server(&["a"]).key);
        for given in [ca.clone(), pem::encode_base64(&ca), format!("{key}{ca}token")] {
            assert_eq!(certificates(&given).unwrap(), ca.as_bytes());
        }
        for given in [&key, "token"] {
            assert_eq!(certificates(given).unwrap_err().reason, Reason::SourceInvalid);
        }
    }
}
