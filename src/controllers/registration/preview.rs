//! What a registration would generate, as far as that is known without its source. Pure.

use std::collections::BTreeSet;

use kube::api::{DynamicObject, ObjectMeta};

use super::desired::{check_limits, observed_record};
use super::render::{self, Credential};
use super::template::Template;
use super::{propagation, route};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::config::{Config, UNSEEN};
use crate::cluster::{Metadata, RawSecret, field};
use crate::policy::Policy;
use crate::source::{Connection, Kind};

/// A Secret for each instance, with [`UNSEEN`] for all that the source decides or may decide.
pub fn secrets(
    registration: &ClusterRegistration,
    policy: &Policy,
) -> Result<Vec<RawSecret>, Problem> {
    let spec = &registration.spec;
    let source = registration.source();
    let source =
        source.ok_or_else(|| Reason::SpecInvalid.because("spec.source names no source"))?;
    let object =
        DynamicObject { types: None, metadata: ObjectMeta::default(), data: Default::default() };
    let settings = policy.registration(&source.namespace, spec.labels.clone().unwrap_or_default());
    let mut template = Template::new(registration, &source, &object, &settings, policy)?;

    let server = spec.server.clone().filter(|server| !server.is_empty());
    let is_server_known = server.as_ref().is_some_and(|server| !server.contains(UNSEEN));
    // Any source that has a token will do to find out what is wrong with the spec itself.
    let connection = Connection {
        server: "https://source.invalid".to_owned().into(),
        config: Config { token: UNSEEN.to_owned().into(), ..Config::default() },
        ..Connection::default()
    };
    let choices = route::Choices {
        spec,
        settings: &settings,
        server: server.clone().filter(|_| is_server_known),
        holder: String::new(),
        has_stored_grant: false,
    };
    match route::choose(connection, &choices) {
        Ok(route) if is_server_known => check_limits(&route, &source.namespace, &settings, policy)?,
        Err(problem) if problem.reason == Reason::SpecInvalid => return Err(problem),
        _ => {}
    }

    // A joiner's metadata never counts. Any other source's may, and may select an override.
    if spec.source.join.is_none() {
        let kind = Kind::of(&source.group);
        let is_open = kind == Kind::Profile || !policy.spec.overrides.is_empty();
        // The extra key stands for those that only a loop over the whole map would meet.
        let unseen = |keys: BTreeSet<String>| -> Metadata {
            keys.into_iter().chain([UNSEEN.into()]).map(|key| (key, UNSEEN.into())).collect()
        };
        let mut labels = unseen(policy.keys_read("labels"));
        let mut annotations = unseen(policy.keys_read("annotations"));
        if !is_open {
            labels = propagation::labels(&labels, settings.labels, &mut Vec::new());
            annotations = propagation::annotations(&annotations, &labels, settings.annotations);
        }
        template.labels = labels.into_iter().chain(template.labels).collect();
        template.annotations = annotations.into_iter().chain(template.annotations).collect();
        if kind == Kind::Secret {
            template.project.get_or_insert(UNSEEN.into());
        }
    }
    let record = observed_record(registration, &source, &object, &settings);
    let none = Credential { config: Config::default(), grant: None };
    let render = |instance: &String| {
        let base = render::blank(instance, &template.names).into();
        let server = server.as_deref().unwrap_or(UNSEEN);
        let mut secret = render::render(&base, false, &template, server, &none, record.clone());
        secret.set(field::CONFIG, UNSEEN);
        secret
    };
    Ok(template.instances.iter().map(render).collect())
}
