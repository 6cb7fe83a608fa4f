//! Validates, dry-runs and applies a command's change to a cluster Secret.
//!
//! A change is judged here by the core, and then by the hub in a dry run, so that the hub's own
//! policy and RBAC have their say before anything is changed anywhere.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::{DeleteParams, PostParams};
use kube::core::Request;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::instance::{Instance, InstanceArgs, NotFound, explain_outage, failed};
use crate::cli::hub::{HubArgs, live};
use crate::cli::summary::missing::{self, Missing};
use crate::cli::terminal::output;
use crate::cli::{Refusal, choose_policy, summary};
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::forecast::{ArgoApps, Impact};
use crate::k8s::StoredSecret;
use crate::policy::{
    self, Facts, Identity, InstanceView, Policy, UniquenessIndex, Write, defaults,
};

#[derive(clap::Args)]
pub struct WriterArgs {
    #[command(flatten)]
    instance: InstanceArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Check everything, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub struct Writer {
    pub instance: Instance,
    /// The instance's cluster Secrets.
    pub secrets: Vec<RawSecret>,
    pub dry_run: bool,
    pub policy: Policy,
    uniqueness: UniquenessIndex,
    /// These are read when a review first needs them.
    argo_apps: OnceCell<Option<ArgoApps>>,
    projects: OnceCell<Option<HashSet<String>>>,
    /// The Secrets as the changes reviewed so far would leave them.
    reviewed: Mutex<HashMap<String, RawSecret>>,
}

/// What would come of a change that is admitted.
pub struct Review {
    /// `None` where Applications cannot be seen.
    pub impact: Option<Impact>,
    pub warnings: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Create(&'a ClusterSecret),
    Update(&'a StoredSecret, &'a ClusterSecret),
    Delete(&'a StoredSecret),
}

impl WriterArgs {
    pub async fn open(&self, hub: &HubArgs) -> anyhow::Result<Writer> {
        let chosen = self.policy.given()?;
        let instance = self.instance.connect(hub).await?;
        let secrets = instance.secrets().await?;
        let policy = choose_policy::given_or_installed(chosen, &instance.client).await.policy;
        Ok(Writer {
            uniqueness: UniquenessIndex::of(&secrets),
            argo_apps: OnceCell::new(),
            projects: OnceCell::new(),
            reviewed: Mutex::default(),
            dry_run: self.dry_run,
            secrets,
            instance,
            policy,
        })
    }
}

impl Writer {
    /// By name, server or Secret.
    pub async fn find(&self, cluster: &str) -> anyhow::Result<StoredSecret> {
        match self.instance.find(&self.secrets, cluster) {
            Ok(secret) => self.read(&secret.name).await,
            Err(error) if error.is::<NotFound>() => {
                Err(self.why_missing(cluster).await.map_or(error, Into::into))
            }
            Err(error) => Err(error),
        }
    }

    async fn why_missing(&self, cluster: &str) -> Option<NotFound> {
        let Instance { client, namespace } = &self.instance;
        let all = missing::find(client, Some(namespace), &self.secrets, &self.policy).await;
        let Missing { name, reason, .. } = all.iter().find(|it| it.is_called(cluster))?;
        Some(NotFound(format!(
            "Argo CD does not have cluster {name}: {reason}; `clusterwarden get` says what to do"
        )))
    }

    pub async fn read(&self, name: &str) -> anyhow::Result<StoredSecret> {
        let object = self.instance.api().get(name).await;
        let object = object.map_err(failed(format!("read Secret {name}")))?;
        Ok(object.into())
    }

    /// The name of another Secret that was added with the same token, as a copy is.
    pub fn other_user_of(&self, grant: &Grant, secret: &RawSecret) -> Option<&str> {
        let has_token = |other: &&RawSecret| {
            AddedGrant::of(other).is_some_and(|it| it.grant.token_secret() == grant.token_secret())
        };
        self.secrets.iter().filter(|it| it.name != secret.name).find(has_token).map(|it| &*it.name)
    }

    /// The Secret as the webhook would complete it.
    pub fn with_defaults(&self, mut next: RawSecret, old: Option<&ClusterSecret>) -> ClusterSecret {
        defaults::apply(&mut next, old.map(ClusterSecret::raw), &self.policy, None);
        next.into()
    }

    /// Shows the warnings, and returns what the change would do to Applications if that is known.
    pub async fn review(&self, change: Change<'_>) -> anyhow::Result<Option<Impact>> {
        let Review { impact, warnings } = self.review_silently(change).await?;
        warnings.iter().for_each(output::warning);
        Ok(impact)
    }

    pub async fn review_silently(&self, change: Change<'_>) -> anyhow::Result<Review> {
        let facts = self.facts(change).await?;
        let findings = match change.sides() {
            (before, Some(next)) => policy::evaluate(next, before, &self.policy, &facts),
            (_, None) => policy::evaluate_deletion(change.subject(), &self.policy, &facts),
        };
        let (denials, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|f| f.denies());
        if !denials.is_empty() {
            let message =
                format!("the policy denies this for {}:", summary::title(change.subject()));
            let causes = denials.iter().map(ToString::to_string).collect();
            return Err(Refusal { message, causes }.into());
        }
        let mut warnings: BTreeSet<_> =
            warnings.iter().filter(|it| !it.is_audit_only).map(ToString::to_string).collect();
        warnings.extend(self.send(change, true).await?);
        if let Change::Update(_, next) = change {
            self.reviewed.lock().insert(next.name.clone(), next.raw().clone());
        }
        Ok(Review { impact: facts.impact, warnings })
    }

    /// Under `--dry-run`, the review was all that there is to do.
    pub async fn commit(&self, change: Change<'_>) -> anyhow::Result<()> {
        if !self.dry_run {
            self.send(change, false).await?;
        }
        Ok(())
    }

    /// `done` completes "cluster edge ...".
    pub fn announce(&self, secret: &RawSecret, done: &str) -> anyhow::Result<()> {
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        output::print(format!("{} {done}{suffix}\n", summary::title(secret)))
    }

    async fn facts(&self, change: Change<'_>) -> anyhow::Result<Facts> {
        let Instance { client, namespace } = &self.instance;
        let (before, after) = change.sides();
        let (before, after) = (before.map(ClusterSecret::raw), after.map(ClusterSecret::raw));
        let has_project = after.is_some_and(|after| !after.bytes(field::PROJECT).is_empty());
        let mut view = InstanceView { secrets: &self.uniqueness, projects: None, argo_apps: None };
        if has_project {
            view.projects =
                self.projects.get_or_init(|| live::projects(client, namespace)).await.as_ref();
        }
        if before.is_some() {
            let read = || live::argo_apps(client, namespace, &self.policy);
            view.argo_apps = self.argo_apps.get_or_try_init(read).await?.as_ref();
        }
        let names = before.map(|before| view.duplicates_of(before)).unwrap_or_default();
        let duplicates = self.secrets.iter().filter(|it| names.contains(&it.name));
        let duplicates: Vec<_> =
            duplicates.map(|it| self.reviewed.lock().get(&it.name).unwrap_or(it).clone()).collect();
        let identity = Identity::of(change.subject());
        let write = Write { identity: &identity, before, after, duplicates: &duplicates };
        Ok(view.add_facts(&write, Facts::at(jiff::Timestamp::now())))
    }

    /// Returns the hub's warnings, which the typed client would drop.
    async fn send(&self, change: Change<'_>, dry_run: bool) -> anyhow::Result<Vec<String>> {
        let subject = change.subject();
        let writing = || failed(format!("write Secret {}", subject.id()));
        let request = change.request(dry_run)?.map(Into::into);
        let (head, body) =
            self.instance.client.send(request).await.map_err(writing())?.into_parts();
        if head.status.is_success() {
            let headers = head.headers.get_all(http::header::WARNING);
            return Ok(headers.iter().map(|header| warning_text(header.as_bytes())).collect());
        }
        let body = body.collect_bytes().await.map_err(writing())?;
        let status = serde_json::from_slice(&body).unwrap_or_default();
        Err(refusal(head.status.as_u16(), &status, change))
    }
}

/// The hub's answer to a write that it did not take.
fn refusal(code: u16, status: &Value, change: Change) -> anyhow::Error {
    let message = status["message"].as_str().unwrap_or("no reason given");
    let (id, namespace) = (change.subject().id(), &change.subject().namespace);
    let refused = |message, causes| Refusal { message, causes }.into();
    match (code, change) {
        (409, Change::Create(_)) => refused(
            format!("Secret {id} exists, and is not this cluster; choose another --name"),
            Vec::new(),
        ),
        (409, _) => anyhow!("Secret {id} was changed meanwhile; run the command again"),
        (404, Change::Create(_)) => anyhow!(
            "the hub has no namespace {namespace}; name Argo CD's with -n, and the hub with \
             --hub-context"
        ),
        _ if let Some(outage) = explain_outage(message) => {
            anyhow!("cannot write Secret {id}: {outage}")
        }
        _ if let Some(causes) = status["details"]["causes"].as_array().filter(|_| code == 422) => {
            let line = |it: &Value| {
                Some(format!("{}: {}", it["field"].as_str()?, it["message"].as_str()?))
            };
            let causes =
                causes.iter().map(|it| line(it).unwrap_or_else(|| message.into())).collect();
            refused(
                format!("the hub refuses this for {}:", summary::title(change.subject())),
                causes,
            )
        }
        // Other admission controllers deny with any status.
        _ if code == 422 || message.contains(" denied ") => {
            refused(format!("the hub refuses this: {message}"), Vec::new())
        }
        _ => anyhow!("cannot write Secret {id}: {message} (HTTP {code})"),
    }
}

impl<'a> Change<'a> {
    pub fn to(next: &'a ClusterSecret, from: Option<&'a StoredSecret>) -> Self {
        from.map_or(Self::Create(next), |stored| Self::Update(stored, next))
    }

    /// The Secret before and after.
    fn sides(self) -> (Option<&'a ClusterSecret>, Option<&'a ClusterSecret>) {
        match self {
            Self::Create(next) => (None, Some(next)),
            Self::Update(stored, next) => (Some(&stored.secret), Some(next)),
            Self::Delete(stored) => (Some(&stored.secret), None),
        }
    }

    fn subject(self) -> &'a ClusterSecret {
        match self {
            Self::Create(next) | Self::Update(_, next) => next,
            Self::Delete(stored) => &stored.secret,
        }
    }

    fn request(self, dry_run: bool) -> anyhow::Result<http::Request<Vec<u8>>> {
        let RawSecret { namespace, name, .. } = self.subject().raw();
        let secrets = Request::new(Secret::url_path(&(), Some(namespace)));
        let params = PostParams { dry_run, field_manager: Some("clusterwarden-cli".into()) };
        let body = |next: &ClusterSecret, rest| serde_json::to_vec(&next.put_in(rest));
        let request = match self {
            Self::Create(next) => secrets.create(&params, body(next, Secret::default())?),
            Self::Update(stored, next) => {
                secrets.replace(name, &params, body(next, stored.rest.clone())?)
            }
            Self::Delete(stored) => {
                let preconditions = Some(stored.unchanged());
                secrets.delete(name, &DeleteParams { dry_run, preconditions, ..Default::default() })
            }
        };
        request.context("cannot build the request")
    }
}

/// The header reads `299 - "text"`, with quotes and backslashes escaped as in JSON.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    serde_json::from_str(header.trim_start_matches("299 - ")).unwrap_or_else(|_| header.into())
}
