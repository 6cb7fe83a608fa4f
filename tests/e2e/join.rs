//! A cluster whose admin has no access to the hub registers itself, by invitation.

use std::process::Command;

use lab::{Api, ArgoCd, Hub, Kind, Output, eventually, kind, secret_text, unique, until};
use serde_json::{Value, json};

use crate::support::desk::installed;
use crate::support::stage::{
    CANARY, Stage, TYPE_LABEL, accepts, base64, binary, fingerprint, rule_ids, token_of,
    token_secret_of, token_secrets,
};

const JOIN: &str = "clusterwarden-join";
const ACCESS: [Kind; 3] = [kind::ROLE_BINDING, kind::ROLE, kind::SERVICE_ACCOUNT];

fn policy(stage: &Stage) -> Value {
    json!({"join": {"hubURL": stage.hub.url()}})
}

fn run(user: &Api, args: &[&str], stdin: &str) -> Output {
    let mut command = Command::new(binary());
    command.args(args).env("KUBECONFIG", user.kubeconfig());
    lab::run(command, stdin)
}

#[track_caller]
fn assert_ends(output: Output, code: i32, words: &str) {
    assert!(output.code == code && output.stderr.contains(words), "{output:?}");
}

/// An invitation, and the hub as the holder of its file sees it.
struct Invited<'a> {
    stage: &'a Stage,
    name: String,
    inbox: String,
    file: String,
    token: String,
    holder: Api,
}

impl<'a> Invited<'a> {
    #[track_caller]
    fn new(stage: &'a Stage, flags: &[&str]) -> Self {
        Self::named(stage, &unique("edge"), flags)
    }

    #[track_caller]
    fn named(stage: &'a Stage, name: &str, flags: &[&str]) -> Self {
        let file = run(stage, &[&["invite", name], flags].concat(), "").ok();
        let token = lab::yaml(&file)["token"].as_str().unwrap().to_owned();
        let holder = stage.hub.with_token(&token);
        Self { stage, name: name.into(), inbox: format!("join-{name}"), file, token, holder }
    }

    fn join(&self, flags: &[&str]) -> Output {
        run(lab::workload().admin(), &[&["join", "-"], flags].concat(), &self.file)
    }

    /// What `join` would send, for a server that nothing dials.
    fn submission(&self, server: &str) -> Value {
        let mut inbox = self.stage.get(kind::SECRET, JOIN, &self.inbox).unwrap();
        inbox["metadata"]["resourceVersion"].take();
        inbox["immutable"] = true.into();
        inbox["data"] = json!({"server": base64(server), "token": base64(CANARY)});
        inbox
    }

    #[track_caller]
    fn submit(&self, server: &str) {
        let submission = self.submission(server);
        eventually("the role applies", || {
            Some(self.holder.replace(&submission)).filter(|reply| reply.code != 403)
        })
        .ok();
    }

    #[track_caller]
    fn await_reason(&self, reason: &str) -> String {
        self.stage.await_reason_in(JOIN, &self.name, reason)
    }

    fn status(&self) -> Value {
        self.stage.get(kind::REGISTRATION, JOIN, &self.name).unwrap()["status"].take()
    }

    fn secret(&self) -> Option<Value> {
        self.stage.secret(&format!("cluster-{}", self.name))
    }

    #[track_caller]
    fn await_no_access(&self) {
        until("its RBAC objects are gone", || {
            ACCESS.iter().all(|kind| self.stage.get(*kind, JOIN, &self.inbox).is_none())
        });
        let empty = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": self.inbox, "namespace": JOIN},
        });
        until("its token is refused", || matches!(self.holder.replace(&empty).code, 401 | 403));
    }
}

#[test]
fn argo_cd_deploys_to_a_cluster_that_joined_and_removal_revokes_its_token() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let warden = stage.serve(policy(&stage));
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    workload.admin().create_namespace(&stage.team).ok();

    let edge = Invited::new(&stage, &["--label", "env=edge"]);
    let open = edge.status()["invitation"].take();
    let url = format!("{}{}", stage.hub.url(), kind::SECRET.path(JOIN, &edge.inbox));
    assert_eq!((&open["url"], &open["serviceAccount"]), (&json!(url), &json!(edge.inbox)));
    let opened = &stage.get(kind::SECRET, JOIN, &edge.inbox).unwrap()["metadata"];
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let life = time(&open["expires"]).duration_since(time(&opened["creationTimestamp"]));
    assert_eq!(life.as_secs(), 3600);

    let joined = edge.join(&[]).ok();
    edge.await_reason("Registered");
    let secret = edge.secret().unwrap();
    assert_eq!(secret["metadata"]["labels"], json!({TYPE_LABEL: "cluster", "env": "edge"}));
    assert_eq!(secret_text(&secret, "server"), workload.url());
    stage
        .apply(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": "hello", "namespace": stage.argocd},
            "spec": {
                "project": "default",
                "source": {"repoURL": argocd.repo_url(), "path": "app"},
                "destination": {"name": edge.name, "namespace": stage.team},
                "syncPolicy": {"automated": {}},
            },
        }))
        .ok();
    edge.await_no_access();
    assert_ends(edge.join(&[]), 1, "already been used");
    eventually("Argo CD syncs", || workload.admin().get(kind::CONFIG_MAP, &stage.team, "hello"));
    drop(argocd);

    let records = [kind::REGISTRATION, kind::EVENT].map(|kind| stage.list(kind, JOIN));
    let said = format!("{}{}{joined}{open}", json!(records), warden.log());
    assert!(!said.contains(&edge.token) && !said.contains(&token_of(&secret)));

    let path = kind::SECRET.collection("kube-system");
    let holds_token = || {
        let secrets = workload.admin().request("GET", &path, None).ok();
        secrets.to_string().contains(&base64(token_of(&secret)))
    };
    assert!(accepts(workload, &token_of(&secret)) && holds_token());
    stage.delete(kind::REGISTRATION, JOIN, &edge.name).ok();
    until("the cluster is deregistered", || edge.secret().is_none());
    assert!(!holds_token());
    until("the inbox is gone", || stage.get(kind::SECRET, JOIN, &edge.inbox).is_none());
}

#[test]
fn a_live_invitation_gives_one_write_of_its_inbox_even_with_the_reconciler_down() {
    let stage = Stage::new();
    let warden = stage.serve(policy(&stage));
    let (edge, other) = (Invited::new(&stage, &[]), Invited::new(&stage, &[]));
    let (holder, honest) = (&edge.holder, edge.submission("https://first.example"));
    let own = kind::SECRET.path(JOIN, &edge.inbox);
    let trial = |inbox: &Value| holder.request("PUT", &format!("{own}?dryRun=All"), Some(inbox));
    until("the role applies", || trial(&honest).is_ok());

    for (method, path) in [
        ("GET", own.clone()),
        ("PATCH", own.clone()),
        ("DELETE", own.clone()),
        ("GET", kind::SECRET.collection(JOIN)),
        ("POST", kind::SECRET.collection(JOIN)),
        ("PUT", kind::SECRET.path(JOIN, &other.inbox)),
        ("POST", kind::SECRET.collection(&stage.argocd)),
        ("PATCH", kind::REGISTRATION.path(JOIN, &edge.name)),
        ("POST", format!("{}/token", kind::SERVICE_ACCOUNT.path(JOIN, &edge.inbox))),
    ] {
        let reply = holder.request(method, &path, (method != "GET").then_some(&json!({})));
        assert!(reply.code == 403 && reply.message().contains("cannot"), "{method} {path}");
    }
    for (change, rule) in [
        (json!({"metadata": {"labels": {TYPE_LABEL: "cluster"}}}), "may not add labels"),
        (json!({"metadata": {"labels": null}}), "may not add labels"),
        (json!({"metadata": {"annotations": {"clusterwarden.io/name": "x"}}}), "may not add"),
        (json!({"metadata": {"finalizers": ["example.com/stay"]}}), "may not add"),
        // The API server's own admission plugin refuses this before our policy does.
        (json!({"metadata": {"ownerReferences": null}}), "cannot set an ownerRef"),
        (json!({"immutable": false}), "sets immutable"),
        (json!({"data": {"config": base64("{}")}}), "holds only"),
        (json!({"type": "Opaque"}), "field is immutable"),
    ] {
        let mut changed = honest.clone();
        json_patch::merge(&mut changed, &change);
        let reply = trial(&changed);
        assert!(reply.message().contains(rule), "{change}: {}", reply.message());
    }

    drop(warden);
    holder.replace(&honest).ok();
    for again in [honest, edge.submission("https://second.example")] {
        assert!(holder.replace(&again).message().contains("is immutable"));
    }
    assert_ends(edge.join(&[]), 1, "has already been used;");

    stage.hub.forget_leader();
    let _warden = stage.serve(policy(&stage));
    edge.await_reason("Registered");
    assert_eq!(secret_text(&edge.secret().unwrap(), "server"), "https://first.example");

    stage.delete(kind::SECRET, JOIN, &edge.inbox).ok();
    edge.await_reason("InvitationClosed");
    edge.await_no_access();
    assert_eq!(stage.get(kind::SECRET, JOIN, &edge.inbox), None);
    assert!(edge.secret().is_some());
    assert_ends(run(&stage, &["invite", &edge.name], ""), 1, "InvitationClosed");
}

#[test]
fn an_expired_or_deleted_invitation_gives_no_access() {
    let stage = Stage::new();
    let _warden = stage.serve(policy(&stage));
    let (mut expired, deleted) =
        (Invited::new(&stage, &["--ttl", "2h"]), Invited::new(&stage, &[]));
    // Shortened only now, since a busy machine could take longer than this to print the file.
    let set_ttl = |name: &str, ttl: &str| {
        let patch = json!({"spec": {"source": {"join": {"ttl": ttl}}}});
        stage.patch(kind::REGISTRATION, JOIN, name, &patch).ok();
    };
    set_ttl(&expired.name, "5s");

    // Orphaned objects are ours alone to remove.
    let delete = ["delete", "creg", "-n", JOIN, &deleted.name, "--cascade=orphan", "--wait=false"];
    stage.kubectl(&delete, "").ok();
    deleted.await_no_access();
    assert_ends(deleted.join(&[]), 1, "or was deleted");
    until("it is gone", || stage.get(kind::REGISTRATION, JOIN, &deleted.name).is_none());

    expired.await_reason("InvitationExpired");
    set_ttl(&expired.name, "1h");
    expired.await_reason("InvitationExpired");
    expired.await_no_access();
    let printed = lab::yaml(&expired.file)["expires"].to_string();
    let actual = expired.status()["invitation"]["expires"].to_string();
    expired.file = expired.file.replace(&printed, &actual);
    assert_ends(expired.join(&[]), 1, "expired at");
    for edge in [expired, deleted] {
        assert_eq!((stage.get(kind::SECRET, JOIN, &edge.inbox), edge.secret()), (None, None));
    }
}

#[test]
fn a_submission_waits_for_approval_and_meets_the_same_limits() {
    let stage = Stage::new();
    let mut spec = policy(&stage);
    spec["servers"] = json!({"allowed": ["https://*.edge.example"]});
    spec["tenants"] = json!([{"namespaces": [JOIN], "servers": ["https://*.*.example"]}]);
    let _warden = stage.serve(spec);

    let edge = Invited::new(&stage, &["--require-approval", "--project", "shops"]);
    let approve = |digest: &str| run(&stage, &["approve", &edge.name, digest], "");
    assert_ends(approve("0"), 1, "nothing has been submitted");
    edge.submit("https://shop.edge.example");
    let message = edge.await_reason("AwaitingApproval");
    edge.await_no_access();
    let status = edge.status();
    let digest = &fingerprint(&[b"https://shop.edge.example", b"", CANARY.as_bytes()], 16);
    assert!(!status.to_string().contains(digest) && message.contains("ask the joiner"), "{status}");
    assert_ends(approve(status["invitation"]["submission"].as_str().unwrap()), 1, "not the digest");
    assert_ends(approve("0"), 1, "not the digest");
    let blind = json!({"spec": {"source": {"join": {"approved": "true"}}}});
    stage.patch(kind::REGISTRATION, JOIN, &edge.name, &blind).ok();
    edge.await_reason("AwaitingApproval");
    assert_eq!(edge.secret(), None);
    assert!(approve(digest).ok().contains("https://shop.edge.example"));
    assert_eq!(secret_text(&edge.secret().unwrap(), "project"), "shops");

    let [denied, foreign] = ["https://shop.other.example", "https://shop.invalid"].map(|server| {
        let edge = Invited::new(&stage, &[]);
        edge.submit(server);
        edge
    });
    assert!(rule_ids(&denied.await_reason("PolicyDenied")).contains("server-not-allowed"));
    assert!(foreign.await_reason("TenantRefused").contains("may register only"));
}

#[test]
fn a_join_that_fails_leaves_nothing_behind_and_can_be_run_again() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let _warden = stage.serve(policy(&stage));
    let edge = Invited::new(&stage, &["--namespaces", &stage.team]);
    let accounts = || -> Vec<Value> {
        let all = workload.admin().list(kind::SERVICE_ACCOUNT, "kube-system").into_iter();
        all.map(|mut account| account["metadata"]["name"].take()).collect()
    };

    let pinned = lab::yaml(&edge.file)["caData"].as_str().unwrap().to_owned();
    let other_ca = edge.file.replace(&pinned, &base64(workload.ca_pem()));
    assert_ends(run(workload.admin(), &["join", "-"], &other_ca), 2, "CA did not issue");
    assert_ends(run(workload.admin(), &["join", "-"], "token: x"), 2, "not a join file");
    assert_ends(edge.join(&["--server", "http://127.0.0.1:1"]), 2, "--server");
    assert_ends(run(&stage, &["join", "-"], &edge.file), 2, "this context is the hub");
    let scratch = lab::Scratch::new();
    let hub_ca = scratch.write("ca", stage.hub.ca_pem()).display().to_string();
    assert_ends(edge.join(&["--ca", &hub_ca]), 2, "correct --server or --ca");
    assert_ends(edge.join(&[]), 2, "has no namespace");
    let after_failure = accounts();
    edge.await_reason("AwaitingJoin");

    workload.admin().create_namespace(&stage.team).ok();
    let server = workload.url().replace("127.0.0.1", "localhost");
    let joined = edge.join(&["--server", &server]).ok();
    edge.await_reason("Registered");
    let digest = joined.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 32);
    let hash = fingerprint(&[b"submission", digest.unwrap().as_bytes()], 16);
    assert_eq!(edge.status()["invitation"]["submission"], format!("hash-{hash}"));
    let secret = edge.secret().unwrap();
    assert_eq!(secret_text(&secret, "server"), server);
    assert_eq!(secret_text(&secret, "namespaces"), stage.team);
    let bindings = workload.admin().list(kind::ROLE_BINDING, &stage.team);
    let account = &bindings[0]["subjects"][0]["name"];
    assert!(accounts().contains(account) && !after_failure.contains(account));
}

#[test]
fn the_server_is_submitted_with_its_query_and_the_account_goes_where_it_is_told() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let _warden = stage.serve(policy(&stage));
    let (edge, server) = (Invited::new(&stage, &[]), format!("{}?tenant=a", workload.url()));
    edge.join(&["--server", &server]).ok();
    edge.await_reason("Registered");
    assert_eq!(secret_text(&edge.secret().unwrap(), "server"), server);

    workload.admin().create_namespace(&stage.team).ok();
    let edge = Invited::new(&stage, &[]);
    edge.join(&["--system-namespace", &stage.team]).ok();
    edge.await_reason("Registered");
    let name = token_secret_of(&token_of(&edge.secret().unwrap()));
    assert!(workload.admin().get(kind::SECRET, &stage.team, &name).is_some());
    stage.delete(kind::REGISTRATION, JOIN, &edge.name).ok();
    until("the cluster is deregistered", || edge.secret().is_none());
    assert_eq!(workload.admin().get(kind::SECRET, &stage.team, &name), None);
}

#[test]
fn a_submission_that_is_turned_down_is_revoked_or_reported() {
    let (stage, workload) = (Stage::new(), lab::ControlPlane::start());
    let mut spec = policy(&stage);
    spec["servers"] = json!({"allowed": [workload.url()]});
    let _warden = stage.serve(spec);
    let join = |edge: &Invited, server: &str| {
        run(workload.admin(), &["join", "-", "--server", server], &edge.file).ok();
    };

    let unwanted = Invited::new(&stage, &["--require-approval", "--namespaces", "default"]);
    join(&unwanted, &workload.url());
    unwanted.await_reason("AwaitingApproval");
    assert_eq!(token_secrets(&workload).len(), 1);
    stage.delete(kind::REGISTRATION, JOIN, &unwanted.name).ok();
    until("its token is revoked", || token_secrets(&workload).is_empty());
    until("the inbox is gone", || stage.get(kind::SECRET, JOIN, &unwanted.inbox).is_none());

    let denied = Invited::new(&stage, &[]);
    join(&denied, &workload.url().replace("127.0.0.1", "localhost"));
    denied.await_reason("PolicyDenied");
    stage.delete(kind::REGISTRATION, JOIN, &denied.name).ok();
    let note = stage.await_event(JOIN, &denied.name, "NotRevoked");
    assert!(note.contains("policy") && note.contains(&token_secrets(&workload)[0]), "{note}");
}

#[test]
fn an_invitation_that_could_never_be_registered_does_not_open() {
    let stage = Stage::new();
    let mut spec = policy(&stage);
    spec["labels"] = json!({"required": {"env": []}});
    spec["custom"] =
        json!([{"id": "port", "expression": "cluster.server.endsWith(':6443')", "message": "no"}]);
    let _warden = stage.serve(spec);
    let (name, taken) = (unique("edge"), unique("taken"));
    let mut secret = stage.cluster_secret(&taken);
    secret["metadata"]["labels"]["env"] = json!("dev");
    stage.create(&secret).ok();

    assert_ends(run(&stage, &["invite", &name], ""), 1, "[label-required]");
    Invited::named(&stage, &name, &["--label", "env=dev"]).await_reason("AwaitingJoin");
    assert_ends(run(&stage, &["invite", &taken, "--label", "env=dev"], ""), 1, "another name");
}

#[test]
fn a_join_that_is_told_to_stop_takes_back_what_it_made() {
    // Without a token controller, the setup waits at its last step.
    let (stage, mut workload) = (Stage::new(), lab::ControlPlane::start());
    workload.stop_controllers();
    let _warden = stage.serve(policy(&stage));
    let (edge, scratch) = (Invited::new(&stage, &[]), lab::Scratch::new());
    for signal in ["INT", "TERM"] {
        let mut command = Command::new(binary());
        command.arg("join").arg(scratch.write("file", &edge.file));
        let joining =
            lab::Process::spawn("join", command.env("KUBECONFIG", workload.admin().kubeconfig()));
        until("the token is awaited", || {
            installed(&workload).iter().any(|it| it.starts_with("Secret/"))
        });
        joining.signal(signal);
        assert_eq!(joining.wait_exit().code(), Some(2));
        assert_eq!(installed(&workload), [""; 0], "{}", joining.log());
    }
    edge.await_reason("AwaitingJoin");
}

#[test]
fn the_token_is_requested_with_the_inviters_own_rights() {
    let (stage, name) = (Stage::new(), unique("inviter"));
    let _warden = stage.serve(policy(&stage));
    let inviter = stage.hub.as_user(&name, &[]);
    let allow = |verbs: &str, resource: &str| {
        let role = unique("role");
        let create = |args: &[&str]| stage.kubectl(&[&["create", "-n", JOIN], args].concat(), "");
        create(&["role", &role, "--verb", verbs, "--resource", resource]).ok();
        create(&["rolebinding", &role, "--role", &role, "--user", &name]).ok();
    };
    let invite = || run(&inviter, &["invite", &name], "");

    allow("get,create", "clusterregistrations");
    let refused = eventually("the role applies", || {
        Some(invite()).filter(|output| !output.stderr.contains("ClusterRegistration"))
    });
    assert_ends(refused, 2, "cannot request a token");
    allow("create", "serviceaccounts/token");
    until("the same command prints the file", || invite().stdout.contains("kind: Join"));
}

#[test]
fn what_keeps_an_invitation_from_opening_shows_on_ready() {
    let stage = Stage::on(Hub::fresh_with(&[]));
    let _warden = stage.serve(json!({}));

    stage.apply(&stage.registration("astray", json!({"source": {"join": {}}}))).ok();
    assert!(stage.await_reason("astray", "SourceRefused").contains(JOIN));
    assert_eq!(stage.get(kind::SECRET, &stage.team, "join-astray"), None);

    assert_ends(run(&stage, &["invite", "edge"], ""), 1, "HubAddressMissing");
    assert_eq!(stage.get(kind::SERVICE_ACCOUNT, JOIN, "join-edge"), None);
    let hub_url = ["--hub-url", &stage.hub.url()];
    let edge = Invited::named(&stage, "edge", &hub_url);
    assert_ends(run(&stage, &["invite", "edge", "--project", "p"], ""), 1, "other settings");

    // Without the admission policy, what a joiner adds is still undone and ignored.
    let unguard = ["delete", "validatingadmissionpolicybinding", JOIN];
    stage.kubectl(&unguard, "").ok();
    let mut loose = edge.submission("https://edge.example");
    let extras = json!({"immutable": false, "metadata": {
        "labels": {"env": "prod", "clusterwarden.io/register": "true"},
        "annotations": {"clusterwarden.io/name": "prod", "clusterwarden.io/project": "admin"},
        "finalizers": ["example.com/stay"],
    }});
    json_patch::merge(&mut loose, &extras);
    until("the write is let through", || edge.holder.replace(&loose).is_ok());
    edge.await_reason("Registered");
    let (secret, inbox) = (edge.secret().unwrap(), stage.get(kind::SECRET, JOIN, "join-edge"));
    assert_eq!(secret["metadata"]["labels"], json!({TYPE_LABEL: "cluster"}));
    assert_eq!(secret["data"].get("project"), None);
    let inbox = inbox.unwrap();
    assert!(inbox["immutable"] == true && inbox["metadata"].get("finalizers").is_none());

    stage.delete(kind::ROLE_BINDING, JOIN, JOIN).ok();
    let account = stage.hub.as_service_account("clusterwarden", "clusterwarden");
    let roles = kind::ROLE.collection(JOIN);
    until("the rights are gone", || account.request("GET", &roles, None).code == 403);
    let refused = run(&stage, &[&["invite", "second"][..], &hub_url].concat(), "");
    assert_ends(refused, 1, "RBACFailed: cannot read ServiceAccount");
}

#[test]
fn the_policy_can_require_approval_and_the_inviter_can_name_the_ca() {
    let stage = Stage::new();
    let mut spec = policy(&stage);
    spec["join"]["requireApproval"] = true.into();
    let _warden = stage.serve(spec);
    let other = lab::workload().ca_pem().to_owned();
    let scratch = lab::Scratch::new();
    let bundle = scratch.write("ca.pem", format!("{other}{}", stage.hub.ca_pem()));
    let edge = Invited::new(&stage, &["--hub-ca", bundle.to_str().unwrap()]);
    let pinned = json!({"data": {"ca": lab::yaml(&edge.file)["caData"]}});
    assert_eq!(secret_text(&pinned, "ca").matches("BEGIN CERTIFICATE").count(), 2);

    edge.submit("https://shop.example");
    edge.await_reason("AwaitingApproval");
    assert_eq!(edge.secret(), None);
}

#[test]
fn a_cluster_that_joins_again_keeps_its_secret_and_loses_its_old_token() {
    let stage = Stage::new();
    let mut policy = policy(&stage);
    policy["registration"] = json!({"removal": {"grace": "0s"}});
    let _warden = stage.serve(policy);
    let first = Invited::new(&stage, &[]);
    let name = &*first.name;
    first.join(&[]).ok();
    first.await_reason("Registered");
    let before = first.secret().unwrap();
    assert_ends(
        stage.cli(&["rotate", name]),
        1,
        "`pause` the cluster, delete its ClusterRegistration",
    );
    assert_ends(run(&stage, &["invite", name], ""), 1, "has already joined");
    assert_ends(run(&stage, &["approve", &format!("{name}x"), "abc"], ""), 2, "did you mean");

    stage.cli(&["pause", name]).ok();
    stage.delete(kind::REGISTRATION, JOIN, name).ok();
    stage.await_event(&stage.argocd, &format!("cluster-{name}"), "RemovalHeld");
    let second = Invited::named(&stage, name, &[]);
    second.join(&[]).ok();
    stage.cli(&["resume", name]).ok();
    let after = eventually("the Secret has a new token", || {
        second.secret().filter(|now| token_of(now) != token_of(&before))
    });
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert!(accepts(lab::workload(), &token_of(&after)));
    until("the old token is refused", || !accepts(lab::workload(), &token_of(&before)));
    stage.delete(kind::REGISTRATION, JOIN, name).ok();
}

#[test]
fn rm_withdraws_an_invitation_and_a_refused_one_leaves_nothing() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let name = unique("edge");
    assert_ends(run(&stage, &["invite", &name], ""), 1, "HubAddressMissing");
    assert_eq!(stage.get(kind::REGISTRATION, JOIN, &name), None);

    stage.reload(&warden, policy(&stage));
    let edge = Invited::named(&stage, &name, &[]);
    let missing = stage.cli(&["get", &name]);
    assert!(
        missing.stdout.contains("AwaitingJoin") && missing.stdout.contains("Next step"),
        "{missing:?}"
    );
    assert_ends(stage.cli(&["rm", &name]), 1, "pass --yes");
    assert!(stage.cli(&["rm", &name, "--dry-run"]).ok().contains("withdrawn (dry run)"));
    assert!(stage.get(kind::REGISTRATION, JOIN, &name).is_some());
    assert!(stage.cli(&["delete", &name, "--yes"]).ok().contains("withdrawn"));
    edge.await_no_access();
    assert_ends(stage.cli(&["rm", &name, "--yes"]), 2, "there is no cluster");
}
