//! Recognises EKS, GKE and AKS clusters. A plugin is only ever read, for which cloud it is of.

use crate::cluster::address::Url;
use crate::cluster::config::{BUILTIN_PLUGIN, Exec};
use crate::cluster::kubeconfig::Context;
use crate::cluster::token;

#[derive(Debug, Clone, PartialEq)]
pub enum Cloud {
    /// With the cluster's name in AWS, which tokens are bound to.
    Aws(String),
    Gcp,
    Azure,
}

impl Cloud {
    /// Whether only this cloud's managed API servers answer on that host.
    pub fn runs(&self, url: &Url) -> bool {
        let host = format!(".{}", url.host);
        let ends_with = |suffixes: &[&str]| suffixes.iter().any(|suffix| host.ends_with(suffix));
        let is_its_own = match self {
            Self::Aws(_) => {
                let labels: Vec<_> = url.host.split('.').collect();
                // Customers run servers of their own elsewhere under api.aws, and Lambda's under `on`.
                ends_with(&[".eks.amazonaws.com", ".eks.amazonaws.com.cn"])
                    || matches!(labels[..], [.., "eks-cluster", _region, "api", "aws"])
                    || (ends_with(&[".amazonwebservices.com.cn"])
                        && !ends_with(&[".on.amazonwebservices.com.cn"])
                        && !labels.contains(&"execute-api"))
            }
            Self::Gcp => ends_with(&[
                ".connectgateway.googleapis.com",
                "-connectgateway.googleapis.com",
                ".gke.goog",
            ]),
            Self::Azure => ends_with(&[
                ".azmk8s.io",
                ".cx.prod.service.azk8s.cn",
                ".cx.aks.containerservice.azure.us",
            ]),
        };
        url.scheme == "https" && is_its_own
    }

    pub fn of_server(server: &str, cluster: &str) -> Option<Self> {
        let url = Url::parse(server).ok()?;
        [Self::aws(cluster), Self::Gcp, Self::Azure].into_iter().find(|cloud| cloud.runs(&url))
    }

    pub fn of_context(context: &Context) -> Option<Self> {
        let token = context.config.token.expose();
        if token.starts_with(token::EKS_PREFIX) {
            Some(Self::aws(&context.cluster))
        } else if token.starts_with(token::GOOGLE_PREFIX) || context.cluster.starts_with("gke_") {
            Some(Self::Gcp)
        } else {
            Self::of_server(context.server.expose(), &context.cluster)
        }
    }

    /// `cluster` is the name in EKS, should the plugin's arguments not give one.
    pub fn of_plugin(plugin: &Exec, cluster: &str) -> Option<Self> {
        let args = plugin.args.expose();
        let has = |word: &str| args.iter().any(|arg| arg == word);
        let eks =
            || Self::aws(flag(args, &["--cluster-name", "--cluster-id", "-i"]).unwrap_or(cluster));
        match plugin.plugin_name() {
            BUILTIN_PLUGIN => Some(match args.first().map(String::as_str) {
                Some("aws") => eks(),
                Some("azure") => Self::Azure,
                _ => Self::Gcp,
            }),
            "aws" if has("eks") && has("get-token") => Some(eks()),
            "aws-iam-authenticator" => Some(eks()),
            "gke-gcloud-auth-plugin" | "gcp-auth-plugin" => Some(Self::Gcp),
            // An unrelated OIDC plugin has the same name, but neither flag.
            "kubelogin"
                if flag(args, &["--server-id"]).is_some()
                    || flag(args, &["--login", "-l"]).is_some() =>
            {
                Some(Self::Azure)
            }
            _ => None,
        }
    }

    /// The AWS command line names a kubeconfig's cluster entry by ARN.
    fn aws(cluster: &str) -> Self {
        Self::Aws(cluster.rsplit('/').next().unwrap_or(cluster).to_owned())
    }
}

fn flag<'a>(args: &'a [String], names: &[&str]) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None => args.get(index + 1).filter(|_| names.contains(&&**arg)).map(String::as_str),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_each_clouds_hosts_and_no_look_alike() {
        let aws = || Some(Cloud::Aws("shop".into()));
        for (host, cloud) in [
            ("a1.gr7.eu-west-1.eks.amazonaws.com", aws()),
            ("a1.gr7.eks-cluster.eu-west-1.api.aws", aws()),
            ("a1.eks-cluster.cn-north-1.amazonwebservices.com.cn", aws()),
            ("a1.cn-north-1.api.amazonwebservices.com.cn", aws()),
            ("a1.hcp.chinaeast2.cx.prod.service.azk8s.cn", Some(Cloud::Azure)),
            ("a1.hcp.usgovvirginia.cx.aks.containerservice.azure.us", Some(Cloud::Azure)),
            ("a1.europe-west1.gke.goog", Some(Cloud::Gcp)),
            ("a1.execute-api.eu-west-1.api.aws", None),
            ("eks-cluster.a1.eu-west-1.api.aws", None),
            ("a1.eks-cluster.eu-west-1.api.aws.example", None),
            ("a1.lambda-url.cn-north-1.on.amazonwebservices.com.cn", None),
            ("notazmk8s.io", None),
        ] {
            assert_eq!(Cloud::of_server(&format!("https://{host}"), "shop"), cloud, "{host}");
        }
    }
}
