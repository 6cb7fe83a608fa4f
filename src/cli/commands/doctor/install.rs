//! What several checks need to know of the install.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep};

use super::verdict::{Verdict, unchecked};
use crate::cli::hub::installed::{self, Installed, NoPolicy};
use crate::cli::hub::leader;
use crate::cluster::{Metadata, keys, text};
use crate::k8s::lease::RENEWAL_DEADLINE;
use crate::policy::Policy;

const DEPLOYMENTS: &str = "app.kubernetes.io/name=clusterwarden";
const HELM_RELEASE: &str = "meta.helm.sh/release-name";
const POLL: Duration = Duration::from_millis(250);

pub struct Install {
    pub client: Client,
    /// Where clusterwarden is installed.
    pub namespace: String,
    /// The namespaces of Argo CD that are checked.
    pub instances: Vec<String>,
    pub policy: Result<Option<Installed>, NoPolicy>,
    pub deployments: Result<Vec<Component>, Verdict>,
    pub leader: Result<Leader, Verdict>,
    default_policy: Policy,
}

/// A Deployment of ours.
pub struct Component(pub Deployment);

pub enum Leader {
    None,
    /// The Lease has a holder that does not renew it.
    Silent(Box<Lease>),
    Alive(Box<Lease>),
}

impl Install {
    pub async fn read(client: Client, namespace: String, instance: Option<String>) -> Self {
        let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
        let ours = ListParams::default().labels(DEPLOYMENTS);
        let (policy, deployments, leader) = tokio::join!(
            installed::read_policy(&client, &namespace),
            deployments.list(&ours),
            watch_leader(Api::namespaced(client.clone(), &namespace)),
        );
        let deployments = deployments.map(|list| list.into_iter().map(Component).collect());
        let mut install = Self {
            deployments: deployments
                .map_err(unchecked(&format!("list deployments in {namespace}"))),
            leader: leader.map_err(unchecked(&format!("get leases in {namespace}"))),
            instances: Vec::from_iter(instance),
            default_policy: Policy::default(),
            client,
            namespace,
            policy,
        };
        if install.instances.is_empty() {
            install.instances = install
                .policy_or_default()
                .instances()
                .iter()
                .map(|it| it.namespace.clone())
                .collect();
        }
        install
    }

    /// How to put back what was changed or deleted. The plain manifests would overwrite the image
    /// and the policy of a Helm release.
    pub fn reinstall(&self) -> String {
        let Some(Component(deployment)) = self.deployments.iter().flatten().next() else {
            return "install clusterwarden again, in the way that it was installed before".into();
        };
        match deployment.annotations().get(HELM_RELEASE).filter(|it| text::is_dns_subdomain(it)) {
            Some(release) => format!(
                "run `helm upgrade {release} manifests/chart -n {} --reuse-values --force-conflicts` (Helm 3 has no --force-conflicts)",
                self.namespace
            ),
            None => "apply your manifests again, or sync the Application that has them".into(),
        }
    }

    pub fn known_policy(&self) -> Option<&Policy> {
        Some(&self.policy.as_ref().ok()?.as_ref()?.policy)
    }

    pub fn policy_or_default(&self) -> &Policy {
        self.known_policy().unwrap_or(&self.default_policy)
    }

    /// The Deployment that runs this part, as `--only` names it.
    pub fn component(&self, part: &str) -> Option<&Component> {
        let runs = |it: &&Component| it.flag("--only").map_or(part != "gke", |only| only == part);
        self.deployments.iter().flatten().find(runs)
    }

    /// Whether the Deployments show that this part is left out on purpose.
    pub fn leaves_out(&self, part: &str) -> bool {
        let is_split =
            self.deployments.iter().flatten().any(|it| it.flag("--reconciler-user").is_some());
        let other = if part == "webhook" { "reconciler" } else { "webhook" };
        self.component(part).is_none() && self.component(other).is_some() && !is_split
    }
}

impl Component {
    pub fn pod(&self) -> Option<&PodSpec> {
        self.0.spec.as_ref()?.template.spec.as_ref()
    }

    pub fn pod_labels(&self) -> Option<&Metadata> {
        self.0.spec.as_ref()?.template.metadata.as_ref()?.labels.as_ref()
    }

    pub fn container(&self) -> Option<&Container> {
        self.pod()?.containers.first()
    }

    /// The value of an argument, as the chart writes it.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let arguments = self.container()?.args.as_ref()?;
        arguments.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }
}

/// Waits for a renewal, since the time in the Lease is by another machine's clock.
async fn watch_leader(leases: Api<Lease>) -> kube::Result<Leader> {
    let read = async || {
        let lease = leases.get_opt(keys::LEADER_LEASE).await?;
        Ok::<_, kube::Error>(lease.filter(|it| leader::holder(it).is_some()))
    };
    let first = read().await?;
    // A Lease that was handed over is taken within a second or two.
    let patience = if first.is_some() { RENEWAL_DEADLINE } else { RENEWAL_DEADLINE / 3 };
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        sleep(POLL).await;
        if let Some(now) = read()
            .await?
            .filter(|it| leader::renewed(it) != first.as_ref().and_then(leader::renewed))
        {
            return Ok(Leader::Alive(now.into()));
        }
    }
    Ok(first.map_or(Leader::None, |lease| Leader::Silent(lease.into())))
}
