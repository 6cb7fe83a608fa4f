//! Twenty Guardrails of three CEL rules each, and the same rules in Rego.

use lab::{Crd, kind};
use serde_json::{Value, json};

use crate::fleet::{ARGOCD, Fleet, wait};
use crate::inputs::base64;

pub const COUNT: usize = 20;

/// Returns once every Guardrail is in force.
pub fn apply(fleet: &Fleet) {
    for n in 0..COUNT {
        let rules = [
            ("team", format!(r#"cluster.labels.?team.orValue("") != "retired-{n}""#)),
            ("zone", format!(r#"!cluster.url.host.endsWith(".zone-{n}.clusters.invalid")"#)),
            ("name", format!(r#"!cluster.name.matches("^tmp-{n}-[0-9]+$")"#)),
        ];
        let custom = rules.map(|(id, expression)| json!({"id": id, "expression": expression}));
        put_in_force(fleet, &format!("rules-{n}"), &json!({"custom": custom}));
    }
}

/// A Guardrail finds fault with one cluster in a hundred, so that there is something to report.
pub fn turn_reports_on(fleet: &Fleet) {
    fleet.hub.install_crd(Crd::Report);
    let rule = json!({"id": "some", "expression": r#"!cluster.server.endsWith("07")"#});
    put_in_force(fleet, "reported", &json!({"mode": "warn", "custom": [rule]}));
    wait("the reports and the Guardrail's status are written", || {
        let reports = fleet.hub.admin().list(kind::REPORT, ARGOCD);
        let guardrail = fleet.hub.admin().get(kind::GUARDRAIL, "", "reported");
        reports.iter().any(|report| report["results"].to_string().contains("reported"))
            && guardrail.is_some_and(|it| it["status"]["violating"].as_u64() > Some(0))
    });
}

fn put_in_force(fleet: &Fleet, name: &str, spec: &Value) {
    let api_version = kind::GUARDRAIL.api_version;
    let guardrail = json!({"apiVersion": api_version, "kind": "Guardrail", "metadata": {"name": name}, "spec": spec});
    fleet.hub.admin().apply(&guardrail).ok();
    let ready = format!(r#"clusterwarden_guardrail_ready{{guardrail="{name}"}}"#);
    wait("the Guardrail is in force", || fleet.warden().metric(&ready) == Some(1.0));
}

/// To be appended to `peer.rego`. The host and the name are worked out once for all the rules.
pub fn rego() -> String {
    let shared = r#"
host := split(trim_prefix(server, "https://"), ":")[0]
name := base64.decode(input.request.object.data.name)
"#;
    let rules = (0..COUNT).map(|n| {
        format!(
            r#"
deny contains "team {n}" if input.request.object.metadata.labels.team == "retired-{n}"
deny contains "zone {n}" if endswith(host, ".zone-{n}.clusters.invalid")
deny contains "name {n}" if regex.match(`^tmp-{n}-[0-9]+$`, name)
"#
        )
    });
    [shared.to_owned()].into_iter().chain(rules).collect()
}

/// Three copies of a good Secret, each of which breaks one rule of the last Guardrail.
pub fn violations(secret: &Value) -> [Value; 3] {
    let n = COUNT - 1;
    let mut copies = [(); 3].map(|()| secret.clone());
    copies[0]["metadata"]["labels"]["team"] = json!(format!("retired-{n}"));
    copies[1]["data"]["server"] =
        json!(base64(format!("https://a.zone-{n}.clusters.invalid:6443")));
    copies[2]["data"]["name"] = json!(base64(format!("tmp-{n}-1")));
    copies
}
