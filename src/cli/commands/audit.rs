//! `clusterwarden audit`: judges the Secrets that a hub already stores.
//!
//! A first pass learns who holds each server and name, and a second judges. So no more than a
//! page of credentials is in memory at a time.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::cli::choose_policy::{Chosen, PolicyArgs};
use crate::cli::hub::live::{self, ReadError, for_each};
use crate::cli::hub::{self, HubArgs};
use crate::cli::report::{AuditRecord, Entry, Failure, Format, Report};
use crate::cli::{Outcome, choose_policy};
use crate::cluster::{RawSecret, field, text};
use crate::config::Mode;
use crate::k8s::list;
use crate::policy::{self, Identity, Policy, UniquenessIndex};

/// Check the cluster Secrets of a live hub
///
/// This needs only the right to list Secrets, and AppProjects if it is to check projects. It
/// uses the hub's own Policy and Guardrails if you may read them. Exits
/// with 0 if nothing is denied, 1 if something is, and 2 if the hub could not be read.
#[derive(clap::Args)]
pub struct Args {
    /// Argo CD's namespace [default: those of the policy's instances]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Exit with 2 also if there is no cluster Secret to check
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Also count the Secrets and their findings by the value of this label
    #[arg(long, value_name = "LABEL")]
    group_by: Option<String>,
    /// Judge as if the Policy and every Guardrail had this mode
    #[arg(long)]
    mode: Option<Mode>,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let chosen = args.policy.given()?;
    let client = hub::client(hub.config().await?)?;
    let Chosen { policy, origin } = choose_policy::given_or_installed(chosen, &client).await;
    let policy = policy.with_mode(args.mode);
    let namespaces = match args.namespace {
        Some(namespace) => vec![namespace],
        None => policy.instances().iter().map(|instance| instance.namespace.clone()).collect(),
    };
    let record = AuditRecord::new(origin, args.mode, args.group_by);
    let mut audit = Audit { client, policy, record, report: Report::default() };
    audit.report.scope = match &namespaces[..] {
        _ if args.all_namespaces => "all namespaces".to_owned(),
        [namespace] => format!("namespace {}", text::printable(namespace)),
        several => format!("namespaces {}", several.join(", ")),
    };
    if args.all_namespaces {
        let result = audit.everywhere(namespaces).await;
        audit.note_failure(result, "all namespaces");
    } else {
        for namespace in &namespaces {
            let result = audit.within(namespace).await;
            let is_hub_down = result.as_ref().is_err_and(|error| error.status().is_none());
            audit.note_failure(result, &format!("namespace {namespace}"));
            if is_hub_down {
                break;
            }
        }
    }
    let mut report = Report { audit: Some(audit.record), ..audit.report };
    let cause = format!("there are no cluster Secrets in {}", report.scope);
    let fix = if args.all_namespaces {
        "if Argo CD runs on another cluster, name it with --context"
    } else {
        "name Argo CD's namespace with -n, or search them all with -A"
    };
    report.say_if_nothing_was_checked(args.strict, &cause, fix);
    report.print(args.output)
}

struct Audit {
    client: Client,
    policy: Policy,
    record: AuditRecord,
    report: Report,
}

/// What the first pass learns of a namespace.
#[derive(Default)]
struct NamespaceIndex {
    uniqueness: UniquenessIndex,
    uses_projects: bool,
}

impl NamespaceIndex {
    fn add(&mut self, secret: &RawSecret) {
        self.uniqueness.insert(&Identity::of(secret));
        self.uses_projects |= !secret.bytes(field::PROJECT).is_empty();
    }
}

impl Audit {
    async fn within(&mut self, namespace: &str) -> Result<(), ReadError> {
        let mut index = NamespaceIndex::default();
        let secrets = list::cluster_secrets(Api::namespaced(self.client.clone(), namespace));
        for_each(secrets, |secret: RawSecret| index.add(&secret)).await?;
        self.judge(namespace, &index).await
    }

    /// Other Secrets are read only where Argo CD is expected, or shows itself by having a cluster.
    async fn everywhere(&mut self, expected: Vec<String>) -> Result<(), ReadError> {
        let mut indexes: BTreeMap<_, _> =
            expected.into_iter().map(|namespace| (namespace, NamespaceIndex::default())).collect();
        for_each(list::cluster_secrets(Api::all(self.client.clone())), |secret: RawSecret| {
            indexes.entry(secret.namespace.clone()).or_default().add(&secret);
        })
        .await?;
        for (namespace, index) in &indexes {
            self.judge(namespace, index).await?;
        }
        Ok(())
    }

    async fn judge(&mut self, namespace: &str, index: &NamespaceIndex) -> Result<(), ReadError> {
        let projects =
            if index.uses_projects { live::projects(&self.client, namespace).await } else { None };
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let secrets = list::cluster_secrets(api.clone()).chain(list::unlabelled_secrets(api));
        let Self { policy, record, report, .. } = self;
        for_each(secrets, |secret: RawSecret| {
            report.clusters += usize::from(secret.is_cluster());
            let facts = live::facts(&secret, &index.uniqueness, projects.as_ref());
            let (secret, judgement) = policy::evaluate_stored(secret, policy, &facts);
            record.add(&secret, &judgement);
            let findings = judgement.findings.into_iter();
            report.entries.extend(findings.map(|finding| Entry::new(&secret, finding)));
        })
        .await
    }

    fn note_failure(&mut self, result: Result<(), ReadError>, scope: &str) {
        let Err(error) = result else { return };
        let message = error.about_secrets(scope);
        self.report.failures.push(Failure { file: None, line: None, message });
    }
}
