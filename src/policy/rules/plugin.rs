//! The settings of Argo CD's built-in cloud plugin, as part of `auth-invalid`.

use super::Report;
use crate::cluster::config::{Aws, UNSEEN};
use crate::cluster::field;

const CLUSTER_FLAG: &str = "--cluster-name";
const ROLE_FLAG: &str = "--role-arn";
const AWS_FLAGS: [&str; 3] = [CLUSTER_FLAG, ROLE_FLAG, "--profile"];

pub fn check_aws_config(aws: &Aws, report: &mut Report) {
    check_cluster_name(field::AWS_CLUSTER, &aws.cluster_name, report);
    check_role(field::AWS_ROLE, &aws.role_arn, report);
}

/// `args` are those after the cloud's name. Each finding holds whatever a placeholder among them is.
pub fn check_arguments(cloud: &str, args: &[String], report: &mut Report) {
    let mut names_cluster = false;
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let (flag, inline) = arg.split_once('=').map_or((&**arg, None), |(a, b)| (a, Some(b)));
        if flag.contains(UNSEEN) {
            return;
        } else if cloud == "aws" && AWS_FLAGS.contains(&flag) {
            let value = inline.or_else(|| args.next().map(String::as_str)).unwrap_or_default();
            match flag {
                CLUSTER_FLAG => check_cluster_name(field::EXEC_ARGS, value, report),
                ROLE_FLAG => check_role(field::EXEC_ARGS, value, report),
                _ => {}
            }
            names_cluster |= flag == CLUSTER_FLAG && !value.is_empty();
        } else if flag.starts_with('-') {
            return unknown_flag(cloud, flag, report);
        }
    }
    if cloud == "aws" && !names_cluster {
        let found = report.add(field::EXEC_ARGS, "argocd-k8s-auth aws is given no cluster's name");
        found.fix("add --cluster-name and the name in EKS to args").value(["name"]).since(2);
    }
}

fn unknown_flag(cloud: &str, flag: &str, report: &mut Report) {
    // An argument can be a credential, so only what reads like a flag is repeated.
    let is_wordlike = flag.len() <= 32 && flag.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    let shown = if is_wordlike { flag } else { "such" };
    let fix = match (cloud, flag) {
        ("aws", "--region") => "remove it and its value, and set AWS_REGION in env".into(),
        ("aws", _) => format!("use only {}", AWS_FLAGS.join(", ")),
        _ => format!("leave only {cloud} in args; the plugin takes its settings from env"),
    };
    let found =
        report.add(field::EXEC_ARGS, format!("argocd-k8s-auth {cloud} has no {shown} flag"));
    found.fix(fix).value([flag]).since(2).despite_unseen = true;
}

fn check_cluster_name(path: &str, name: &str, report: &mut Report) {
    if name.starts_with("arn:") {
        let found =
            report.add(path, "the cluster's name is an ARN, and EKS refuses a token for that");
        found.fix("give the plain name in EKS, which is the part after `cluster/`");
        found.value([name]).since(2).despite_unseen = true;
    }
}

fn check_role(path: &str, role: &str, report: &mut Report) {
    let is_arn = matches!(role.splitn(6, ':').collect::<Vec<_>>()[..],
        ["arn", _, "iam", _, _, resource] if resource.starts_with("role/"));
    if !role.is_empty() && !role.contains(UNSEEN) && (!is_arn || role.contains(char::is_whitespace))
    {
        let found = report.add(path, "the role to assume is not the ARN of an IAM role");
        found.fix("write it like arn:aws:iam::123456789012:role/argocd");
        found.value([role]).since(2).despite_unseen = true;
    }
}
