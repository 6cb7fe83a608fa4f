//! Validates, dry-runs and applies a command's change to a cluster Secret.
//!
//! A change is judged here by the core, and then by the hub in a dry run, so that the hub's own
//! policy and RBAC have their say before anything is changed anywhere.

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::{DeleteParams, PostParams};
use kube::core::Request;

use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::instance::{Instance, InstanceArgs, failed};
use crate::cli::hub::{HubArgs, live};
use crate::cli::terminal::output;
use crate::cli::{choose_policy, refuse, summary};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::forecast::Impact;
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
    policy: Policy,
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
        Ok(Writer { secrets, instance, dry_run: self.dry_run, policy })
    }
}

impl Writer {
    /// By name, server or Secret.
    pub async fn find(&self, cluster: &str) -> anyhow::Result<StoredSecret> {
        self.read(&self.instance.find(&self.secrets, cluster)?.name).await
    }

    pub async fn read(&self, name: &str) -> anyhow::Result<StoredSecret> {
        let object = self.instance.api().get(name).await;
        let object = object.map_err(failed(format!("read Secret {name}")))?;
        Ok(object.into())
    }

    /// The Secret as the webhook would complete it.
    pub fn with_defaults(&self, mut next: RawSecret, old: Option<&ClusterSecret>) -> ClusterSecret {
        defaults::apply(&mut next, old.map(ClusterSecret::raw), &self.policy, None);
        next.into()
    }

    /// Shows the warnings, and returns what the change would do to Applications if that is known.
    pub async fn review(&self, change: Change<'_>) -> anyhow::Result<Option<Impact>> {
        let facts = self.facts(change).await?;
        let findings = match change.sides() {
            (before, Some(next)) => policy::evaluate(next, before, &self.policy, &facts),
            (_, None) => policy::evaluate_deletion(change.subject(), &self.policy, &facts),
        };
        let (denials, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|f| f.denies());
        if !denials.is_empty() {
            denials.iter().for_each(output::error);
            let title = summary::title(change.subject());
            refuse!("the policy denies this for {title}");
        }
        let mut warnings: BTreeSet<_> =
            warnings.iter().filter(|it| !it.is_audit_only).map(ToString::to_string).collect();
        warnings.extend(self.send(change, true).await?);
        warnings.iter().for_each(output::warning);
        Ok(facts.impact)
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
        let projects = if has_project { live::projects(client, namespace).await } else { None };
        let argo_apps = if before.is_some() {
            live::argo_apps(client, namespace, &self.policy).await?
        } else {
            None
        };
        let view = InstanceView {
            secrets: &UniquenessIndex::of(&self.secrets),
            projects: projects.as_ref(),
            argo_apps: argo_apps.as_ref(),
        };
        let names = before.map(|before| view.duplicates_of(before)).unwrap_or_default();
        let duplicates: Vec<_> =
            self.secrets.iter().filter(|it| names.contains(&it.name)).cloned().collect();
        let identity = Identity::of(change.subject());
        let write = Write { identity: &identity, before, after, duplicates: &duplicates };
        Ok(view.add_facts(&write, Facts::at(jiff::Timestamp::now())))
    }

    /// Returns the hub's warnings, which the typed client would drop.
    async fn send(&self, change: Change<'_>, dry_run: bool) -> anyhow::Result<Vec<String>> {
        let subject = change.subject();
        let namespace = &self.instance.namespace;
        let writing = || failed(format!("write Secret {}", subject.id()));
        let request = change.request(dry_run)?.map(Into::into);
        let (head, body) =
            self.instance.client.send(request).await.map_err(writing())?.into_parts();
        if head.status.is_success() {
            let headers = head.headers.get_all(http::header::WARNING);
            return Ok(headers.iter().map(|header| warning_text(header.as_bytes())).collect());
        }
        let body = body.collect_bytes().await.map_err(writing())?;
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or("no reason given");
        let id = subject.id();
        match (head.status.as_u16(), change) {
            (409, Change::Create(_)) => {
                refuse!("Secret {id} exists, and is not this cluster; choose another --name")
            }
            (409, _) => bail!("Secret {id} was changed meanwhile; run the command again"),
            (404, Change::Create(_)) => bail!(
                "the hub has no namespace {namespace}; name Argo CD's with -n, and the hub with \
                 --hub-context"
            ),
            // Other admission controllers deny with any status.
            (code, _) if code == 422 || message.contains(" denied ") => {
                refuse!("the hub refuses this: {message}")
            }
            (code, _) => bail!("cannot write Secret {id}: {message} (HTTP {code})"),
        }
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
