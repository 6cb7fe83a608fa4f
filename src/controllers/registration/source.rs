//! Step 1: reads a registration's source.

use super::desired::{computed, observed_record};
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
use crate::source::{Connection, Secrets, Source, SourceContext, SourceObject, registry};

/// All that this step has found out.
pub struct Reading<'a> {
    pub state: SourceState<'a>,
    /// The address that the source gives, even if it cannot be used.
    pub server: Option<String>,
    pub invitation: Option<InvitationStatus>,
    /// What the cluster last told a probe.
    pub kubernetes_version: Option<String>,
}

pub enum SourceState<'a> {
    Found {
        source: SourceObject<'a>,
        connection: Box<Result<Connection, Problem>>,
    },
    /// It exists, and this is why it is not followed.
    Skipped {
        source: SourceObject<'a>,
        why: Problem,
    },
    /// It does not exist, or is being deleted.
    Gone {
        kind: &'a dyn Source,
        why: Problem,
    },
    Unknown(Problem),
}

impl Reading<'_> {
    /// The object can be large, and the later steps can wait long for a workload cluster.
    pub fn without_object(mut self) -> Self {
        if let SourceState::Found { source, .. } = &mut self.state {
            *source = SourceObject::blank(source.kind, source.reference.clone());
        }
        self
    }
}

impl<'a> From<SourceState<'a>> for Reading<'a> {
    fn from(state: SourceState<'a>) -> Self {
        let server = match &state {
            SourceState::Found { connection, .. } => {
                connection.as_ref().as_ref().ok().map(|it| it.server.expose().clone())
            }
            _ => None,
        };
        Self { state, server, invitation: None, kubernetes_version: None }
    }
}

pub async fn read<'a>(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    owned: &Owned,
    policy: &'a Policy,
) -> Reading<'a> {
    let reading = read_object(registrar, registration, owned, policy).await;
    let reading = reading.unwrap_or_else(|why| SourceState::Unknown(why).into());
    let probed = owned.secrets.iter().find_map(|it| registrar.connections.of(&it.secret)?.version);
    let in_status = || registration.status.as_ref()?.kubernetes_version.clone();
    Reading { kubernetes_version: probed.or_else(in_status), ..reading }
}

async fn read_object<'a>(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    owned: &Owned,
    policy: &'a Policy,
) -> Result<Reading<'a>, Problem> {
    let spec = &registration.spec.source;
    let reference = registration.source();
    let reference =
        reference.ok_or_else(|| Reason::SpecInvalid.because("spec.source names no source"))?;
    let kind = registry::of_spec(spec, &reference, policy);
    let depend = |secret| registrar.triggers.depend(&Key::of(registration), secret);
    if let Some(join) = &spec.join {
        depend(Key::new(&reference.namespace, &reference.name));
        // A joiner writes the inbox, so its labels and annotations must not propagate, select an
        // override or name the cluster.
        let source = SourceObject::blank(kind?, reference);
        return Ok(read_invitation(registrar, registration, join, source, owned, policy).await);
    }
    // Before any read, so that a namespace that may not register can make us watch nothing.
    if let Some(why) = tenant_refusal(&reference, owned, policy) {
        return Err(why);
    }
    let kind = kind?;
    let state = match registrar.sources.read(kind, &reference, depend).await? {
        None => {
            let why = Reason::SourceNotFound.because(format!("there is no {reference}"));
            SourceState::Gone { kind, why }
        }
        Some(object) if object.metadata.deletion_timestamp.is_some() => {
            let why = Reason::SourceDeleting.because(format!("{reference} is being deleted"));
            SourceState::Gone { kind, why }
        }
        Some(object) => {
            let source = SourceObject { kind, reference, object: object.into() };
            match why_skipped(registration, &source, owned, policy) {
                Some(why) => SourceState::Skipped { source, why },
                None => {
                    let connection = connect(registrar, registration, &source, owned, policy).await;
                    SourceState::Found { source, connection: connection.into() }
                }
            }
        }
    };
    Ok(state.into())
}

/// What is reason enough not to read the source's credential.
fn why_skipped(
    registration: &ClusterRegistration,
    source: &SourceObject,
    owned: &Owned,
    policy: &Policy,
) -> Option<Problem> {
    let reference = &source.reference;
    if registration.is_suspended() {
        let expires = owned.secrets.iter().any(|stored| stored.secret.expiry().is_some());
        let warning = if expires { ", so its expiring credential is not renewed" } else { "" };
        Some(Reason::Suspended.because(format!("spec.suspend is set{warning}")))
    } else if source.flags().ignored {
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
    SourceObject { kind, reference, object }: &SourceObject<'_>,
    owned: &Owned,
    policy: &Policy,
) -> Result<Connection, Problem> {
    if owned.secrets.is_empty()
        && let Some(older) = registrar.sources.older_profile(reference, policy)
    {
        return Err(Reason::Duplicate
            .because(format!("{older} is an older profile of the same inventory member")));
    }
    // A twin has been ready before, and has to be able to take over while its cluster sleeps.
    let is_twin = registration.ready().is_some_and(|it| it.reason == Reason::Duplicate.as_str());
    let is_registered = !owned.secrets.is_empty() || owned.has_deleted_secret || is_twin;
    let on_read = |secret| registrar.triggers.depend(&Key::of(registration), secret);
    let providers = registrar.providers.borrow().clone();
    let context = SourceContext {
        spec: &registration.spec.source,
        namespace: &reference.namespace,
        is_registered,
        secrets: &Secrets { client: &registrar.client, on_read: &on_read },
        policy,
        providers: &providers,
    };
    kind.connection(object, &context).await
}

async fn read_invitation<'a>(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    join: &JoinSource,
    source: SourceObject<'a>,
    owned: &Owned,
    policy: &Policy,
) -> Reading<'a> {
    if source.reference.namespace != NAMESPACE {
        let why = Reason::SourceRefused.because(format!(
            "source.join works only in namespace {NAMESPACE}; create the registration there"
        ));
        return SourceState::Skipped { source, why }.into();
    }
    let terms = InvitationSettings { spec: &registration.spec, join, policy };
    let hub = hub_if_ready(registrar, registration, &terms, &source);
    let progress =
        registrar.invitations.advance(registration, &terms, hub, !owned.secrets.is_empty()).await;
    let state = match (progress.connection, why_skipped(registration, &source, owned, policy)) {
        // A restored Secret belongs to another invitation until its cluster has joined this one.
        (Err(why), _) if owned.secrets.iter().any(|stored| stored.is_restored()) => {
            SourceState::Unknown(why)
        }
        (Err(why), _) | (_, Some(why)) => SourceState::Skipped { source, why },
        (connection, None) => SourceState::Found { source, connection: connection.into() },
    };
    Reading {
        state,
        server: progress.server,
        invitation: progress.status,
        kubernetes_version: None,
    }
}

/// The hub's address, unless something would keep a submission from being registered.
fn hub_if_ready(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    terms: &InvitationSettings,
    source: &SourceObject,
) -> Result<Url, Problem> {
    if registration.is_suspended() {
        return Err(Reason::Suspended.because("spec.suspend is set"));
    }
    terms.ttl()?;
    terms.check_credentials()?;
    let policy = terms.policy;
    let settings =
        policy.registration(NAMESPACE, registration.spec.labels.clone().unwrap_or_default());
    let computed = computed(registration, source, &settings, None, None)?;
    let template = Template::new(registration, source, computed, &settings, policy)?;
    let hub = terms.hub()?;
    if template.instances.iter().all(|name| settings.observes(policy.settings(name))) {
        return Err(Reason::Observed.because("observing only: would open an invitation"));
    }
    let record = observed_record(registration, source, &settings);
    Judge::new(registrar, policy).check_in_advance(&template, &record).map(|()| hub)
}
