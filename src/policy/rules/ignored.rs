//! Keys that Argo CD skips: misplaced if something meant is lost, otherwise merely unknown.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::config::{self, Auth, IgnoredKey};
use crate::cluster::{ClusterSecret, field};

/// What kubeconfigs, client-go and Terraform call the same things, as [`normalise`] spells them.
const SYNONYMS: &[(&str, &str)] = &[
    ("token", field::TOKEN),
    ("user", field::USERNAME),
    ("proxy", field::PROXY),
    ("tls", field::TLS),
    ("tlsconfig", field::TLS),
    ("insecureskiptlsverify", field::INSECURE),
    ("insecureskipverify", field::INSECURE),
    ("tlsservername", field::SERVER_NAME),
    ("ca", field::CA),
    ("cacrt", field::CA),
    ("cacert", field::CA),
    ("cafile", field::CA),
    ("certificateauthority", field::CA),
    ("certificateauthoritydata", field::CA),
    ("cert", field::CERT),
    ("clientcertificatedata", field::CERT),
    ("key", field::KEY),
    ("clientkeydata", field::KEY),
    ("aws", field::AWS),
    ("exec", field::EXEC),
    ("execprovider", field::EXEC),
    ("url", field::SERVER),
    ("kubeconfig", field::CONFIG),
    ("configjson", field::CONFIG),
];

pub const MISPLACED: Rule = Rule {
    id: "field-misplaced",
    subject: "Schema",
    severity: Severity::Deny,
    since: 1,
    summary: "A known field is in the wrong place or spelling, and its right place is empty",
    why: "Argo CD skips it without a word. The CA, the token or the limit on namespaces that you \
          meant to set is simply not there.",
    fix: "move or rename the field",
    check: |subject, report| check(subject, report, true),
};

pub const UNKNOWN: Rule = Rule {
    id: "field-unknown",
    subject: "Schema",
    severity: Severity::Risky,
    since: 1,
    summary: "A data key or `config` field means nothing to Argo CD",
    why: "Argo CD skips it, and drops it the next time it rewrites the Secret.",
    fix: "remove it, unless another tool reads it",
    check: |subject, report| check(subject, report, false),
};

fn check(&Subject { secret, .. }: &Subject, report: &mut Report, wants_misplaced: bool) {
    let is_known = |key: &str| field::DATA.map(field::leaf).contains(&key);
    let unknown_data = secret.data.iter().filter(|(key, _)| !is_known(key)).map(|(key, value)| {
        IgnoredKey { parent: "data", key: key.clone().into(), blank: value.is_empty() }
    });
    let in_config = secret.reading.ignored_keys.iter().filter(|_| !is_kubeconfig(secret));
    for ignored in unknown_data.chain(in_config.cloned()) {
        let key = ignored.key.expose();
        let meant =
            intended_field(&ignored).filter(|&path| !ignored.blank && is_empty(secret, path));
        let meant = meant.filter(|_| !is_own_namespace(secret, &ignored));
        let path = field::child(ignored.parent, key);
        match meant {
            Some(meant) if wants_misplaced => {
                let shown = if ignored.parent == "data" {
                    meant
                } else {
                    meant.trim_start_matches("data.config.")
                };
                let fix = match &*normalise(key) {
                    "kubeconfig" => "write data.config as Argo CD's JSON, or have a ClusterRegistration read the kubeconfig".into(),
                    "cafile" | "certificateauthority" => format!("put the file's contents, base64-encoded, in {meant}"),
                    _ if meant == field::NAMESPACES => format!("remove it; or, to confine Argo CD to these namespaces of the cluster, move the value to {meant}"),
                    _ if meant == field::PROJECT => format!("remove it; or, to let that project deploy to the cluster, move the value to {meant}"),
                    _ if meant == field::INSECURE => format!("remove it, and set caData to the cluster's CA; {meant} would turn verification off"),
                    _ => format!("move the value to {meant}"),
                };
                let message = format!("Argo CD ignores this; did you mean {shown}?");
                report.add(path, message).fix(fix).value([key]);
            }
            None if !wants_misplaced && !key.contains(config::UNSEEN) => {
                report.add(path, "Argo CD ignores this field").value([key]);
            }
            _ => {}
        }
    }
}

/// A `namespace` that says where the Secret is, or where its token came from, is no limit that was
/// misspelled. As `namespaces`, it would confine the cluster.
fn is_own_namespace(secret: &ClusterSecret, ignored: &IgnoredKey) -> bool {
    let value = secret.text("data.namespace");
    let usual = [&*secret.namespace, "argocd", "kube-system", "default", config::UNSEEN];
    ignored.parent == "data" && ignored.key.expose() == "namespace" && usual.contains(&value.trim())
}

pub fn is_kubeconfig(secret: &ClusterSecret) -> bool {
    // The keys of a kubeconfig that Argo CD skips are the only ones worth looking through.
    let mut ignored_keys =
        secret.reading.ignored_keys.iter().take(16).filter(|s| s.parent == field::CONFIG);
    secret.reading.config == config::Config::default()
        && ignored_keys.any(|ignored| ignored.key.expose() == "clusters")
}

/// The field that an ignored key was meant to be. One beside it is likelier than one elsewhere.
fn intended_field(ignored: &IgnoredKey) -> Option<&'static str> {
    let key = normalise(ignored.key.expose());
    let beside = field::ALL.iter().copied().filter(|path| field::parent(path) == ignored.parent);
    // A data key such as `env` or `profile` is likelier a note than a plugin's setting.
    let elsewhere = field::ALL.iter().copied().filter(|path| {
        ignored.parent != "data" || ![field::AWS, field::EXEC].contains(&field::parent(path))
    });
    let exact = |path: &&str| field::leaf(path).eq_ignore_ascii_case(&key);
    let typos = match key.len() {
        0..5 | 32.. => 0,
        5..9 => 1,
        _ => 2,
    };
    let synonym = || SYNONYMS.iter().find(|(name, _)| *name == key).map(|&(_, path)| path);
    let distance = |path| strsim::osa_distance(&normalise(field::leaf(path)), &key);
    let misspelled = || beside.clone().find(|&path| typos > 0 && distance(path) <= typos);
    beside.clone().chain(elsewhere).find(exact).or_else(synonym).or_else(misspelled)
}

fn normalise(key: &str) -> String {
    key.chars().filter(|c| !"_-. ".contains(*c)).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether the Secret lacks what belongs at `path`, and would be better for having it.
fn is_empty(secret: &ClusterSecret, path: &str) -> bool {
    if field::parent(path) == "data" {
        return secret.bytes(path).is_empty();
    }
    let Some(config) = secret.config() else { return false };
    let authenticated = config.auth() != Auth::None;
    let (aws, exec) = (config.aws.as_ref(), config.exec.as_ref());
    match path {
        field::TOKEN => matches!(config.auth(), Auth::None | Auth::Certificate),
        field::USERNAME | field::CERT => !authenticated,
        field::PASSWORD => {
            config.password.is_empty() && matches!(config.auth(), Auth::None | Auth::Basic)
        }
        field::PROXY => config.proxy_url.is_empty(),
        field::DISABLE_COMPRESSION => !config.disable_compression,
        field::TLS => config.tls == config::Tls::default(),
        field::INSECURE => !config.tls.insecure,
        field::SERVER_NAME => config.tls.server_name.is_empty(),
        field::CA => config.tls.ca.is_empty(),
        field::KEY => {
            config.tls.key.is_empty() && matches!(config.auth(), Auth::None | Auth::Certificate)
        }
        field::AWS => aws.is_none(),
        field::AWS_CLUSTER => aws.map_or(!authenticated, |aws| aws.cluster_name.is_empty()),
        field::AWS_ROLE => aws.is_some_and(|aws| aws.role_arn.is_empty()),
        field::AWS_PROFILE => aws.is_some_and(|aws| aws.profile.is_empty()),
        field::EXEC => exec.is_none(),
        field::EXEC_COMMAND => exec.map_or(!authenticated, |exec| exec.command.is_empty()),
        field::EXEC_ARGS => exec.is_some_and(|exec| exec.args.expose().is_empty()),
        field::EXEC_ENV => exec.is_some_and(|exec| exec.env.is_empty()),
        field::EXEC_API_VERSION => exec.is_some_and(|exec| exec.api_version.is_empty()),
        _ => false,
    }
}
