//! What a pass does in the workload cluster.

use super::{Common, Pass, Target};
use crate::cluster::Redacted;
use crate::cluster::config::Config;
use crate::register::intent::Intent;
use crate::register::{Problem, mint, plan, status};
use crate::remote::access;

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
            let same_cluster =
                plan::is_same_server(&stored.secret.server(), common.route.server.expose())
                    || !config.tls.ca.is_empty() && config.tls.ca == common.route.config.tls.ca;
            same_cluster.then(|| config.token.clone())
        })
    }

    /// Does what has to be done in the workload cluster, and puts a minted token in the route.
    pub(super) async fn visit(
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
        let token =
            match (self.remotely(mint::token(route, mint, grant, current.as_ref())).await, current)
            {
                (Ok(token), _) => token,
                // The token that Argo CD has may well be fine, and labels should still flow.
                (Err(failure), Some(current)) => {
                    self.report
                        .notes
                        .push(format!("the token is kept, but could not be checked: {failure}"));
                    self.report.degraded = true;
                    current
                }
                (Err(failure), None) => return Err(failure.into()),
            };
        self.report.recheck_within(status::jitter(common.settings.check_interval));
        if let Some(ttl) = mint.request.ttl {
            self.recheck_at(access::renewal_time(&token, ttl));
        }
        common.route.config = Config { token, ..common.route.config.clone() };
        Ok(())
    }
}
