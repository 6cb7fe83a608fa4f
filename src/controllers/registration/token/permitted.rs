//! The calls to a server that a plan permits: verify its address, reuse or mint a token, connect.

use std::sync::OnceLock;

use jiff::Timestamp;

use super::{Access, DEADLINE, rotation, stored_token};
use crate::api::{Problem, Reason};
use crate::cluster::config::Config;
use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, Redacted, address, keys};
use crate::controllers::registration::desired::Desired;
use crate::controllers::registration::limits::Turn;
use crate::controllers::registration::plan::{Permit, Planned};
use crate::controllers::registration::render::Credential;
use crate::controllers::registration::route::{Mint, Route};
use crate::controllers::registration::{Registrar, target};
use crate::controllers::revocation::{IssuedToken, Origin};
use crate::k8s::StoredSecret;
use crate::workload::connectivity::State;
use crate::workload::probe::{self, Probe, ProbeFrom};
use crate::workload::token::{self, Found, Issuer, Token, renewal};
use crate::workload::{Dial, Failure, within_deadline};

pub struct PermittedCalls<'a> {
    registrar: &'a Registrar,
    desired: &'a Desired<'a>,
    plans: &'a [Planned],
    route: &'a Route,
    dial: &'a dyn Dial,
    /// The administrator's credential, if one has had to be requested.
    pub issued_admin: OnceLock<Endpoint>,
}

impl<'a> PermittedCalls<'a> {
    pub fn new(
        registrar: &'a Registrar,
        desired: &'a Desired,
        plans: &'a [Planned],
        permit: &'a Permit,
    ) -> Self {
        let dial = &*registrar.workloads.0;
        Self {
            registrar,
            desired,
            plans,
            route: permit.route(),
            dial,
            issued_admin: OnceLock::new(),
        }
    }

    pub fn is_needed(&self) -> bool {
        self.route.mint.is_some() || self.has_new_override() || self.must_connect_first()
    }

    /// Also says whether a token was asked for.
    pub async fn run(&self) -> (Access, bool) {
        if let Err(problem) = self.verify_override().await {
            return (Access::Failed(problem), false);
        }
        let (access, has_minted) = match self.route.mint.as_deref().zip(self.route.grant.as_ref()) {
            Some((mint, grant)) => self.ensure_token(mint, grant).await,
            None => (Access::Ready(Credential::copied(self.route).into()), false),
        };
        match &access {
            Access::Ready(credential)
                if let Err(problem) = self.require_connection(credential).await =>
            {
                (Access::Failed(problem), has_minted)
            }
            _ => (access, has_minted),
        }
    }

    async fn ensure_token(&self, mint: &Mint, wanted: &Grant) -> (Access, bool) {
        let stored_tokens = self.stored_tokens(mint, wanted);
        // Taken before dialling, so that the reconciles that wait hold no connection.
        let turn = if stored_tokens.is_empty() {
            let server = self.route.endpoint.server.expose();
            self.registrar.limits.turn_to_mint(&self.desired.key().namespace, server).await
        } else {
            Turn::default()
        };
        // Boxed only now, so that a reconcile that waits for its turn stays small.
        Box::pin(self.reuse_or_mint(mint, wanted, stored_tokens, turn)).await
    }

    async fn reuse_or_mint(
        &self,
        mint: &Mint,
        wanted: &Grant,
        stored_tokens: Vec<(&StoredSecret, Token)>,
        mut turn: Turn,
    ) -> (Access, bool) {
        let ready = |token: Token| {
            let grant = Grant {
                made_with: wanted.made_with.clone(),
                rights: wanted.rights.clone(),
                ..token.grant
            };
            let config = self.route.endpoint.with_token(token.value).config;
            Access::Ready(Credential { config, grant: Some(grant) }.into())
        };
        let mut admin = &mint.admin;
        if let Some(issuer) = &mint.issuer {
            let working = self.working_token(mint, wanted, stored_tokens.first());
            match within_deadline(DEADLINE, working).await {
                Ok(Some(token)) => return (ready(token), false),
                Ok(None) => {}
                Err(failure) => return (self.unchecked(failure), false),
            }
            match issuer.issue(&self.registrar.client).await {
                Ok(issued) => {
                    admin = self.issued_admin.get_or_init(|| with_credential(admin, issued))
                }
                Err(problem) => return (Access::Failed(problem), false),
            }
        }
        let admin = match within_deadline(DEADLINE, self.dial.dial(admin)).await {
            Ok(admin) => admin,
            Err(failure) => return (self.unchecked(failure), false),
        };
        let issuer = Issuer { admin: &admin, request: &mint.request };
        for (secret, stored) in stored_tokens {
            match within_deadline(DEADLINE, self.reuse(&issuer, secret, &stored)).await {
                Ok(Some(token)) => {
                    let is_renewed = token.value != stored.value;
                    return (ready(token), is_renewed);
                }
                Ok(None) => {}
                Err(failure) => return (self.unchecked(failure), false),
            }
        }
        let minted = Timestamp::from_second(Timestamp::now().as_second()).ok();
        let grant = Grant { minted, ..token::with_new_name(wanted) };
        let check = within_deadline(DEADLINE, issuer.check(&grant));
        if let Err(failure) = turn.release_if_slow(check).await {
            return (Access::Failed(failure.into()), false);
        }
        (self.mint(&issuer, &grant).await.map_or_else(Access::Failed, ready), true)
    }

    /// A stored token that needs nothing from an administrator: it is accepted, it is not due, and
    /// it has the rights that are asked for.
    async fn working_token(
        &self,
        mint: &Mint,
        wanted: &Grant,
        first_choice: Option<&(&StoredSecret, Token)>,
    ) -> Result<Option<Token>, Failure> {
        let Some((secret, stored)) = first_choice else { return Ok(None) };
        let is_due =
            mint.request.ttl.is_some_and(|ttl| renewal::due(stored, ttl) <= Timestamp::now());
        let probed = self.registrar.connections.of(&secret.secret);
        let has_lost_rights = probed.is_some_and(|result| result.state == State::Forbidden);
        let is_settled = self.is_at_route(secret)
            && stored.grant.rights == wanted.rights
            && !is_due
            && !has_lost_rights;
        let Some(untried) = Found::Same.into_untried(stored).filter(|_| is_settled) else {
            return Ok(None);
        };
        match untried.try_at(self.dial, &self.route.endpoint).await {
            Err(Failure::TokenRefused) => Ok(None),
            tried => tried.map(Some),
        }
    }

    /// The tokens that this kind of grant has in our Secrets, the likeliest to be alive first. One
    /// that is to be rotated is left out.
    fn stored_tokens(&self, mint: &Mint, wanted: &Grant) -> Vec<(&StoredSecret, Token)> {
        let secrets = self.plans.iter().filter_map(|planned| planned.target.stored());
        let tokens = secrets.clone().filter_map(|secret| Some((secret, stored_token(secret)?)));
        let mut tokens: Vec<_> = tokens.collect();
        tokens.retain(|(_, Token { grant, .. })| {
            grant.id == wanted.id
                && grant.namespace == wanted.namespace
                && grant.dedicated == wanted.dedicated
        });
        let now = Timestamp::now();
        tokens.retain(|(secret, Token { grant, .. })| {
            mint.rotate_every.is_none_or(|every| rotation::due(grant, secret, every) > now)
                && !secrets.clone().any(|it| rotation::is_requested(grant, it))
        });
        tokens.sort_by_key(|(secret, Token { grant, .. })| {
            std::cmp::Reverse((
                self.is_at_route(secret),
                grant.minted,
                grant.renewal.map(|it| it.at),
            ))
        });
        tokens.dedup_by(|(_, a), (_, b)| a.value == b.value);
        tokens
    }

    /// The stored token or its renewal, if the cluster has it and the route's server accepts it.
    async fn reuse(
        &self,
        issuer: &Issuer<'_>,
        secret: &StoredSecret,
        stored: &Token,
    ) -> Result<Option<Token>, Failure> {
        let is_moved = !self.is_at_route(secret);
        let probed = self.registrar.connections.of(&secret.secret);
        let is_suspect =
            is_moved || probed.is_some_and(|result| result.state == State::Unauthorized);
        let found = issuer.find(stored, is_moved).await?;
        if matches!(found, Found::Same) && !is_suspect {
            return Ok(Some(stored.clone()));
        }
        let is_renewal = matches!(found, Found::Other(_)) && issuer.request.ttl.is_some();
        let Some(untried) = found.into_untried(stored) else { return Ok(None) };
        match untried.try_at(self.dial, &self.route.endpoint).await {
            // The cluster may have a new signing key, and then a new token works.
            Err(Failure::TokenRefused) if !is_renewal => Ok(None),
            tried => tried.map(Some),
        }
    }

    async fn mint(&self, issuer: &Issuer<'_>, grant: &Grant) -> Result<Token, Problem> {
        let key = self.desired.key();
        let issued = IssuedToken {
            registration: key.clone(),
            origin: Origin::Minted(key.clone()),
            server: address::redact(self.route.endpoint.server.expose()),
            grant: grant.clone(),
            secrets: self.plans.iter().filter_map(|planned| planned.target.key()).collect(),
            own: None,
        };
        self.registrar.revoker.record(issued.clone()).await?;
        let account_uid = match within_deadline(DEADLINE, issuer.ensure_account(grant)).await {
            Ok(uid) => uid,
            Err(failure) => {
                // There is no token to report, but part of a dedicated account may have been made.
                let no_token = Redacted::default();
                let _ =
                    within_deadline(DEADLINE, token::revoke(issuer.admin, grant, &no_token)).await;
                self.registrar.revoker.forget(&issued).await?;
                return Err(failure.into());
            }
        };
        let annotations = [
            (keys::HUB.into(), self.desired.hub_id.into()),
            (keys::REGISTRATION.into(), key.to_string()),
        ];
        let minted = async {
            let untried = issuer.mint(grant, &account_uid, annotations.into()).await?;
            untried.try_at(self.dial, &self.route.endpoint).await
        };
        Ok(within_deadline(DEADLINE, minted).await?)
    }

    /// A failure is only a note while every Secret already has a token for this server.
    fn unchecked(&self, failure: Failure) -> Access {
        let has_token = |planned: &Planned| {
            planned.target.owned().is_some_and(|it| Credential::kept(self.route, it).is_some())
        };
        let is_final = failure.is_about_request() || failure == Failure::TokenRefused;
        if !is_final && self.permitted().all(has_token) {
            Access::Unchecked(failure)
        } else {
            Access::Failed(failure.into())
        }
    }

    fn permitted(&self) -> impl Iterator<Item = &Planned> {
        self.plans.iter().filter(|planned| planned.plan.follows_route())
    }

    fn is_at_route(&self, stored: &StoredSecret) -> bool {
        self.route.endpoint.is_at(&stored.secret.server())
    }

    fn has_new_override(&self) -> bool {
        self.route.is_overridden
            && !self.permitted().all(|it| it.target.stored().is_some_and(|it| self.is_at_route(it)))
    }

    /// Refuses an address that answers with a certificate which the source's CA does not verify.
    /// An address that does not answer passes: Argo CD will hold it to the same CA.
    async fn verify_override(&self) -> Result<(), Problem> {
        if !self.has_new_override() {
            return Ok(());
        }
        let handshake = async {
            probe::version(&self.dial.dial(&self.route.endpoint.without_credentials()).await?).await
        };
        match within_deadline(DEADLINE / 2, handshake).await {
            Err(Failure::Tls(cause)) => Err(Reason::ServerUnverified
                .because(format!("the server override is refused: {cause}"))),
            _ => Ok(()),
        }
    }

    fn must_connect_first(&self) -> bool {
        self.desired.settings.requires_connection
            && target::in_status(self.desired.registration).next().is_none()
            && self.plans.iter().all(|planned| planned.target.stored().is_none())
    }

    async fn require_connection(&self, credential: &Credential) -> Result<(), Problem> {
        if !self.must_connect_first() {
            return Ok(());
        }
        let endpoint = Endpoint {
            server: self.route.endpoint.server.clone(),
            config: credential.config.clone(),
        };
        let namespaces =
            self.desired.settings.namespaces(&self.desired.registration.spec.namespaces);
        let probe = Probe { dial: self.dial, from: ProbeFrom::Hub, deadline: DEADLINE };
        let found = probe.run_waiting_for_rbac(&endpoint, &namespaces).await;
        if found.state.is_success() {
            return Ok(());
        }
        Err(Reason::NotConnected.because(format!(
            "the policy requires a working connection first (probe.required): {}",
            found.message
        )))
    }
}

/// The address and the CA stay those that the plan was made for.
fn with_credential(endpoint: &Endpoint, issued: Config) -> Endpoint {
    let mut endpoint = endpoint.with_token(issued.token);
    (endpoint.config.tls.cert, endpoint.config.tls.key) = (issued.tls.cert, issued.tls.key);
    endpoint
}
