//! The little that we keep of Google's answer. Its own type prints credentials in `Debug`.

use std::collections::BTreeSet;

use google_cloud_container_v1::model::{self, cluster::Status, release_channel::Channel};

use super::failure::safe_text;
use crate::api::gke::{Autoscaling, EndpointKind};
use crate::cluster::{Metadata, pem};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub state: Status,
    /// Why it is in this state.
    pub conditions: Vec<String>,
    pub labels: Metadata,
    pub label_fingerprint: String,
    pub version: String,
    pub is_autopilot: bool,
    pub channel: Channel,
    pub network: String,
    pub subnetwork: String,
    pub has_private_nodes: bool,
    /// Empty if any address may reach it.
    pub authorized_networks: BTreeSet<String>,
    pub has_workload_identity: bool,
    pub pools: Vec<Pool>,
    /// The addresses that accept traffic, in the order in which we prefer them.
    pub endpoints: Vec<(EndpointKind, String)>,
    /// As PEM.
    pub ca: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub name: String,
    pub version: String,
    pub machine_type: String,
    pub is_spot: bool,
    pub service_account: String,
    pub autoscaling: Option<Autoscaling>,
}

impl Cluster {
    pub fn state_name(&self) -> String {
        safe_text(&self.state.to_string())
    }

    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| pool.name == name)
    }
}

impl From<model::Cluster> for Cluster {
    fn from(cluster: model::Cluster) -> Self {
        let ca = cluster.master_auth.as_ref().map(|auth| &auth.cluster_ca_certificate);
        let network = cluster.network_config.as_ref();
        let endpoints = cluster.control_plane_endpoints_config.as_ref();
        let authorized = endpoints
            .and_then(|it| it.ip_endpoints_config.as_ref()?.authorized_networks_config.as_ref());
        let ranges = authorized.filter(|it| it.enabled).into_iter().flat_map(|it| &it.cidr_blocks);
        Self {
            endpoints: open_endpoints(&cluster),
            authorized_networks: ranges.map(|range| range.cidr_block.clone()).collect(),
            has_private_nodes: network
                .is_some_and(|it| it.default_enable_private_nodes == Some(true)),
            has_workload_identity: cluster
                .workload_identity_config
                .is_some_and(|it| !it.workload_pool.is_empty()),
            channel: cluster.release_channel.unwrap_or_default().channel,
            network: cluster.network,
            subnetwork: cluster.subnetwork,
            ca: ca.and_then(pem::decode_base64).unwrap_or_default(),
            name: cluster.name,
            state: cluster.status,
            conditions: cluster.conditions.iter().map(|it| safe_text(&it.message)).collect(),
            labels: cluster.resource_labels.into_iter().collect(),
            label_fingerprint: cluster.label_fingerprint,
            version: safe_text(&cluster.current_master_version),
            is_autopilot: cluster.autopilot.is_some_and(|autopilot| autopilot.enabled),
            pools: cluster.node_pools.into_iter().map(Pool::from).collect(),
        }
    }
}

impl From<model::NodePool> for Pool {
    fn from(pool: model::NodePool) -> Self {
        let config = pool.config.unwrap_or_default();
        let autoscaling = pool.autoscaling.filter(|it| it.enabled);
        Self {
            name: pool.name,
            version: pool.version,
            machine_type: config.machine_type,
            is_spot: config.spot,
            service_account: config.service_account,
            autoscaling: autoscaling
                .map(|it| Autoscaling { min: it.min_node_count, max: it.max_node_count }),
        }
    }
}

/// Google lists the DNS endpoint even while it is closed.
fn open_endpoints(cluster: &model::Cluster) -> Vec<(EndpointKind, String)> {
    let config = cluster.control_plane_endpoints_config.clone().unwrap_or_default();
    let dns = config.dns_endpoint_config.unwrap_or_default();
    let ip = config.ip_endpoints_config.unwrap_or_default();
    let has_ip = ip.enabled != Some(false);
    let has_public_ip = has_ip && ip.enable_public_endpoint != Some(false);
    let public = Some(ip.public_endpoint).filter(|address| !address.is_empty());
    let endpoints = [
        (EndpointKind::Dns, dns.endpoint, dns.allow_external_traffic == Some(true)),
        (EndpointKind::PublicIp, public.unwrap_or(cluster.endpoint.clone()), has_public_ip),
        (EndpointKind::PrivateIp, ip.private_endpoint, has_ip),
    ];
    let open =
        endpoints.into_iter().filter(|(_, address, is_open)| *is_open && !address.is_empty());
    open.map(|(kind, address, _)| (kind, address)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_endpoint_that_is_listed_but_closed_is_left_out() {
        let ips =
            json!({"enabled": true, "publicEndpoint": "public", "privateEndpoint": "private"});
        let private_only = json!({"enablePublicEndpoint": false, "privateEndpoint": "private"});
        for (is_dns_open, ip, expected) in [
            (json!(null), json!(null), vec!["plain"]),
            (json!(false), ips.clone(), vec!["public", "private"]),
            (json!(true), ips, vec!["dns", "public", "private"]),
            (json!(false), private_only, vec!["private"]),
            (json!(true), json!({"enabled": false}), vec!["dns"]),
            (json!(false), json!({"enabled": false}), vec![]),
        ] {
            let dns = json!({"endpoint": "dns", "allowExternalTraffic": is_dns_open});
            let config = json!({"dnsEndpointConfig": dns, "ipEndpointsConfig": ip});
            let reply = json!({"endpoint": "plain", "controlPlaneEndpointsConfig": config});
            let open = open_endpoints(&serde_json::from_value(reply).unwrap());
            assert_eq!(Vec::from_iter(open.iter().map(|(_, it)| it)), expected, "{config}");
        }
    }
}
