//! Whether a registration may take over a Secret that it did not generate. Pure.

use super::desired::Desired;
use super::template::Template;
use crate::api::{Problem, Reason};
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, Endpoint, address, field, keys};
use crate::k8s::{Key, StoredSecret};
use crate::policy::rules;
use crate::source::registry;

/// A registration that has no Secret in an instance, and what it would put there.
#[derive(Clone, Copy)]
pub struct NewOwner<'a> {
    pub desired: &'a Desired<'a>,
    pub template: &'a Template,
    pub endpoint: &'a Endpoint,
}

pub struct Candidate<'a> {
    pub stored: &'a StoredSecret,
    /// Whether the registration that generated it is still there.
    pub owner_exists: bool,
    pub has_our_name: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Take,
    Blocks(Problem),
    /// It is unrelated, but a new Secret would need its name.
    HasOurName(Problem),
    /// If it has our server or our cluster name, the uniqueness rules say so.
    Unrelated,
}

pub fn decide(new_owner: NewOwner, candidate: &Candidate) -> Verdict {
    let NewOwner { desired, template, endpoint } = new_owner;
    let secret = &candidate.stored.secret;
    let owner = candidate.stored.registration();
    let verdict = match &owner {
        Some(owner) if *owner == template.registration => Verdict::Take,
        Some(owner) if candidate.stored.record().source == template.source => {
            of_our_source(desired, owner, candidate)
        }
        Some(owner) => of_another_source(new_owner, owner, candidate.stored),
        None => not_generated(new_owner, secret),
    };
    if verdict != Verdict::Unrelated || !candidate.has_our_name {
        return verdict;
    }
    let advice = match owner {
        Some(owner) => format!("belongs to registration {owner}; set spec.name"),
        None if endpoint.is_at(&secret.server()) => {
            let adopt = adopt_command(&candidate.stored.key(), &template.registration);
            format!(
                "was not generated for this registration, and is left alone; to hand it over, run {adopt}"
            )
        }
        None => "was not generated for this registration, and is left alone; set spec.name".into(),
    };
    Verdict::HasOurName(Reason::Conflict.because(format!("Secret {} {advice}", secret.id())))
}

pub fn adopt_command(secret: &Key, registration: &Key) -> String {
    let Key { namespace, name } = secret;
    format!("`clusterwarden adopt -n {namespace} {name} --registration {registration}`")
}

/// What a person wrote comes before what discovery made.
fn of_our_source(desired: &Desired, owner: &Key, candidate: &Candidate) -> Verdict {
    let record = candidate.stored.record();
    let id = candidate.stored.secret.id();
    let is_restored = !record.uid.is_empty() && candidate.stored.is_restored();
    match (record.discovered, desired.registration.is_discovered()) {
        // That registration may be next in the backup, with its labels.
        (false, _) if is_restored => Verdict::Blocks(Reason::Conflict.because(format!(
            "Secret {id} is a restored copy that waits for its registration {owner}; restore that, or delete the Secret"
        ))),
        _ if !candidate.owner_exists => Verdict::Take,
        (true, false) => Verdict::Take,
        (false, true) => Verdict::Blocks(Reason::Superseded.because(format!(
            "registration {owner} names this source and keeps Secret {id}, so this discovered one can be deleted"
        ))),
        _ => Verdict::Unrelated,
    }
}

/// Two objects can be of one cluster, as a Kamaji control plane and its Cluster API Cluster are.
fn of_another_source(new_owner: NewOwner, owner: &Key, stored: &StoredSecret) -> Verdict {
    let NewOwner { desired, template, endpoint } = new_owner;
    let Record { source, source_kind, member, gone_since, unlisted, .. } = stored.record();
    let kinds = desired.kind.zip(registry::named(&source_kind, &source, desired.policy));
    let namespace = &template.registration.namespace;
    let is_same_server = endpoint.is_at(&stored.secret.server());
    let is_same_member = !member.is_empty() && member == desired.member();
    let is_same_cluster = kinds.is_some_and(|(ours, theirs)| ours.can_share_a_cluster_with(theirs))
        && (is_same_server || is_same_member)
        && desired.policy.same_tenant(&owner.namespace, namespace);
    if !is_same_cluster {
        return Verdict::Unrelated;
    }
    let id = stored.secret.id();
    // A cluster-scoped object has named another namespace, and its old registration is refused.
    let has_moved = desired.is_cluster_scoped
        && source.name == template.source.name
        && source.is((&template.source.group, &template.source.kind));
    if (gone_since.is_none() && !has_moved) || unlisted {
        let taken = if is_same_member {
            format!("Secret {id} already registers this inventory member, from {source}")
        } else {
            let (field, rule) = (field::SERVER, rules::DUPLICATE_SERVER);
            format!("{field}: [{rule}] Secret {id} already registers this server, from {source}")
        };
        return Verdict::Blocks(Reason::Duplicate.because(taken));
    }
    // Anyone can claim a member ID or a server, so a stranger may not change where the Secret leads.
    if owner.namespace == *namespace
        || (is_same_server && leads_the_same_way(endpoint, &stored.secret))
    {
        return Verdict::Take;
    }
    Verdict::Blocks(Reason::Conflict.because(format!(
        "Secret {id} registers this cluster from another namespace, with another server or proxy, so \
         it is not taken over; this registration gets a Secret once that one has been removed"
    )))
}

fn leads_the_same_way(endpoint: &Endpoint, secret: &ClusterSecret) -> bool {
    let wanted = &endpoint.config;
    secret.config().is_some_and(|stored| {
        stored.proxy_url == wanted.proxy_url
            && stored.tls.server_name == wanted.tls.server_name
            && stored.tls.insecure == wanted.tls.insecure
    })
}

fn not_generated(new_owner: NewOwner, secret: &ClusterSecret) -> Verdict {
    let NewOwner { desired, template, endpoint } = new_owner;
    let id = secret.id();
    let is_offered = secret.annotation(keys::ADOPT) == Some(&template.registration.to_string());
    let maker = desired.kind.and_then(|kind| kind.tool_that_made(secret, &template.source));
    let maker = maker.filter(|_| secret.is_cluster());
    match maker {
        None if !is_offered => Verdict::Unrelated,
        Some(tool) if !is_offered && !desired.settings.adopt => Verdict::Blocks(Reason::Conflict.because(format!(
            "Secret {id} was made from this source by {tool}; set registration.adopt in the policy, or run {}",
            adopt_command(&Key::new(&secret.namespace, &secret.name), &template.registration)
        ))),
        _ if endpoint.is_at(&secret.server()) => Verdict::Take,
        _ => Verdict::Blocks(Reason::Conflict.because(format!(
            "Secret {id} is not taken over: its server {} is not the source's, and changing it would retarget Applications; set spec.server to keep it",
            address::redact(&secret.server())
        ))),
    }
}
