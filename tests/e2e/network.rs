//! A cluster that kubectl and Argo CD can reach, we can reach too.

use lab::{ControlPlane, Gateway, Proxy, kind};
use serde_json::json;

use crate::support::desk::Desk;
use crate::support::registrations::{assert_says, register};
use crate::support::stage::{Stage, accepts, base64, binary, kubeconfig, token_of};

/// Passes each request on with its own token, or as the admin if that is `admin`.
fn relay(pair: &lab::KeyPair, prefix: &'static str) -> Gateway {
    Gateway::start(pair, move |call| {
        let cluster = lab::workload();
        let Some(path) = call.path.strip_prefix(prefix) else { return call.refuse(404) };
        let user = match &*call.token {
            "admin" => cluster.admin().clone(),
            token => cluster.with_token(token),
        };
        lab::Call { path: path.into(), ..call.clone() }.forward(&user)
    })
}

fn as_admin(server: &str, ca: &str, proxy: Option<String>) -> String {
    let cluster =
        json!({"server": server, "certificate-authority-data": base64(ca), "proxy-url": proxy});
    kubeconfig(cluster, json!({"token": "admin"}))
}

#[test]
fn an_x509_v1_client_certificate_works() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    let pair = cluster.authority().admin_v1();
    let user =
        json!({"client-certificate-data": base64(pair.cert), "client-key-data": base64(pair.key)});
    let entry =
        json!({"server": cluster.url(), "certificate-authority-data": base64(cluster.ca_pem())});
    register(&stage, "micro", &kubeconfig(entry, user.clone()), json!({}));
    stage.await_reason("micro", "Registered");
    stage.delete(kind::REGISTRATION, &stage.team, "micro").ok();
    stage.await_removal("cluster-micro");

    let desk = Desk::new(&stage, &cluster);
    let pair = stage.hub.authority().admin_v1();
    desk.edit(|file| {
        file["users"][0]["user"] =
            json!({"client-certificate-data": base64(pair.cert), "client-key-data": base64(pair.key)});
        file["users"][1]["user"] = user;
    });
    desk.run("add edge").ok();
    assert!(accepts(&cluster, &token_of(&stage.secret("cluster-edge").unwrap())));
}

#[test]
fn the_servers_own_certificate_can_stand_for_the_ca() {
    let (stage, authority) = (Stage::new(), lab::Authority::new());
    let _warden = stage.serve(json!({}));
    let [own, sibling, misnamed] =
        ["127.0.0.1", "127.0.0.1", "other.example"].map(|name| authority.server(&[name]));
    let (gateway, elsewhere) = (relay(&own, ""), relay(&misnamed, ""));
    for (name, server, ca) in [
        ("own", gateway.url(), &own.cert),
        ("sibling", gateway.url() + "?sibling", &sibling.cert),
        ("misnamed", elsewhere.url(), &misnamed.cert),
    ] {
        register(&stage, name, &as_admin(&server, ca, None), json!({}));
    }
    stage.await_reason("own", "Registered");
    assert_says(&stage, "sibling", "AccessFailed", "the CA did not issue");
    assert_says(&stage, "misnamed", "AccessFailed", "for another name");
}

#[test]
fn proxies_are_used_as_argo_cd_uses_them() {
    let (stage, authority) = (Stage::new(), lab::Authority::new());
    let gateway = relay(&authority.server(&["*.proxied.test", "127.0.0.1"]), "");
    let proxy = Proxy::start(gateway.port());
    let env = [("HTTPS_PROXY", &*proxy.url("http")), ("NO_PROXY", "127.0.0.1,localhost")];
    let _warden = stage.hub.serve_with_env(binary(), &stage.policy(json!({})), &env);
    // These names resolve nowhere, so only the proxy leads to them.
    for (name, server, own_proxy) in [
        ("environment", "https://environment.proxied.test".to_owned(), None),
        ("socks", "https://socks.proxied.test".to_owned(), Some(proxy.url("socks5"))),
        ("direct", gateway.url(), None),
    ] {
        register(&stage, name, &as_admin(&server, &authority.pem(), own_proxy), json!({}));
        stage.await_reason(name, "Registered");
    }
    let mut hosts = proxy.hosts();
    hosts.sort();
    hosts.dedup();
    assert_eq!(hosts, ["environment.proxied.test", "socks.proxied.test"]);
}

#[test]
fn a_path_with_an_at_sign_is_dialled_as_it_is_written() {
    let (stage, authority) = (Stage::new(), lab::Authority::new());
    let gateway = relay(&authority.server(&["127.0.0.1"]), "/clusters/shop@prod");
    let _warden = stage.serve(json!({}));
    let server = gateway.url() + "/clusters/shop@prod";
    register(&stage, "edge", &as_admin(&server, &authority.pem(), None), json!({}));
    stage.await_reason("edge", "Registered");
}
