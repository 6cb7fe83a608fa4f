//! A grant: the account and the token that we set up for Argo CD in a workload cluster.
//!
//! It is stored JSON: add fields with defaults, and never rename one.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::is_default;
use super::{Fingerprint, RawSecret, keys, text, token};

pub const DEFAULT_NAMESPACE: &str = "kube-system";
/// The account that `argocd cluster add` uses too.
pub const SHARED_ACCOUNT: &str = "argocd-manager";
/// Starts the name of each token Secret. Argo CD's `rotate-auth` keeps it for its copy.
pub const TOKEN_PREFIX: &str = "argocd-manager-token-";

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Grant {
    /// Labels every object of the grant, and names a dedicated account.
    #[serde_with(skip_apply)]
    pub id: String,
    /// The account is this grant's alone, and not the shared one.
    pub dedicated: bool,
    /// The hub's Secret, as `name` and `key`, whose credential set it up.
    pub made_with: Option<(String, String)>,
    /// Where the account and the token are, if not in the default namespace.
    pub namespace: Option<String>,
    /// Ends the token Secret's name, and is never used twice. Format version 1 had none.
    pub suffix: Option<String>,
    pub renewal: Option<Renewal>,
    /// When the reconciler made the token Secret. Format version 1 had none.
    pub minted: Option<Timestamp>,
    /// A hash of the rights that were set up, kept only where they are not checked regularly.
    pub rights: Option<String>,
}

/// The grant of a Secret that no registration keeps: one that `add` made, or that was retained.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AddedGrant {
    #[serde(flatten)]
    pub grant: Grant,
    /// The kubeconfig context that it was made with, or empty.
    pub context: String,
    /// Tokens that `rotate` is about to mint or has replaced. Whoever finds them here revokes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<Grant>,
}

impl AddedGrant {
    pub fn new(grant: Grant, context: &str) -> Self {
        Self { grant, context: context.into(), unused: Vec::new() }
    }

    pub fn of(secret: &RawSecret) -> Option<Self> {
        let mut added: Self = serde_json::from_str(secret.annotation(keys::GRANT)?).ok()?;
        let own = &added.grant;
        added.unused.retain(|it| it.is_well_formed() && it.id == own.id && it.suffix != own.suffix);
        added.grant.is_well_formed().then_some(added)
    }

    pub fn note_on(&self, secret: &mut RawSecret) -> serde_json::Result<()> {
        secret.annotations.insert(keys::GRANT.into(), serde_json::to_string(self)?);
        Ok(())
    }
}

/// When an expiring token is due, by our own clock.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Renewal {
    pub at: Timestamp,
    /// The life that we asked for, which the server may not have granted.
    pub ttl_seconds: u64,
}

impl Renewal {
    pub fn ttl(self) -> Duration {
        Duration::from_secs(self.ttl_seconds)
    }
}

impl Grant {
    /// `holder` tells one hub's registration from all others. Each kind of access has an ID of its
    /// own, so that the old kind keeps working until the new one is in place.
    pub fn new(holder: &str, namespace: &str, dedicated: bool, expiring: bool) -> Self {
        let namespace = (namespace != DEFAULT_NAMESPACE).then(|| namespace.to_owned());
        let kind = [u8::from(dedicated), u8::from(expiring)];
        let parts =
            [holder.as_bytes(), &kind].into_iter().chain(namespace.iter().map(String::as_bytes));
        Self { id: Fingerprint::of(parts).hex(6), dedicated, namespace, ..Self::default() }
    }

    /// The grant of `holder` that a token Secret belongs to, if any does.
    pub fn of_token_secret(holder: &str, namespace: &str, name: &str) -> Option<Self> {
        let kinds = [(false, false), (false, true), (true, false), (true, true)];
        kinds.into_iter().find_map(|(dedicated, expiring)| {
            let grant = Self::new(holder, namespace, dedicated, expiring);
            let rest = name.strip_prefix(TOKEN_PREFIX)?.strip_prefix(&grant.id)?;
            let grant = Self { suffix: rest.strip_prefix('-').map(String::from), ..grant };
            (grant.token_secret() == name && grant.is_well_formed()).then_some(grant)
        })
    }

    /// The grant of `holder` that a token says it belongs to, if any.
    pub fn of_token(holder: &str, token: &str) -> Option<Self> {
        let claims = token::claims(token)?;
        Self::of_token_secret(holder, &claims.namespace, &claims.secret)
    }

    /// Anyone who can create a Secret can write a grant, but an ID is derived from its holder.
    pub fn is_held_by(&self, holder: &str) -> bool {
        let derived = Self::of_token_secret(holder, self.namespace(), &self.token_secret());
        derived.is_some_and(|derived| derived.id == self.id && derived.dedicated == self.dedicated)
    }

    /// Whether its names may go into a URL, a selector and a printed command.
    pub fn is_well_formed(&self) -> bool {
        let is_hex = |part: &String| {
            (1..=32).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        is_hex(&self.id) && self.suffix.iter().all(is_hex) && text::is_dns_label(self.namespace())
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }

    pub fn account(&self) -> String {
        if self.dedicated { format!("{SHARED_ACCOUNT}-{}", self.id) } else { SHARED_ACCOUNT.into() }
    }

    /// The Secret whose deletion revokes the token.
    pub fn token_secret(&self) -> String {
        match &self.suffix {
            Some(suffix) => format!("{TOKEN_PREFIX}{}-{suffix}", self.id),
            None => format!("{TOKEN_PREFIX}{}", self.id),
        }
    }

    /// Whether a token is the grant's, or the copy of it that `argocd cluster rotate-auth` made.
    pub fn has_token(&self, value: &str) -> bool {
        self.copy_named_by(value).is_some()
            || token::claims(value).is_some_and(|claims| claims.secret == self.token_secret())
    }

    pub fn selector(&self) -> String {
        format!("{}={}", keys::GRANT, self.id)
    }

    /// How a person revokes the token. `token` may be a copy that `rotate-auth` made in its place.
    pub fn how_to_revoke(&self, token: &str) -> String {
        let namespace = self.namespace();
        let own = self.token_secret();
        let name = self.copy_named_by(token).unwrap_or(own);
        let delete = format!(
            "delete Secret {namespace}/{name} in the cluster: {}",
            delete_command(namespace, &name)
        );
        match self.how_to_remove_account() {
            Some(remove) => format!("{delete}. Then, {remove}"),
            None => delete,
        }
    }

    /// `None` for the shared account, which others may use.
    pub fn how_to_remove_account(&self) -> Option<String> {
        const KINDS: &str = "secret,serviceaccount,role,rolebinding,clusterrole,clusterrolebinding";
        let command = format!("`kubectl delete -A -l {} {KINDS}`", self.selector());
        self.dedicated.then(|| {
            format!("unless the cluster is still registered, remove the account there: {command}")
        })
    }

    /// The Secret that a token names, if `argocd cluster rotate-auth` made it from this grant's.
    ///
    /// That command replaces the last part of the name with five random characters.
    pub fn copy_named_by(&self, token: &str) -> Option<String> {
        let claims = token::claims(token)?;
        let own = self.token_secret();
        let (stem, _) = own.rsplit_once('-')?;
        let ending = claims.secret.strip_prefix(stem)?.strip_prefix('-')?;
        let is_restored = ending.len() == 5 && text::is_dns_label(ending);
        (is_restored && claims.namespace == self.namespace()).then_some(claims.secret)
    }
}

pub fn delete_command(namespace: &str, secret: &str) -> String {
    format!("`kubectl -n {namespace} delete secret {secret} --ignore-not-found`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::token::tests::legacy;

    fn grant() -> Grant {
        Grant {
            suffix: Some("0a1b2c3d4e".into()),
            ..Grant::new("hub/team/edge", "argo", true, false)
        }
    }

    #[test]
    fn a_grant_of_format_version_1_is_read_and_written_as_it_was() {
        let stored = r#"{"id":"0123456789ab","dedicated":true,"madeWith":["edge","value"]}"#;
        let grant: Grant = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&grant).unwrap(), stored);
        assert_eq!(grant.token_secret(), "argocd-manager-token-0123456789ab");
        assert_eq!(grant.namespace(), "kube-system");
    }

    #[test]
    fn a_grant_is_held_only_by_the_registration_that_it_was_made_for() {
        assert!(grant().is_held_by("hub/team/edge"));
        assert!(!grant().is_held_by("hub/team/other") && !grant().is_held_by("other/team/edge"));
        for forged in [
            Grant { dedicated: false, ..grant() },
            Grant { namespace: None, ..grant() },
            Grant { suffix: Some("../../x".into()), ..grant() },
        ] {
            assert!(!forged.is_held_by("hub/team/edge"), "{forged:?}");
        }
        let token = legacy("argo", &grant().token_secret());
        assert_eq!(Grant::of_token("hub/team/edge", &token), Some(grant()));
    }

    #[test]
    fn only_a_copy_by_rotate_auth_counts_as_one() {
        let old = Grant { suffix: None, ..grant() };
        let copy = format!("{TOKEN_PREFIX}{}-x7k2p", grant().id);
        for (grant, namespace, name, is_restored) in [
            (grant(), "argo", &*copy, true),
            (old.clone(), "argo", "argocd-manager-token-x7k2p", true),
            (grant(), "other", &copy, false),
            (grant(), "argo", &grant().token_secret(), false),
            (old.clone(), "argo", "argocd-manager-token-0123456789ab", false),
            (old, "argo", "argocd-manager-long-lived-x7k2p", false),
        ] {
            assert_eq!(
                grant.copy_named_by(&legacy(namespace, name)).is_some(),
                is_restored,
                "{name}"
            );
        }
    }
}
