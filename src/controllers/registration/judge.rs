//! Asks the validation core about a Secret before it is written, with facts from the index.

use super::Registrar;
use super::render;
use super::takeover::adopt_command;
use super::template::Template;
use crate::api::{Problem, Reason};
use crate::cluster::config::UNSEEN;
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, RawSecret, Requester, field, keys};
use crate::index::Index;
use crate::k8s::{Key, StoredSecret};
use crate::policy::{self, Facts, Finding, Identity, Policy, Write, defaults, rules};

pub struct Judge<'a> {
    pub policy: &'a Policy,
    pub identity: &'a Requester,
    pub index: &'a Index,
}

/// A Secret that the webhook will admit.
#[derive(Clone)]
pub struct Admitted {
    pub secret: ClusterSecret,
    pub warnings: Vec<Finding>,
    /// The change would, or might, make ApplicationSets delete Applications.
    pub deletes_applications: bool,
}

impl<'a> Judge<'a> {
    pub fn new(registrar: &'a Registrar, policy: &'a Policy) -> Self {
        Self { policy, identity: &registrar.identity, index: &registrar.index }
    }

    pub fn review(
        &self,
        mut next: RawSecret,
        stored: Option<&StoredSecret>,
    ) -> Result<Admitted, Problem> {
        let previous = stored.map(|stored| &stored.secret).filter(|secret| secret.is_cluster());
        let before = previous.map(ClusterSecret::raw);
        defaults::apply(&mut next, before, self.policy, Some(self.identity));
        // Asked first, since Applications that are listed after this are missing from the facts.
        let awaits_apps = self.index.awaits_argo_apps(&next.namespace);
        let facts = self.facts(before, &next);
        let secret = ClusterSecret::from(next);
        let findings = policy::evaluate(&secret, previous, self.policy, &facts);
        let (denials, warnings): (Vec<_>, Vec<_>) = findings.into_iter().partition(Finding::denies);
        self.check(&secret, previous, &facts, &denials)?;

        let relabels = stored.is_some_and(|stored| secret.labels != stored.secret.labels);
        let deletes_applications =
            (relabels && awaits_apps) || facts.impact.is_some_and(|impact| impact.may_delete());
        Ok(Admitted { secret, warnings, deletes_applications })
    }

    /// Fails if a new Secret would be refused, whatever its server and credential turn out to be.
    pub fn check_in_advance(&self, template: &Template, record: &Record) -> Result<(), Problem> {
        // A Secret that is there already is updated, and its old findings are excused.
        if !self.index.of_registration(&template.registration).is_empty() {
            return Ok(());
        }
        self.check_tenant_size(&template.registration)?;
        for instance in &template.instances {
            if let Some(entry) = self.index.entry(&Key::new(instance, &template.names.secret)) {
                return Err(Reason::Conflict
                    .because(format!("Secret {} exists; choose another name", entry.key)));
            }
            let mut next = render::with_unseen_config(instance, template, UNSEEN, record);
            defaults::apply(&mut next, None, self.policy, Some(self.identity));
            let facts = self.facts(None, &next);
            let next = ClusterSecret::from_template(next);
            let mut denials = policy::evaluate(&next, None, self.policy, &facts);
            denials.retain(|finding| finding.denies() && finding.rule != rules::NOT_CHECKED);
            self.check(&next, None, &facts, &denials)?;
        }
        Ok(())
    }

    /// For a registration that is about to gain a Secret.
    pub fn check_tenant_size(&self, registration: &Key) -> Result<(), Problem> {
        let namespace = &registration.namespace;
        let Some(limit) = self.policy.tenant(namespace).and_then(|tenant| tenant.max_clusters)
        else {
            return Ok(());
        };
        let registered = self.index.registrations_in(namespace);
        if registered.len() < limit || registered.contains(registration) {
            return Ok(());
        }
        Err(Reason::TenantRefused.because(format!(
            "this namespace may register at most {limit} clusters; remove one, or have its maxClusters raised in the policy"
        )))
    }

    fn facts(&self, before: Option<&RawSecret>, next: &RawSecret) -> Facts {
        let identity = Identity::of(next);
        // Without the duplicates, the forecast errs on the side of holding a change.
        let write = Write { identity: &identity, before, after: Some(next), duplicates: &[] };
        Facts {
            requester: Some(self.identity.clone()),
            ..self.index.facts(&next.namespace, &write)
        }
    }

    fn check(
        &self,
        next: &ClusterSecret,
        previous: Option<&ClusterSecret>,
        facts: &Facts,
        denials: &[Finding],
    ) -> Result<(), Problem> {
        let only = |ids: &[&str]| denials.iter().all(|finding| ids.contains(&&*finding.rule));
        if only(&[rules::DUPLICATE_SERVER, rules::DUPLICATE_NAME]) {
            self.check_uniqueness(next, previous, facts)?;
        }
        let (reason, parts): (_, Vec<_>) = match denials {
            [] => return Ok(()),
            // The plan adds how to lift the protection, which depends on who set it.
            _ if only(&[rules::PROTECTED]) => {
                let without_fix =
                    |it: &Finding| format!("{}: [{}] {}", it.field, it.rule, it.message);
                (Reason::ChangeHeld, denials.iter().map(without_fix).collect())
            }
            _ => (Reason::PolicyDenied, denials.iter().map(ToString::to_string).collect()),
        };
        Err(reason.because(parts.join("; ")))
    }

    /// A person may be allowed a duplicate. We never write one, whatever the mode.
    fn check_uniqueness(
        &self,
        next: &ClusterSecret,
        previous: Option<&ClusterSecret>,
        facts: &Facts,
    ) -> Result<(), Problem> {
        let registration = next.annotation(keys::REGISTRATION).and_then(Key::parse);
        let unique = [
            (field::SERVER, rules::DUPLICATE_SERVER, &facts.same_server),
            (field::NAME, rules::DUPLICATE_NAME, &facts.same_name),
        ];
        let mut clashes = Vec::new();
        for (path, rule, holders) in unique {
            let is_new = previous.is_none_or(|old| !old.agrees_with(next, path));
            let Some(holder) = holders.first().filter(|_| is_new) else { continue };
            let key = Key::new(&next.namespace, &holder.name);
            let entry = self.index.entry(&key);
            let owner = entry.as_ref().and_then(|it| Some(&it.generated.as_ref()?.registration));
            let fix = match (owner, &registration) {
                (Some(owner), _) if path == field::SERVER => {
                    format!(". Fix: keep either this registration or {owner}")
                }
                (None, Some(ours)) if path == field::SERVER && previous.is_none() => {
                    let adopt = adopt_command(&key, ours);
                    format!(". Fix: if that is this cluster, hand it over with {adopt}")
                }
                _ if path == field::NAME && clashes.is_empty() => ". Fix: set spec.name".into(),
                _ => String::new(),
            };
            clashes.push(format!(
                "{path}: [{rule}] Secret {} already has this {}{fix}",
                holder.name,
                field::leaf(path)
            ));
        }
        if clashes.is_empty() { Ok(()) } else { Err(Reason::Duplicate.because(clashes.join("; "))) }
    }
}
