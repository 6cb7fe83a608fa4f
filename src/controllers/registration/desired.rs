//! Step 2: what a registration, its source and the policy together ask for. Pure.

use std::cell::LazyCell;
use std::time::Duration;

use kube::ResourceExt;

use super::route::{self, Route};
use super::source::{Reading, SourceState};
use super::template::Template;
use super::tenant;
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::RawSecret;
use crate::cluster::address::Url;
use crate::cluster::record::{ReclaimPolicy, Record};
use crate::controllers::revocation;
use crate::k8s::{Key, StoredSecret};
use crate::policy::{ComputedMetadata, Policy, RegistrationSettings, Unset};
use crate::source::{Source, SourceObject, registry};

pub struct Desired<'a> {
    pub registration: &'a ClusterRegistration,
    pub policy: &'a Policy,
    pub settings: RegistrationSettings<'a>,
    pub hub_id: &'a str,
    /// The kind of its source, if that has been read.
    pub kind: Option<&'a dyn Source>,
    pub is_cluster_scoped: bool,
    pub record: RecordUpdate,
    pub secret: DesiredSecret,
}

/// Without a usable source there is no route, and so nothing to write but the record.
pub enum DesiredSecret {
    Whole {
        template: Box<Template>,
        route: Route,
    },
    /// The spec or the source asks for more than it may have, but Argo CD must keep its access.
    CredentialsOnly {
        route: Route,
        why: Problem,
    },
    Unchanged {
        why: Problem,
    },
}

/// What removal will later rely on, which is kept current whatever else fails.
pub enum RecordUpdate {
    SourceSeen(Box<Record>),
    SourceGone { can_pause: bool },
    None,
}

impl<'a> Desired<'a> {
    pub fn new(
        registration: &'a ClusterRegistration,
        reading: &Reading<'a>,
        owned: &[StoredSecret],
        policy: &'a Policy,
        hub_id: &'a str,
    ) -> Self {
        let unchanged = |why: &Problem| DesiredSecret::Unchanged { why: why.clone() };
        // These applied when the source could last be read.
        let recorded_settings = || {
            let under = owned.first().map(|stored| stored.record().overridden_by);
            policy.registration_under(&under.unwrap_or_default())
        };
        let seen = |source: &SourceObject| {
            let settings = settings_for(registration, source, policy);
            let record = observed_record(registration, source, &settings);
            (settings, RecordUpdate::SourceSeen(record.into()))
        };
        let (kind, (settings, record), secret) = match &reading.state {
            SourceState::Unknown(why) => {
                (None, (recorded_settings(), RecordUpdate::None), unchanged(why))
            }
            SourceState::Gone { kind, why } => {
                let gone = RecordUpdate::SourceGone { can_pause: !kind.is_credential_only() };
                (None, (recorded_settings(), gone), unchanged(why))
            }
            SourceState::Skipped { source, why } => {
                (Some(source.kind), seen(source), unchanged(why))
            }
            SourceState::Found { source, connection } => {
                let (settings, record) = seen(source);
                let stored = owned.first().map(|stored| stored.secret.raw());
                let version = reading.kubernetes_version.as_deref();
                let template = computed(registration, source, &settings, version, stored)
                    .and_then(|it| Template::new(registration, source, it, &settings, policy));
                let choices = route::Choices {
                    spec: &registration.spec,
                    settings: &settings,
                    holder: revocation::holder(hub_id, &Key::of(registration)),
                    has_stored_grant: owned.iter().any(|stored| stored.record().grant.is_some()),
                };
                let route = (**connection).clone().and_then(|it| route::choose(it, &choices));
                let namespace = &source.reference.namespace;
                let secret =
                    combine(template, route, |it| check_limits(it, namespace, &settings, policy));
                (Some(source.kind), (settings, record), secret)
            }
        };
        let is_cluster_scoped = matches!(&reading.state, SourceState::Found { source, .. } if source.is_cluster_scoped());
        Self { registration, policy, settings, hub_id, kind, is_cluster_scoped, record, secret }
    }

    pub fn key(&self) -> Key {
        Key::of(self.registration)
    }

    pub fn route(&self) -> Option<&Route> {
        match &self.secret {
            DesiredSecret::Whole { route, .. } | DesiredSecret::CredentialsOnly { route, .. } => {
                Some(route)
            }
            DesiredSecret::Unchanged { .. } => None,
        }
    }

    /// The inventory member ID of a ClusterProfile, or empty.
    pub fn member(&self) -> &str {
        match &self.record {
            RecordUpdate::SourceSeen(seen) => &seen.member,
            _ => "",
        }
    }

    /// Whether Secrets of this instance are only planned.
    pub fn observes(&self, instance: &str) -> bool {
        self.settings.observes(self.policy.settings(instance))
    }

    /// `None` also where the setting is invalid.
    pub fn token_ttl(&self) -> Option<Duration> {
        route::token_ttl(&self.registration.spec, &self.settings).ok().flatten()
    }

    /// The record of a Secret that this registration has, or is about to have.
    pub fn record_of(&self, stored: Option<&StoredSecret>) -> Record {
        let old = stored.map(StoredSecret::record).unwrap_or_default();
        match &self.record {
            RecordUpdate::None => old,
            // The source is there, so any removal is called off.
            RecordUpdate::SourceSeen(seen) => Record {
                uid: stored.map(StoredSecret::uid).unwrap_or_default(),
                // A record of format version 1 is not rewritten only to say what it implies.
                source_kind: if stored.is_some_and(|it| it.secret.is_generated())
                    && old.source_kind.is_empty()
                    && seen.source_kind == registry::implied_name(&seen.source)
                {
                    old.source_kind
                } else {
                    seen.source_kind.clone()
                },
                held: old.held.filter(|_| old.gone_since.is_none()),
                name: old.name,
                owns: old.owns,
                withheld_labels: old.withheld_labels,
                grant: old.grant,
                ..(**seen).clone()
            },
            &RecordUpdate::SourceGone { can_pause } => {
                let asked = self.registration.spec.reclaim_policy;
                // An ignored source stays retained, whatever the spec says, once it cannot be read.
                let stays_retained =
                    old.reclaim == ReclaimPolicy::Retain && (can_pause || old.discovered);
                Record {
                    paused: self.registration.is_suspended() || (can_pause && old.paused),
                    reclaim: asked.filter(|_| !stays_retained).unwrap_or(old.reclaim),
                    reclaim_in_spec: asked.is_some(),
                    ..old
                }
            }
        }
    }
}

pub fn settings_for<'a>(
    registration: &ClusterRegistration,
    source: &SourceObject,
    policy: &'a Policy,
) -> RegistrationSettings<'a> {
    let mut labels = source.object.labels().clone();
    labels.extend(registration.spec.labels.clone().unwrap_or_default());
    policy.registration(&source.reference.namespace, labels)
}

/// `stored` is a Secret made earlier, whose name stays.
pub fn computed(
    registration: &ClusterRegistration,
    source: &SourceObject,
    settings: &RegistrationSettings,
    kubernetes_version: Option<&str>,
    stored: Option<&RawSecret>,
) -> Result<ComputedMetadata, Problem> {
    let layers = source.expressions(settings);
    // Converting the object is most of the cost.
    let view = LazyCell::new(|| {
        let mut source = source.clone();
        // An invitation has no object, and its name is what a person would expect.
        let metadata = &mut source.object.metadata;
        metadata.name.get_or_insert_with(|| registration.name_any());
        source.view(kubernetes_version)
    });
    let spec = &registration.spec;
    let unset = Unset { name: spec.name.is_none(), project: spec.project.is_none() };
    ComputedMetadata::new(&layers, &view, unset, stored)
        .map_err(|why| Reason::SourceNotReady.because(why))
}

/// What the record says of a source that has just been read.
pub fn observed_record(
    registration: &ClusterRegistration,
    source: &SourceObject,
    settings: &RegistrationSettings,
) -> Record {
    let flags = source.flags();
    let reclaim = registration.spec.reclaim_policy.unwrap_or(settings.reclaim);
    Record {
        source: source.reference.clone(),
        source_kind: source.kind.name().into(),
        discovered: registration.is_discovered(),
        reclaim: if flags.ignored { ReclaimPolicy::Retain } else { reclaim },
        reclaim_in_spec: registration.spec.reclaim_policy.is_some(),
        ignored: flags.ignored,
        paused: flags.paused || registration.is_suspended(),
        source_created: source.object.creation_timestamp().map(|time| time.0),
        registration_created: registration.creation_timestamp().map(|time| time.0),
        member: flags.member,
        overridden_by: settings.overridden_by.to_owned(),
        ..Record::default()
    }
}

fn combine(
    template: Result<Template, Problem>,
    route: Result<Route, Problem>,
    check_limits: impl Fn(&Route) -> Result<(), Problem>,
) -> DesiredSecret {
    let route = match route {
        Ok(route) => route,
        Err(why) => return DesiredSecret::Unchanged { why: template.err().unwrap_or(why) },
    };
    match (check_limits(&route), template) {
        (Ok(()), Ok(template)) => DesiredSecret::Whole { template: template.into(), route },
        // Beyond a limit, only the source's own credential may still be copied.
        (Err(why), template) if route.uses_shared_credential || route.mint.is_some() => {
            DesiredSecret::Unchanged { why: template.err().unwrap_or(why) }
        }
        (_, Err(why)) | (Err(why), _) => DesiredSecret::CredentialsOnly { route, why },
    }
}

/// The limits on where a registration may lead, which no mode or exemption loosens.
pub fn check_limits(
    route: &Route,
    namespace: &str,
    settings: &RegistrationSettings,
    policy: &Policy,
) -> Result<(), Problem> {
    let server = route.endpoint.server.expose();
    if let Some(own) = tenant::of(namespace, policy)? {
        tenant::check_server(own, server)?;
        if route.uses_shared_credential {
            tenant::check_shared_credential(own, route::can_redirect(&route.endpoint.config))?;
        }
    }
    if Url::parse(server).is_ok_and(|url| url.may_be_hub()) && !settings.allows_in_cluster {
        return Err(Reason::SourceRefused.because(
            "the server is the hub's own address, where Argo CD can act with its own account; to \
             allow that, set registration.allowInCluster in the policy, or in an override for this namespace",
        ));
    }
    Ok(())
}
