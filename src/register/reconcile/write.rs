//! Finds, plans and writes one instance's Secret.

use super::{Common, Pass, Target};
use crate::cluster::record::Hold;
use crate::cluster::{ClusterSecret, Fingerprint, RawSecret, field, keys};
use crate::fleet::Key;
use crate::policy::{Identity, rules};
use crate::register::intent::Intent;
use crate::register::plan::{self, Desired, Judge, Plan};
use crate::register::target::{self, Search, Stored};
use crate::register::{Problem, Reason, apply, tenant};

impl Pass<'_, '_> {
    /// Finds and plans one instance's Secret. `None` means that nothing is to be written there.
    pub(super) async fn rehearse(
        &mut self,
        instance: &str,
        intent: &Intent,
        common: &Common<'_>,
    ) -> Result<Option<Target>, Problem> {
        let mut target =
            Target { instance: instance.to_owned(), intent: intent.clone(), stored: None };
        target.stored =
            self.report.secrets.iter().find(|stored| stored.secret.namespace == instance).cloned();
        if target.stored.is_none() {
            // A Secret that was deleted returns under its old names, whatever the templates now say.
            let noted = target::noted(self.registration).find(|key| key.namespace == instance);
            let name = self.registration.status.as_ref().and_then(|status| status.name.clone());
            if let (Some(key), Some(name), false) = (noted, name, intent.is_named) {
                (target.intent.secret_name, target.intent.cluster_name) = (key.name.into(), name);
                // A tenant may be able to write the status that these came from.
                let tenant = self.policy.tenant(&intent.registration.namespace);
                if tenant.is_some_and(|own| {
                    tenant::check_names(&target.intent, own, self.policy).is_err()
                }) {
                    target.intent = intent.clone();
                }
            }
            target.stored = self.claim(&target, common).await?;
        }
        if let Some(secret) = target.stored.as_ref().map(|stored| &stored.secret) {
            if secret.is_marked(keys::PAUSED) {
                return Err(Reason::Paused.because(format!(
                    "Secret {} is annotated {}",
                    secret.id(),
                    keys::PAUSED
                )));
            }
            let is_immutable =
                target.stored.as_ref().is_some_and(|it| it.shell.immutable == Some(true));
            if is_immutable && !secret.is_generated() {
                let (id, fix) = (secret.id(), "replace it with a copy that is not");
                return Err(Reason::Conflict.because(format!(
                    "Secret {id} is immutable, so it cannot be kept up to date; {fix}"
                )));
            }
            if intent.is_named
                && secret.is_generated()
                && secret.text(field::NAME) != intent.cluster_name
            {
                let note = "the cluster keeps its name, since a new one recreates workloads; delete the Secret to rename it";
                self.report.notes.push(note.into());
            }
        }
        let plan = self.plan(&target, common, None);
        let observing = common.settings.observes(self.policy.settings(instance));
        match (plan.next, plan.problem) {
            (None, Some(problem)) => Err(problem),
            (_, Some(problem)) if observing => Err(problem),
            (Some(next), None) if observing => {
                self.report
                    .plan
                    .push(format!("would {}", describe(target.stored.as_ref(), &next).1));
                self.report
                    .notes
                    .extend(plan.warnings.iter().map(|warning| format!("warning: {warning}")));
                self.report.notes.extend(inheritance(&next));
                Ok(None)
            }
            _ => Ok(Some(target)),
        }
    }

    async fn claim(&self, target: &Target, common: &Common<'_>) -> Result<Option<Stored>, Problem> {
        let search = Search {
            intent: &target.intent,
            instance: &target.instance,
            server: common.route.server.expose(),
            member: common.sighting.member(),
            may_adopt: common.settings.adopt,
            policy: self.policy,
        };
        target::claim(self.context, &search).await
    }

    fn plan(&self, target: &Target, common: &Common, held: Option<Problem>) -> Plan {
        let (fleet, stored) = (&self.context.shared.fleet, target.stored.as_ref());
        let facts = |next: &RawSecret| {
            let mut facts = fleet.facts(next, &Identity::of(next));
            let before =
                stored.map(|stored| stored.secret.raw()).filter(|before| before.is_cluster());
            facts.impact = before.and_then(|before| fleet.forecast(before, Some(next), &[]));
            facts
        };
        let judge = Judge { policy: self.policy, us: &self.context.shared.us(), facts: &facts };
        let desired = Desired {
            intent: &target.intent,
            sighting: common.sighting,
            instance: &target.instance,
            server: common.route.server.expose(),
            config: &common.route.config,
            grant: common.grant.as_ref(),
        };
        if let Some((problem, stored)) = held.zip(stored) {
            return plan::hold_back(desired, stored, problem, Some(Hold::Budget), &judge);
        }
        let mut plan = plan::plan(desired, stored, &judge);
        let relabels = (plan.next.as_ref().zip(stored))
            .is_some_and(|(next, stored)| next.labels != stored.secret.labels);
        plan.deletes_applications |= relabels && fleet.awaits_deployments(&target.instance);
        plan
    }

    pub(super) async fn apply(
        &mut self,
        mut target: Target,
        common: &Common<'_>,
    ) -> Result<(), Problem> {
        let context = self.context;
        let mut plan = self.plan(&target, common, None);
        let identity = plan.next.as_ref().map(|next| Identity::of(next));
        let mut locks = Vec::new();
        if let Some(identity) = identity.filter(|new| {
            target.stored.as_ref().is_none_or(|old| Identity::of(&old.secret) != *new)
        }) {
            let member = Some(common.sighting.member()).filter(|member| !member.is_empty());
            let keys = identity
                .keys()
                .chain(member.map(|member| Fingerprint::of([&*target.instance, member])));
            locks = context.identities.lock(keys.collect()).await;
            if target.stored.is_none() && member.is_some() {
                target.stored = self.claim(&target, common).await?;
            }
            plan = self.plan(&target, common, None);
        }
        if let Some(stored) = target
            .stored
            .as_ref()
            .filter(|stored| plan.deletes_applications && !stored.secret.is_marked(keys::RELEASE))
        {
            let was_held = stored.record().held == Some(Hold::Budget);
            if was_held
                || !context
                    .ledger
                    .admit_change(&stored.key(), common.settings, &context.shared)
                    .await?
            {
                let changes = plan
                    .next
                    .as_ref()
                    .map(|next| plan::changes(&stored.secret, next))
                    .unwrap_or_default();
                let held = Reason::ChangeHeld.because(format!(
                    "changing {} could delete Applications, and {}; to go ahead, run `clusterwarden release -n {} {}`",
                    changes.join(", "),
                    Hold::Budget.explanation(),
                    target.instance,
                    stored.secret.name,
                ));
                plan = self.plan(&target, common, Some(held));
            }
        }
        self.report.problems.extend(plan.problem);
        let warnings = plan.warnings.iter().filter(|warning| warning.rule != rules::APPS_AFFECTED);
        self.report.notes.extend(warnings.map(|warning| format!("warning: {warning}")));
        let Some(next) = plan.next else { return Ok(()) };
        let written = apply::write(context, target.stored.as_ref(), &next).await?;
        // Their waiters hold turns on the hub, and revoking the old token has to wait for one.
        drop(locks);
        if let (Some(reason), note) = describe(target.stored.as_ref(), &next) {
            self.report.writes.push((reason, format!("{reason}: {note}")));
        }
        if let Some(expiry) = written.secret.expiry() {
            // So that the status warns in time.
            let notices = written
                .secret
                .credentials()
                .into_iter()
                .filter_map(|(_, validity)| Some(validity?.notice()));
            notices.chain([expiry]).for_each(|moment| self.recheck_at(moment));
        }
        self.report.notes.extend(inheritance(&written.secret));
        self.report.put(written);
        match target.stored {
            Some(old) => self.retire_grant(&old).await,
            None => Ok(()),
        }
    }
}

/// Where what a Secret had before we took it over differs from what we would give it.
fn inheritance(secret: &ClusterSecret) -> impl Iterator<Item = String> {
    let record = secret.record().unwrap_or_default();
    let labels = Vec::from_iter(record.yields).join(", ");
    let withheld = (!labels.is_empty()).then(|| {
        format!("the Secret is taken over without the source's {labels}; spec.labels sets them")
    });
    let is_unscoped =
        record.grant.is_some_and(|grant| !grant.dedicated) && !secret.namespaces().is_empty();
    let wide = "the Secret is limited to namespaces, but its account is not; set spec.namespaces";
    withheld.into_iter().chain(is_unscoped.then(|| wide.to_owned()))
}

/// An Event's reason for a write, if it merits one, and what the write does.
fn describe(stored: Option<&Stored>, next: &ClusterSecret) -> (Option<&'static str>, String) {
    let id = next.id();
    let Some(stored) = stored else {
        return (
            Some("Created"),
            format!("create Secret {id} for cluster {}", next.text(field::NAME)),
        );
    };
    let changes = plan::changes(&stored.secret, next).join(", ");
    match (
        stored.registration() == next.annotation(keys::REGISTRATION).and_then(Key::parse),
        changes.is_empty(),
    ) {
        (true, true) => (None, format!("leave Secret {id} as it is")),
        (true, false) => (Some("Updated"), format!("update {changes} in Secret {id}")),
        (false, true) => (Some("Adopted"), format!("take over Secret {id} unchanged")),
        (false, false) => (Some("Adopted"), format!("take over Secret {id} and update {changes}")),
    }
}
