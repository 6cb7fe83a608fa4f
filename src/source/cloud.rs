//! Recognises EKS, GKE and AKS clusters. A plugin is only ever read, for which cloud it is of.

use crate::cluster::address::Url;
use crate::cluster::config::Exec;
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

    pub fn of_plugin(plugin: &Exec, context: &Context) -> Option<Self> {
        let args = plugin.args.expose();
        let has = |word: &str| args.iter().any(|arg| arg == word);
        let eks = || {
            Self::aws(
                flag(args, &["--cluster-name", "--cluster-id", "-i"]).unwrap_or(&context.cluster),
            )
        };
        match plugin.command.rsplit(['/', '\\']).next()?.trim_end_matches(".exe") {
            "aws" if has("eks") && has("get-token") => Some(eks()),
            "aws-iam-authenticator" => Some(eks()),
            "gke-gcloud-auth-plugin" => Some(Self::Gcp),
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
