//! The token in an inbox that is about to be deleted. Pure.

use jiff::Timestamp;

use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, RawSecret, address, field};
use crate::controllers::registration::tenant;
use crate::controllers::revocation::{IssuedToken, Origin};
use crate::k8s::Key;
use crate::policy::{self, Facts, Policy};
use crate::source::join::{Invitation, NAMESPACE, Submission};

/// `None` unless `join` made the token for this invitation.
pub fn token(
    invitation: Invitation,
    submission: Submission,
    policy: &Policy,
) -> Option<IssuedToken> {
    let grant = Grant::of_token(invitation.uid, submission.token.expose())?;
    let server = address::redact(submission.server.expose());
    let own = submission.connection().ok().map(|connection| connection.endpoint());
    let own = own.filter(|own| may_contact(own, policy));
    Some(IssuedToken {
        registration: Key::new(NAMESPACE, invitation.name),
        origin: if own.is_some() { Origin::Joined } else { Origin::Denied },
        secrets: Vec::new(),
        server,
        grant,
        own,
    })
}

/// Whether every instance's rules would let a Secret have this server.
fn may_contact(endpoint: &Endpoint, policy: &Policy) -> bool {
    let server = endpoint.server.expose();
    let is_denied_in = |instance: &str| {
        let mut secret = RawSecret { namespace: instance.into(), ..RawSecret::default() };
        secret.set(field::SERVER, server.clone());
        secret.set_config(&endpoint.config);
        let findings = policy::evaluate(&secret.into(), None, policy, &Facts::at(Timestamp::now()));
        // A custom rule may be about anything, so its denial counts too.
        findings
            .iter()
            .any(|it| it.denies() && (it.field == field::SERVER || it.rule.starts_with("custom/")))
    };
    let tenant = tenant::of(NAMESPACE, policy);
    tenant.is_ok_and(|own| own.is_none_or(|own| tenant::check_server(own, server).is_ok()))
        && !policy.instances().iter().any(|instance| is_denied_in(&instance.namespace))
}
