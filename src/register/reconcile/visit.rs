//! What a pass does in the workload cluster.

use super::{Common, Pass, Target};
use crate::cluster::config::Config;
use crate::cluster::{RawSecret, Redacted, field};
use crate::fleet::prober::PROBE;
use crate::register::credentials::Route;
use crate::register::intent::Intent;
use crate::register::{Problem, Reason, mint, plan, status, target};
use crate::remote::{self, access};

impl Pass<'_, '_> {
    /// The token that this very grant already has in some Secret.
    pub(super) fn current_token(&self, common: &Common) -> Option<Redacted<String>> {
        let id = &common.grant.as_ref()?.id;
        let mut ours = self
            .report
            .secrets
            .iter()
            .filter(|stored| stored.record().grant.is_some_and(|grant| grant.id == *id));
        ours.find_map(|stored| {
            let config = stored.secret.config().filter(|config| !config.token.is_empty())?;
            let Route { server, config: wanted, .. } = &common.route;
            plan::is_same_cluster(&stored.secret, server.expose(), wanted)
                .then(|| config.token.clone())
        })
    }

    /// Does what has to be done in the workload cluster, and puts a minted token in the route.
    pub(super) async fn visit(
        &mut self,
        intent: &Intent,
        common: &mut Common<'_>,
        targets: &[Target],
    ) -> Result<(), Problem> {
        self.set_up_access(intent, common, targets).await?;
        let is_first = self.report.secrets.is_empty()
            && target::noted(self.registration).next().is_none()
            && targets.iter().all(|target| target.stored.is_none());
        if is_first && common.settings.requires_connection {
            let namespaces = self.registration.spec.namespaces.clone().unwrap_or_default();
            if let Err(problem) = self.remotely(require_connection(common, &namespaces)).await {
                self.abandon_grant(common).await;
                return Err(problem);
            }
        }
        Ok(())
    }

    /// Takes back access that this pass made and no Secret records, since nothing would revoke it
    /// later. Older access may be in use by a Secret that was retained.
    pub(super) async fn abandon_grant(&mut self, common: &Common<'_>) {
        let (Some(mint), Some(grant)) = (&common.route.mint, &common.grant) else { return };
        if !common.is_new_grant || self.uses(grant) {
            return;
        }
        let revocation = remote::within_deadline(PROBE.deadline, async {
            access::revoke(&remote::connect(common.route.server.expose(), &mint.with).await?, grant)
                .await
        });
        if let Err(failure) = self.remotely(revocation).await {
            tracing::warn!(grant = grant.id, %failure, "cannot revoke an unused token");
        }
    }

    async fn set_up_access(
        &mut self,
        intent: &Intent,
        common: &mut Common<'_>,
        targets: &[Target],
    ) -> Result<(), Problem> {
        let route = &common.route;
        let has_server = |target: &Target| {
            target
                .stored
                .as_ref()
                .is_some_and(|s| plan::is_same_server(&s.secret.server(), route.server.expose()))
        };
        if intent.server.is_some() && !targets.iter().all(has_server) {
            self.remotely(mint::verify_override(route)).await?;
        }
        let (Some(mint), Some(grant)) = (&route.mint, &common.grant) else { return Ok(()) };
        let current = self.current_token(common);
        let token = match (
            self.remotely(mint::token(
                route,
                mint,
                grant,
                current.as_ref(),
                &mut common.is_new_grant,
            ))
            .await,
            current,
        ) {
            (Ok(token), _) => token,
            (Err(failure), Some(current)) if failure.is_about_request() => {
                self.report.problems.push(failure.into());
                current
            }
            // The token that Argo CD has may well be fine, and labels should still flow.
            (Err(failure), Some(current)) => {
                self.report
                        .notes
                        .push(format!("the token is kept, but could not be checked with the source's credential: {failure}"));
                self.report.degraded = true;
                current
            }
            (Err(failure), None) => {
                if failure.is_about_request() {
                    self.abandon_grant(common).await;
                }
                return Err(failure.into());
            }
        };
        self.report.recheck_within(status::jitter(common.settings.check_interval));
        if let Some(ttl) = mint.request.ttl {
            self.recheck_at(access::renewal_time(&token, ttl));
        }
        common.route.config = Config { token, ..common.route.config.clone() };
        Ok(())
    }
}

async fn require_connection(common: &Common<'_>, namespaces: &[String]) -> Result<(), Problem> {
    let (route, mut candidate) = (&common.route, RawSecret::default());
    candidate.set(field::SERVER, route.server.expose().clone());
    candidate.set(field::NAMESPACES, namespaces.join(","));
    plan::set_config(&mut candidate, &route.config, None);
    let found = PROBE.run_settled(&candidate.into()).await;
    if found.state.is_success() {
        return Ok(());
    }
    Err(Reason::NotConnected.because(format!(
        "the policy requires a working connection first (probe.required): {}",
        found.message
    )))
}
