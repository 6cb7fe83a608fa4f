//! Step 1: reads a registration's source.

use kube::api::{DynamicObject, ObjectMeta};

use super::desired::observed_record;
use super::judge::Judge;
use super::target::Owned;
use super::template::Template;
use super::{Registrar, tenant};
use crate::api::{ClusterRegistration, InvitationStatus, JoinSource, Problem, Reason};
use crate::cluster::address::Url;
use crate::cluster::record::SourceRef;
use crate::controllers::join::InvitationSettings;
use crate::k8s::Key;
use crate::policy::Policy;
use crate::source::join::NAMESPACE;
use crate::source::{Connection, Kind, Secrets, SourceContext};

pub struct Source {
    pub state: SourceState,
    /// The address that the source gives, even if it cannot be used.
    pub server: Option<String>,
    pub invitation: Option<InvitationStatus>,
}

pub enum SourceState {
    Found {
        reference: SourceRef,
        object: Box<DynamicObject>,
        connection: Box<Result<Connection, Problem>>,
    },
    /// It exists, and this is why it is not followed.
    Skipped {
        reference: SourceRef,
        object: Box<DynamicObject>,
        why: Problem,
    },
    /// It does not exist, or is being deleted.
    Gone {
        reference: SourceRef,
        why: Problem,
    },
    Unknown(Problem),
}

impl From<SourceState> for Source {
    fn from(state: SourceState) -> Self {
        let server = match &state {
            SourceState::Found { connection, .. } => {
                connection.as_ref().as_ref().ok().map(|it| it.server.expose().clone())
            }
            _ => None,
        };
        Self { state, server, invitation: None }
    }
}

pub async fn read(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    owned: &Owned,
    policy: &Policy,
) -> Source {
    let Some(reference) = registration.source() else {
        return SourceState::Unknown(Reason::SpecInvalid.because("spec.source names no source"))
            .into();
    };
    // A Secret that does not exist yet is in no watch of sources.
    if Kind::of(&reference.group) == Kind::Secret {
        registrar
            .triggers
            .depend(&Key::of(registration), Key::new(&reference.namespace, &reference.name));
    }
    if let Some(join) = &registration.spec.source.join {
        return read_invitation(registrar, registration, join, reference, owned, policy).await;
    }
    // Before any read, so that a namespace that may not register can make us watch nothing.
    if let Some(why) = tenant_refusal(&reference, owned, policy) {
        return SourceState::Unknown(why).into();
    }
    let state = match registrar.sources.read(&reference, policy).await {
        Err(problem) => SourceState::Unknown(problem),
        Ok(None) => {
            let why = Reason::SourceNotFound.because(format!("there is no {reference}"));
            SourceState::Gone { reference, why }
        }
        Ok(Some(object)) if object.metadata.deletion_timestamp.is_some() => {
            let why = Reason::SourceDeleting.because(format!("{reference} is being deleted"));
            SourceState::Gone { reference, why }
        }
        Ok(Some(object)) => match why_skipped(registration, &reference, &object, owned, policy) {
            Some(why) => SourceState::Skipped { reference, object: object.into(), why },
            None => {
                let connection =
                    connect(registrar, registration, &reference, &object, owned, policy).await;
                SourceState::Found {
                    reference,
                    object: object.into(),
                    connection: connection.into(),
                }
            }
        },
    };
    state.into()
}

/// What is reason enough not to read the source's credential.
fn why_skipped(
    registration: &ClusterRegistration,
    reference: &SourceRef,
    object: &DynamicObject,
    owned: &Owned,
    policy: &Policy,
) -> Option<Problem> {
    if registration.is_suspended() {
        let expires = owned.secrets.iter().any(|stored| stored.secret.expiry().is_some());
        let warning = if expires { ", so its expiring credential is not renewed" } else { "" };
        Some(Reason::Suspended.because(format!("spec.suspend is set{warning}")))
    } else if Kind::of(&reference.group).flags(object).ignored {
        Some(Reason::Ignored.because(format!(
            "{reference} is labelled to be ignored; a Secret made earlier is retained"
        )))
    } else {
        tenant_refusal(reference, owned, policy)
    }
}

/// A Secret made earlier goes on following its source's credential.
fn tenant_refusal(reference: &SourceRef, owned: &Owned, policy: &Policy) -> Option<Problem> {
    tenant::of(&reference.namespace, policy).err().filter(|_| owned.secrets.is_empty())
}

async fn connect(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    reference: &SourceRef,
    object: &DynamicObject,
    owned: &Owned,
    policy: &Policy,
) -> Result<Connection, Problem> {
    let is_registered = !owned.secrets.is_empty();
    if !is_registered && let Some(older) = registrar.sources.older_profile(reference, policy) {
        return Err(Reason::Duplicate
            .because(format!("{older} is an older profile of the same inventory member")));
    }
    let on_read = |secret| registrar.triggers.depend(&Key::of(registration), secret);
    let providers = registrar.providers.borrow().clone();
    let context = SourceContext {
        spec: &registration.spec.source,
        namespace: &reference.namespace,
        secrets: &Secrets { client: &registrar.client, on_read: &on_read },
        policy,
        providers: &providers,
    };
    Kind::of(&reference.group).connection(object, &context, is_registered).await
}

async fn read_invitation(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    join: &JoinSource,
    reference: SourceRef,
    owned: &Owned,
    policy: &Policy,
) -> Source {
    // A joiner writes the inbox, so its labels and annotations must not propagate, select an
    // override or name the cluster.
    let object = Box::new(DynamicObject {
        types: None,
        metadata: ObjectMeta::default(),
        data: serde_json::Value::Null,
    });
    if reference.namespace != NAMESPACE {
        let why = Reason::SourceRefused.because(format!(
            "source.join works only in namespace {NAMESPACE}; create the registration there"
        ));
        return SourceState::Skipped { reference, object, why }.into();
    }
    let terms = InvitationSettings { spec: &registration.spec, join, policy };
    let hub = hub_if_ready(registrar, registration, &terms, &reference, &object);
    let progress =
        registrar.invitations.advance(registration, &terms, hub, !owned.secrets.is_empty()).await;
    let state = match (
        progress.connection,
        why_skipped(registration, &reference, &object, owned, policy),
    ) {
        // A restored Secret belongs to another invitation until its cluster has joined this one.
        (Err(why), _) if owned.secrets.iter().any(|stored| stored.is_restored()) => {
            SourceState::Unknown(why)
        }
        (Err(why), _) | (_, Some(why)) => SourceState::Skipped { reference, object, why },
        (connection, None) => {
            SourceState::Found { reference, object, connection: connection.into() }
        }
    };
    Source { state, server: progress.server, invitation: progress.status }
}

/// The hub's address, unless something would keep a submission from being registered.
fn hub_if_ready(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    terms: &InvitationSettings,
    reference: &SourceRef,
    object: &DynamicObject,
) -> Result<Url, Problem> {
    if registration.is_suspended() {
        return Err(Reason::Suspended.because("spec.suspend is set"));
    }
    terms.ttl()?;
    terms.check_credentials()?;
    let policy = terms.policy;
    let settings =
        policy.registration(NAMESPACE, registration.spec.labels.clone().unwrap_or_default());
    let template = Template::new(registration, reference, object, &settings, policy)?;
    let hub = terms.hub()?;
    if template.instances.iter().all(|name| settings.observes(policy.settings(name))) {
        return Err(Reason::Observed.because("observing only: would open an invitation"));
    }
    let record = observed_record(registration, reference, object, &settings);
    Judge::new(registrar, policy).check_in_advance(&template, &record).map(|()| hub)
}
