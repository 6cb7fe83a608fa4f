//! A spec, as Google's API wants it. Pure.

use google_cloud_container_v1::model::control_plane_endpoints_config::{
    DNSEndpointConfig, IPEndpointsConfig,
};
use google_cloud_container_v1::model::master_authorized_networks_config::CidrBlock;
use google_cloud_container_v1::model::{self, release_channel::Channel};

use super::record::Record;
use crate::api::gke::{Autoscaling, EndpointKind, NodePool, ReleaseChannel, Spec};

/// What gcloud gives Compute Engine's default account, whose roles are often very wide. Without
/// any scope, a node could pull no image from the project's registry.
const DEFAULT_ACCOUNT_SCOPES: &[&str] = &[
    "devstorage.read_only",
    "logging.write",
    "monitoring",
    "service.management.readonly",
    "servicecontrol",
    "trace.append",
];
/// An account that was chosen for the nodes is limited by its roles alone.
const OWN_ACCOUNT_SCOPES: &[&str] = &["cloud-platform"];

pub fn cluster(spec: &Spec, record: &Record) -> model::Cluster {
    let labels = spec.labels.clone().into_iter().flatten().chain(record.owner_labels());
    let is_autopilot = spec.autopilot == Some(true);
    // Autopilot sets it by itself.
    let workload_pool = (!is_autopilot && spec.workload_identity != Some(false))
        .then(|| format!("{}.svc.id.goog", record.project));
    let private_nodes = spec.private_nodes;
    model::Cluster::new()
        .set_name(&record.cluster)
        .set_resource_labels(labels)
        .set_or_clear_autopilot(is_autopilot.then(|| model::Autopilot::new().set_enabled(true)))
        .set_node_pools(spec.pools().iter().map(|pool| node_pool(pool, spec.account_of(pool))))
        .set_or_clear_autoscaling(
            spec.service_account.as_deref().filter(|_| is_autopilot).map(autopilot_nodes),
        )
        .set_initial_cluster_version(spec.version.clone().unwrap_or_default())
        .set_or_clear_release_channel(
            spec.release_channel.map(|it| model::ReleaseChannel::new().set_channel(channel(it))),
        )
        .set_network(spec.network.clone().unwrap_or_default())
        .set_subnetwork(spec.subnetwork.clone().unwrap_or_default())
        .set_ip_allocation_policy(model::IPAllocationPolicy::new().set_use_ip_aliases(true))
        .set_or_clear_network_config(
            private_nodes
                .map(|it| model::NetworkConfig::new().set_default_enable_private_nodes(it)),
        )
        .set_control_plane_endpoints_config(endpoints(spec))
        .set_or_clear_workload_identity_config(
            workload_pool.map(|pool| model::WorkloadIdentityConfig::new().set_workload_pool(pool)),
        )
}

/// `None` turns it off.
pub fn autoscaling(range: Option<Autoscaling>) -> model::NodePoolAutoscaling {
    let off = model::NodePoolAutoscaling::new();
    let Some(Autoscaling { min, max }) = range else { return off };
    off.set_enabled(true).set_min_node_count(min).set_max_node_count(max)
}

fn scopes(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("https://www.googleapis.com/auth/{name}")).collect()
}

fn autopilot_nodes(account: &str) -> model::ClusterAutoscaling {
    let defaults = model::AutoprovisioningNodePoolDefaults::new().set_service_account(account);
    let defaults = defaults.set_oauth_scopes(scopes(OWN_ACCOUNT_SCOPES));
    model::ClusterAutoscaling::new().set_autoprovisioning_node_pool_defaults(defaults)
}

fn node_pool(pool: &NodePool, account: Option<&String>) -> model::NodePool {
    let config = model::NodeConfig::new()
        .set_machine_type(pool.machine_type.clone().unwrap_or_default())
        .set_spot(pool.spot == Some(true))
        .set_service_account(account.cloned().unwrap_or_default())
        .set_oauth_scopes(scopes(account.map_or(DEFAULT_ACCOUNT_SCOPES, |_| OWN_ACCOUNT_SCOPES)));
    // The autoscaler needs a first node for the system's Pods.
    let size = pool.fixed_size().or(pool.autoscaling.map(|range| range.min.max(1)));
    model::NodePool::new()
        .set_name(&pool.name)
        .set_config(config)
        .set_initial_node_count(size.unwrap_or_default())
        .set_autoscaling(autoscaling(pool.autoscaling))
        .set_management(model::NodeManagement::new().set_auto_upgrade(true).set_auto_repair(true))
}

pub fn channel(channel: ReleaseChannel) -> Channel {
    match channel {
        ReleaseChannel::Rapid => Channel::Rapid,
        ReleaseChannel::Regular => Channel::Regular,
        ReleaseChannel::Stable => Channel::Stable,
        ReleaseChannel::Extended => Channel::Extended,
    }
}

fn endpoints(spec: &Spec) -> model::ControlPlaneEndpointsConfig {
    // Authorised networks do not limit the DNS endpoint, so beside them it opens only on request.
    let is_dns_open = match spec.endpoint {
        Some(kind) => kind == EndpointKind::Dns,
        None => spec.authorized_networks.is_none(),
    };
    let authorized = spec.authorized_networks.as_ref().map(|ranges| {
        let blocks = ranges.iter().map(|range| CidrBlock::new().set_cidr_block(range));
        model::MasterAuthorizedNetworksConfig::new().set_enabled(true).set_cidr_blocks(blocks)
    });
    let ip = IPEndpointsConfig::new().set_enabled(true);
    model::ControlPlaneEndpointsConfig::new()
        .set_dns_endpoint_config(DNSEndpointConfig::new().set_allow_external_traffic(is_dns_open))
        .set_ip_endpoints_config(ip.set_or_clear_authorized_networks_config(authorized))
}
