//! ClusterProfiles, v1alpha1 and v1alpha2.
//!
//! A profile holds an address but no credential. Each access provider names a way to get one.
//! Health is not looked at: a cluster that is down for a while must keep its Applications.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::cloud::Cloud;
use super::kind::Connecting;
use super::providers::EXEC_EXTENSION;
use super::{Connection, Naming, Source, SourceContext, Twins, kubeconfig};
use crate::api::{Named, ObjectSource, Problem, Reason, SourceSpec};
use crate::cluster::config::{Config, Tls};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, pem, text};
use crate::config::pattern::{allows, any_matches};
use crate::config::{CLUSTER_PROFILE, ClusterProfile as Settings};
use crate::policy::Policy;

pub const GROUP: &str = CLUSTER_PROFILE.0;

const MEMBER_ID: &str = "multicluster.x-k8s.io/inventory-member-id";
const SYNCER_MARK: &str = "multicluster.x-k8s.io/managed-by-cp-syncer";
const SYNCER_ORIGIN: &str = "clusterprofile.x-k8s.io/origin";
const PROFILE_NAME: &str = "argocd.argoproj.io/cluster-profile-name";
const PROFILE_NAMESPACE: &str = "argocd.argoproj.io/cluster-profile-namespace";
const GKE_ENDPOINT: &str = "gateway.gke.io/endpoint";
const PROPERTY_PREFIX: &str = "property.clusterwarden.io/";

const TOKEN_READER: &str = "secretreader";
const KUBECONFIG_READER: &str = "kubeconfig-secretreader";
const OCM: &str = "open-cluster-management";
/// The providers that need no provider file, in order of preference.
const BUILT_IN: &[&str] = &[
    "argo-cd-builtin-aws",
    "argo-cd-builtin-azure",
    "argo-cd-builtin-gcp",
    "google",
    TOKEN_READER,
    KUBECONFIG_READER,
    OCM,
];

pub struct Profile;

impl Source for Profile {
    fn name(&self) -> &str {
        "clusterprofile"
    }

    fn serves(&self, source: &SourceRef, _: &Policy) -> bool {
        source.is(CLUSTER_PROFILE)
    }

    fn discovered_kinds<'a>(&'a self, _: &'a Policy) -> Vec<(&'a str, &'a str)> {
        vec![CLUSTER_PROFILE]
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        let settings = &policy.spec.sources.cluster_profile;
        allows(settings.namespaces.as_deref(), &source.namespace)
            && settings.selector.matches(labels)
    }

    fn connection<'a>(
        &'a self,
        profile: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(connection(profile, context))
    }

    fn relevant_status(&self, profile: &DynamicObject) -> Value {
        let status = &profile.data["status"];
        let properties = Vec::from_iter(properties(profile));
        json!([
            status["accessProviders"],
            status["credentialProviders"],
            status["version"],
            properties
        ])
    }

    /// Only the older version shows `credentialProviders`.
    fn preferred_versions(&self) -> Vec<&str> {
        vec!["v1alpha1", "v1alpha2"]
    }

    fn spec(&self, ObjectSource { name, .. }: ObjectSource) -> SourceSpec {
        SourceSpec { cluster_profile: Some(Named { name }), ..SourceSpec::default() }
    }

    fn member<'a>(&self, profile: &'a DynamicObject) -> Option<&'a str> {
        profile.labels().get(MEMBER_ID).map(String::as_str)
    }

    fn own_metadata(
        &self,
        profile: &DynamicObject,
        policy: &Policy,
    ) -> Option<(Metadata, Metadata)> {
        Some(metadata(profile, &policy.spec.sources.cluster_profile))
    }

    fn naming(&self) -> Naming {
        Naming::WithNamespace
    }

    fn twins(&self) -> Twins {
        Twins::SameKind
    }

    fn tool_that_made(&self, secret: &RawSecret, source: &SourceRef) -> Option<&'static str> {
        let label = |key: &str| secret.labels.get(key).map(String::as_str);
        let origin = format!("{}/{}", source.namespace, source.name);
        if secret.is_marked(SYNCER_MARK) && secret.annotation(SYNCER_ORIGIN) == Some(&origin) {
            return Some("Google's ClusterProfile syncer");
        }
        // The label holds a shortened name when the real one is too long for it.
        let name = secret.annotation(PROFILE_NAME).or(label(PROFILE_NAME));
        (label(PROFILE_NAMESPACE).unwrap_or(&secret.namespace) == source.namespace
            && name == Some(&source.name))
        .then_some("the argoproj-labs ClusterProfile controller")
    }
}

/// One access provider of a profile.
struct Offer<'a> {
    name: &'a str,
    cluster: &'a Value,
}

async fn connection(
    profile: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    let status = &profile.data["status"];
    // On a clash of names the first list wins.
    let entries = ["accessProviders", "credentialProviders"]
        .into_iter()
        .filter_map(|list| status[list].as_array());
    let offers = entries.flatten().filter_map(|entry| {
        Some(Offer { name: entry["name"].as_str()?, cluster: &entry["cluster"] })
    });
    let offers: Vec<_> = offers.filter(|offer| !offer.text("server").is_empty()).collect();

    let configured = &context.providers.providers;
    let mut preference =
        configured.iter().map(|provider| &*provider.name).chain(BUILT_IN.iter().copied());
    let Some(offer) = preference.find_map(|name| offers.iter().find(|offer| offer.name == name))
    else {
        return without_provider(profile, &offers);
    };
    let mut connection = offer.connection()?;
    let name = profile.name_any();
    let cluster_name = offer.extension(EXEC_EXTENSION)["clusterName"].as_str().unwrap_or(&name);
    let settings = &context.policy.spec.sources.cluster_profile;
    match (offer.name, configured.iter().find(|provider| provider.name == offer.name)) {
        // As plugins these two would need Argo CD 3.5 and a program in its image.
        (TOKEN_READER, _) => read_token(&mut connection, cluster_name, context).await?,
        (KUBECONFIG_READER, _) => {
            read_kubeconfig(&mut connection, offer.extension(EXEC_EXTENSION), context).await?
        }
        (_, Some(provider)) => {
            connection.provider =
                Some(provider.plugin(&name, offer.text("server"), |key| offer.extension(key)));
        }
        (OCM, None) => {
            let account = settings.managed_service_account.as_deref().unwrap_or("argocd");
            read_token(&mut connection, &format!("{cluster_name}-{account}"), context).await?;
        }
        ("argo-cd-builtin-aws", None) => {
            connection.cloud = Some(Cloud::Aws(cluster_name.to_owned()))
        }
        ("argo-cd-builtin-azure", None) => connection.cloud = Some(Cloud::Azure),
        (_, None) => connection.cloud = Some(Cloud::Gcp),
    }
    Ok(connection)
}

fn without_provider(profile: &DynamicObject, offers: &[Offer]) -> Result<Connection, Problem> {
    if let Some(endpoint) = profile.annotations().get(GKE_ENDPOINT).filter(|url| !url.is_empty()) {
        let server = endpoint.trim().to_owned().into();
        return Ok(Connection { server, cloud: Some(Cloud::Gcp), ..Connection::default() });
    }
    if offers.is_empty() {
        return Err(Reason::SourceNotReady
            .because("waiting for an access provider with a server in the profile's status"));
    }
    let names: Vec<_> = offers.iter().take(8).map(|offer| text::quoted(offer.name)).collect();
    Err(Reason::NoCredential.because(format!(
        "no access provider of the profile ({}) is built in; add one to the file given by --clusterprofile-provider-file",
        names.join(", ")
    )))
}

impl<'a> Offer<'a> {
    fn text(&self, key: &str) -> &'a str {
        self.cluster[key].as_str().unwrap_or_default().trim()
    }

    fn extension(&self, name: &str) -> &'a Value {
        let mut extensions = self.cluster["extensions"].as_array().into_iter().flatten();
        extensions
            .find(|entry| entry["name"] == name)
            .map_or(&Value::Null, |entry| &entry["extension"])
    }

    fn connection(&self) -> Result<Connection, Problem> {
        if !self.text("certificate-authority").is_empty() {
            let message = "the profile's certificate-authority names a file, and none is read; use certificate-authority-data";
            return Err(Reason::SourceRefused.because(message));
        }
        let ca = pem::decode_base64(self.text("certificate-authority-data"));
        let ca = ca.ok_or_else(|| {
            Reason::SourceInvalid.because("the profile's certificate-authority-data is not base64")
        })?;
        let config = Config {
            proxy_url: self.text("proxy-url").to_owned().into(),
            disable_compression: self.cluster["disable-compression"] == true,
            tls: Tls {
                insecure: self.cluster["insecure-skip-tls-verify"] == true,
                server_name: self.text("tls-server-name").to_owned(),
                ca: ca.into(),
                ..Tls::default()
            },
            ..Config::default()
        };
        let server = self.text("server").to_owned().into();
        Ok(Connection { server, config, is_issued_for_argo: true, ..Connection::default() })
    }
}

async fn read_token(
    connection: &mut Connection,
    name: &str,
    context: &SourceContext<'_>,
) -> Result<(), Problem> {
    let shared = &context.policy.spec.sources.cluster_profile.secret_namespaces;
    let namespaces: Vec<&str> =
        [context.namespace].into_iter().chain(shared.iter().map(String::as_str)).collect();
    for namespace in &namespaces {
        let secret = context.secrets.get(namespace, name).await?;
        if let Some(token) =
            secret.map(|secret| secret.text("token").trim().to_owned()).filter(|t| !t.is_empty())
        {
            connection.config.token = token.into();
            connection.uses_shared_credential = *namespace != context.namespace;
            return Ok(());
        }
    }
    Err(Reason::SourceNotReady.because(format!(
        "waiting for a token in Secret {name} in {}; sources.clusterProfile.secretNamespaces in the policy adds namespaces",
        namespaces.join(" or ")
    )))
}

/// Takes only the credential: the address and CA stay the profile's.
async fn read_kubeconfig(
    connection: &mut Connection,
    reference: &Value,
    context: &SourceContext<'_>,
) -> Result<(), Problem> {
    let text = |key: &str| reference[key].as_str().filter(|text| !text.is_empty());
    let name = text("name").ok_or_else(|| {
        Reason::SourceInvalid.because("the profile's exec extension names no Secret")
    })?;
    let namespace = text("namespace").unwrap_or(context.namespace);
    let shared = &context.policy.spec.sources.cluster_profile.secret_namespaces;
    if namespace != context.namespace && !shared.iter().any(|listed| listed == namespace) {
        return Err(Reason::SourceRefused.because(format!(
            "the profile names a Secret in namespace {}, which sources.clusterProfile.secretNamespaces in the policy does not list",
            text::quoted(namespace)
        )));
    }
    let secret = context.secrets.require(namespace, name).await?;
    let Config { token, tls, .. } =
        kubeconfig::connection(&secret, text("key"), text("context"))?.config;
    (connection.config.token, connection.config.tls.cert, connection.config.tls.key) =
        (token, tls.cert, tls.key);
    connection.uses_shared_credential = namespace != context.namespace;
    Ok(())
}

fn properties(profile: &DynamicObject) -> impl Iterator<Item = (&str, &str)> {
    let properties = profile.data["status"]["properties"].as_array().into_iter().flatten();
    properties.filter_map(|property| property["name"].as_str().zip(property["value"].as_str()))
}

/// The labels and annotations that a profile's Secret gets. A property that cannot be a label is
/// left out.
fn metadata(profile: &DynamicObject, settings: &Settings) -> (Metadata, Metadata) {
    let wanted = properties(profile).filter(|(name, _)| any_matches(&settings.properties, name));
    let key = |name: &str| format!("{PROPERTY_PREFIX}{}", name.replace('/', "_"));
    let mut labels: Metadata = wanted.map(|(name, value)| (key(name), value.to_owned())).collect();
    if let Some(version) =
        profile.data["status"]["version"]["kubernetes"].as_str().filter(|_| settings.version_label)
    {
        labels.insert(key("kubernetes-version"), version.replace('+', "_"));
    }
    labels.retain(|key, value| text::is_metadata_key(key) && text::is_label_value(value));
    let origin = format!("{}/{}", profile.namespace().unwrap_or_default(), profile.name_any());
    (labels, [(SYNCER_MARK.into(), "true".into()), (SYNCER_ORIGIN.into(), origin)].into())
}
