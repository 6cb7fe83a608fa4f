//! What the reconciler would make of a registration or a source in a file. Pure.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Serialize;

use super::desired::{check_limits, computed, observed_record, settings_for};
use super::template::Template;
use super::{propagation, render, route};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::config::{Config, UNSEEN};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, address, keys, text};
use crate::config::CustomSource;
use crate::controllers::discovery;
use crate::policy::{Access, ComputedMetadata, Policy, SecretRef, SourceDefinition};
use crate::source::{Connection, Source, SourceObject, registry};

/// A Secret for each instance, with [`UNSEEN`] for all that the source decides or may decide.
pub fn secrets(
    registration: &ClusterRegistration,
    policy: &Policy,
) -> Result<Vec<RawSecret>, Problem> {
    let spec = &registration.spec;
    let reference = registration.source();
    let reference =
        reference.ok_or_else(|| Reason::SpecInvalid.because("spec.source names no source"))?;
    let source =
        SourceObject::blank(registry::of_spec(&spec.source, &reference, policy)?, reference);
    let settings = settings_for(registration, &source, policy);
    let computed = ComputedMetadata::unseen(&source.expressions(&settings));
    let mut template = Template::new(registration, &source, computed, &settings, policy)?;

    let server = spec.server.clone().filter(|server| !server.is_empty());
    let known_server = server.clone().filter(|server| !server.contains(UNSEEN));
    // Any source that has a token will do to find out what is wrong with the spec itself.
    let mut connection = Connection {
        server: "https://source.invalid".to_owned().into(),
        config: Config { token: UNSEEN.to_owned().into(), ..Config::default() },
        ..Connection::default()
    };
    connection.config.tls.ca = Vec::from(UNSEEN).into();
    let spec_as_known = crate::api::Spec { server: known_server.clone(), ..spec.clone() };
    let choices = route::Choices {
        spec: &spec_as_known,
        settings: &settings,
        holder: String::new(),
        has_stored_grant: false,
    };
    match route::choose(connection, &choices) {
        Ok(route) if known_server.is_some() => {
            check_limits(&route, &source.reference.namespace, &settings, policy)?;
        }
        Err(problem) if problem.reason == Reason::SpecInvalid => return Err(problem),
        _ => {}
    }

    // A joiner's metadata never counts. Any other source's may, and may select an override.
    if spec.source.join.is_none() {
        let has_own_labels = source.kind.own_metadata(&source.object, policy).is_some();
        // The extra key stands for those that only a loop over the whole map would meet.
        let unseen = |keys: BTreeSet<String>| -> Metadata {
            keys.into_iter().chain([UNSEEN.into()]).map(|key| (key, UNSEEN.into())).collect()
        };
        let mut labels = unseen(policy.keys_read("labels"));
        let mut annotations = unseen(policy.keys_read("annotations"));
        if !has_own_labels && policy.spec.overrides.is_empty() {
            labels = propagation::labels(&labels, settings.labels, &mut Vec::new());
            annotations = propagation::annotations(&annotations, &labels, settings.annotations);
        }
        template.labels = labels.into_iter().chain(template.labels).collect();
        template.annotations = annotations.into_iter().chain(template.annotations).collect();
        if source.kind.is_credential_only() {
            template.project.get_or_insert(UNSEEN.into());
        }
    }
    let record = observed_record(registration, &source, &settings);
    let server = server.as_deref().unwrap_or(UNSEEN);
    let render = |instance: &String| {
        let mut secret = render::with_unseen_config(instance, &template, server, &record);
        // The keys that it lists are unseen, and would hide the source that it names from the rules.
        secret.set_record(&record);
        secret
    };
    Ok(template.instances.iter().map(render).collect())
}

/// What a source object would lead to. Scripts depend on its keys in JSON, so none may change.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourcePreview {
    /// The kind of source: `capi`, or a definition's name.
    pub source: String,
    /// The rest are empty if this is: the object would not be registered, and `notes` say why.
    pub registration: Option<String>,
    pub name: Option<String>,
    /// The cluster Secrets, as `namespace/name`.
    pub secrets: Vec<String>,
    pub project: Option<String>,
    pub shard: Option<String>,
    pub namespaces: Option<String>,
    pub labels: Metadata,
    pub annotations: Metadata,
    /// The Secrets that it would read. Each is `namespace/name`, with any key after a colon.
    pub reads: Vec<String>,
    pub server: Option<String>,
    pub notes: Vec<String>,
}

/// Whether the policy has expressions that a preview of such an object would try.
pub fn has_expressions_for(group: &str, kind: &str, policy: &Policy) -> bool {
    let reference = SourceRef { group: group.into(), kind: kind.into(), ..SourceRef::default() };
    let computes = policy.metadata_expressions().any(|it| !it.is_empty());
    registry::all(policy)
        .any(|it| it.serves(&reference, policy) && (computes || it.definition().is_some()))
}

/// The definition whose kind is a near miss for this one, in the same group.
pub fn near_miss<'a>(group: &str, kind: &str, policy: &'a Policy) -> Option<&'a CustomSource> {
    let mut definitions = policy.source_definitions().iter().map(|it| &it.spec);
    definitions.find(|it| {
        !group.is_empty()
            && it.group == group
            && it.kind != kind
            && text::closest(kind, [&*it.kind]).is_some()
    })
}

/// `None` if it is no source, as most Secrets are not.
pub fn source(object: DynamicObject, policy: &Policy) -> Option<SourcePreview> {
    let types = object.types.clone()?;
    let reference = SourceRef {
        group: types.api_version.split_once('/').map_or("", |(group, _)| group).into(),
        kind: types.kind.into(),
        name: object.name_any().into(),
        namespace: Default::default(),
    };
    // Most objects of the core group have other uses.
    let is_selected_in_core = |kind: &&dyn Source| match kind.definition() {
        _ if !reference.group.is_empty() => true,
        Some(definition) => definition.spec.selector.matches(object.labels()),
        None => object.labels().contains_key(keys::REGISTER),
    };
    let kind = registry::all(policy)
        .filter(|it| it.serves(&reference, policy))
        .find(is_selected_in_core)?;
    let mut preview = SourcePreview { source: kind.name().into(), ..SourcePreview::default() };
    // A file does not say whether a kind is cluster-scoped, but a definition with `namespace` does.
    let is_cluster_scoped = kind.definition().is_some_and(|it| it.spec.namespace.is_some());
    let namespace = match kind.namespace(&object) {
        Ok(namespace) => namespace,
        Err(why) if is_cluster_scoped => {
            preview.notes.push(format!("it would not be discovered: {why}"));
            return Some(preview);
        }
        Err(_) => {
            preview.notes.push("it names no namespace, so default is assumed".into());
            "default".into()
        }
    };
    let reference = SourceRef { namespace: namespace.into(), ..reference };
    let source = SourceObject { kind, reference, object: object.into() };
    if let Err(problem) = preview.fill(&source, &types.api_version, policy) {
        preview.notes.push(format!("it would be {}: {}", problem.reason.as_str(), problem.message));
    }
    Some(preview)
}

impl SourcePreview {
    fn fill(
        &mut self,
        source: &SourceObject,
        api_version: &str,
        policy: &Policy,
    ) -> Result<(), Problem> {
        let SourceObject { kind, reference, object } = source;
        if source.flags().ignored
            || !kind.is_wanted(object)
            || !kind.is_selected(reference, object.labels(), policy)
        {
            self.notes.push(
                "the policy does not have it discovered, so it needs a ClusterRegistration".into(),
            );
        }
        if let Some(definition) = kind.definition() {
            self.add_access(definition, source);
        }
        self.reads.extend(
            kind.usual_secret(object).map(|name| format!("{}/{name}", reference.namespace)),
        );
        let [name, _] = discovery::names(*kind, reference);
        let registration = discovery::registration(&name, *kind, reference, api_version, "");
        let settings = settings_for(&registration, source, policy);
        let computed = computed(&registration, source, &settings, None, None)?;
        let template = Template::new(&registration, source, computed, &settings, policy)?;
        let secret = |instance| format!("{instance}/{}", template.names.secret);
        self.registration = Some(template.registration.to_string());
        self.secrets = template.instances.iter().map(secret).collect();
        self.name = Some(template.names.cluster);
        self.project = template.project;
        (self.shard, self.namespaces) = (template.shard, template.namespaces);
        self.labels = template.labels;
        self.annotations = template.annotations;
        self.notes.extend(template.notes);
        Ok(())
    }

    fn add_access(&mut self, definition: &SourceDefinition, source: &SourceObject) {
        let view = source.view(None);
        self.notes.extend(
            definition.check_ready(&view).err().map(|why| format!("it is not ready: {why}")),
        );
        let (server, secrets) = match definition.access(&view) {
            Err(why) => return self.notes.push(why),
            Ok(Access::Kubeconfig { from, server }) => (server, vec![from]),
            Ok(Access::Direct(it)) => {
                (Some(it.server), it.ca_from.into_iter().chain(it.token).collect())
            }
        };
        let shown = |SecretRef { name, key }| {
            let key = key.map(|key| format!(":{key}")).unwrap_or_default();
            format!("{}/{name}{key}", source.reference.namespace)
        };
        let invalid = secrets.iter().filter(|it| !text::is_dns_subdomain(&it.name));
        self.notes
            .extend(invalid.map(|it| format!("{} cannot name a Secret", text::quoted(&it.name))));
        self.server = server.map(|server| address::redact(&server));
        self.reads = secrets.into_iter().map(shown).collect();
    }
}
