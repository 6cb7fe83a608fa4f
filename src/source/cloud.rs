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
    /// The hosts that only this cloud's managed API servers answer on.
    pub fn hosts(&self) -> &'static [&'static str] {
        match self {
            Self::Aws(_) => &[".eks.amazonaws.com", ".eks.amazonaws.com.cn"],
            Self::Gcp => {
                &[".connectgateway.googleapis.com", "-connectgateway.googleapis.com", ".gke.goog"]
            }
            Self::Azure => &[".azmk8s.io"],
        }
    }

    pub fn runs(&self, url: &Url) -> bool {
        let host = format!(".{}", url.host);
        url.scheme == "https" && self.hosts().iter().any(|suffix| host.ends_with(suffix))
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
        match program(plugin) {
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

/// The plugin's name, wherever it is installed.
pub fn program(plugin: &Exec) -> &str {
    plugin.command.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe")
}

fn flag<'a>(args: &'a [String], names: &[&str]) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None => args.get(index + 1).filter(|_| names.contains(&&**arg)).map(String::as_str),
    })
}
