//! Which programs a Secret may make Argo CD run.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::config::{BUILTIN_PLUGIN, Exec};
use crate::cluster::{field, text};
use crate::config::AllowedExec;

/// Variables that make an allowed command run other code. `argocd-k8s-auth` is Argo CD's one
/// binary, which the last of them turns into any of its components.
const CODE_LOADING: &[&str] = &[
    "LD_",
    "PATH",
    "BASH_ENV",
    "NODE_OPTIONS",
    "PYTHONPATH",
    "PYTHONHOME",
    "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES",
    "ARGOCD_BINARY_NAME",
];

pub const NOT_ALLOWED: Rule = Rule {
    id: "exec-not-allowed",
    subject: "Credentials",
    severity: Severity::Risky,
    since: 1,
    summary: "The exec plugin's command, arguments or environment are not allowed",
    why: "Argo CD runs the command in its own pods, with the keys to every cluster. Without \
          `exec.allowed` in the policy only `argocd-k8s-auth` passes; with it, this rule denies.",
    fix: "use argocd-k8s-auth, or list the plugin under exec.allowed in the policy",
    check,
};

fn check(&Subject { secret, settings, .. }: &Subject, report: &mut Report) {
    // A shadowed plugin is checked too: removing what shadows it would set it off.
    let Some(exec) = secret.config().and_then(|config| config.exec.as_ref()) else { return };
    let builtin = [AllowedExec { command: BUILTIN_PLUGIN.into(), args: None, env: None }];
    let allowed = settings.exec.as_deref().unwrap_or(&builtin);
    let entries = allowed.iter().filter(|entry| entry.command == exec.command);
    let Some(violations) = entries.map(|entry| violation(entry, exec)).collect::<Option<Vec<_>>>()
    else {
        return;
    };
    let found = match violations.into_iter().next() {
        Some((path, message)) => {
            report.add(path, message).fix("change it, or widen exec.allowed in the policy")
        }
        None if exec.command.is_empty() => return,
        None => {
            let message = format!("the command {} is not allowed", text::quoted(exec.program()));
            let found = report.add(field::EXEC_COMMAND, message);
            if let Some(equivalent) = builtin_equivalent(exec) {
                found.fix(format!(
                    "use {equivalent}, which needs no extra program in Argo CD's pods"
                ));
            }
            found
        }
    };
    found.value(identity(exec));
    if settings.exec.is_some() {
        found.severity = Severity::Deny;
    }
}

/// Arguments and values count as credentials, so only positions and names are given.
fn violation(entry: &AllowedExec, exec: &Exec) -> Option<(&'static str, String)> {
    let args = exec.args.expose();
    if let Some(patterns) = &entry.args {
        if patterns.len() != args.len() {
            let given = text::count(args.len(), "argument");
            let message = format!("{given} given, and the policy allows {}", patterns.len());
            return Some((field::EXEC_ARGS, message));
        }
        if let Some(index) = patterns.iter().zip(args).position(|(glob, arg)| !glob.matches(arg)) {
            return Some((field::EXEC_ARGS, format!("argument {} is not allowed", index + 1)));
        }
    }
    let (name, _) = exec.env.iter().find(|(name, value)| match &entry.env {
        Some(allowed) => !allowed.get(*name).is_some_and(|glob| glob.matches(value.expose())),
        // Go joins name and value with `=`, so a name can smuggle in another.
        None => name.contains('=') || CODE_LOADING.iter().any(|start| name.starts_with(start)),
    })?;
    let path = field::child("env", name);
    Some((field::EXEC_ENV, format!("{path} is not allowed, or not with that value")))
}

/// What runs, apart from values that are plainly credentials and so may rotate.
fn identity(exec: &Exec) -> Vec<&str> {
    let env = exec.env.iter().flat_map(|(name, value)| {
        [name.as_str(), if names_credential(name) { "" } else { value.expose().as_str() }]
    });
    let is_flag = |arg: &str| arg.starts_with("--") && names_credential(arg);
    let args = exec.args.expose();
    let before = std::iter::once("").chain(args.iter().map(String::as_str));
    let args = args.iter().zip(before).map(|(arg, before)| match arg.split_once('=') {
        _ if is_flag(before) && !before.contains('=') && !arg.starts_with('-') => "",
        Some((flag, _)) if is_flag(flag) => flag,
        _ => arg,
    });
    [exec.command.as_str()].into_iter().chain(args).chain(env).collect()
}

fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["secret", "token", "password", "key"].iter().any(|word| name.contains(word))
}

fn builtin_equivalent(exec: &Exec) -> Option<&'static str> {
    // People put arguments in the command, and still deserve the hint.
    match crate::cluster::config::plugin_name(exec.program()) {
        "aws" | "aws-iam-authenticator" => Some("awsAuthConfig"),
        "gke-gcloud-auth-plugin" | "gcloud" => Some("argocd-k8s-auth gcp"),
        "kubelogin" => Some("argocd-k8s-auth azure"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_plugin_is_recognised_with_a_path_or_arguments() {
        for command in ["aws", "/usr/bin/aws", "aws eks get-token"] {
            let exec = Exec { command: command.into(), ..Exec::default() };
            assert_eq!(builtin_equivalent(&exec), Some("awsAuthConfig"), "{command}");
        }
    }
}
