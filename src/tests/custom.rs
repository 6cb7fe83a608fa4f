//! Custom rules: what they can say, and that none can stall admission.

use super::support::*;
use crate::cluster::config::UNSEEN;
use crate::cluster::{ClusterSecret, RawSecret, field, keys};
use crate::policy::{Facts, Policy, evaluate};

const OVER_BUDGET: &str = "it needs more than 100000 steps";

fn load(expression: &str) -> Result<Policy, String> {
    let file = serde_json::json!({"spec": {"custom": [{"id": "x", "expression": expression}]}});
    Policy::parse(file.to_string().as_bytes()).map_err(|error| error.to_string())
}

fn rule(expression: &str) -> Policy {
    load(expression).unwrap_or_else(|error| panic!("{expression}: {error}"))
}

/// Why the expression is refused, whether on loading or for this Secret. Runs on the stack that
/// a worker thread has.
fn refusal(expression: &str, secret: &RawSecret) -> String {
    let run = || match load(expression) {
        Ok(policy) => {
            let findings = admit(secret, None, &policy, &now());
            findings.into_iter().filter(|found| found.denies()).map(|f| f.message).collect()
        }
        Err(error) => error,
    };
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, run);
        worker.unwrap().join().unwrap()
    })
}

/// Larger than most, and nothing unusual.
fn large() -> RawSecret {
    let namespaces: Vec<_> = (0..300).map(|n| format!("team-namespace-{n}")).collect();
    let secret =
        configured(r#"{"bearerToken": "${TOKEN}", "tlsClientConfig": {"caData": "${CA}"}}"#)
            .with(field::NAMESPACES, namespaces.join(","))
            .with(field::SHARD, "0")
            .labelled("env", "prod")
            .annotated("example.com/values", &"x".repeat(100_000));
    (0..60).fold(secret, |secret, n| secret.labelled(&format!("addon-{n}"), "true"))
}

#[test]
fn a_rule_denies_with_its_message_and_points_at_what_it_reads() {
    let policy = policy(
        r#"custom: [{id: prod-has-project, message: production clusters belong to a project,
           expression: 'cluster.labels.?env.orValue("") != "prod" || cluster.project != ""'}]"#,
    );
    let production = secret().labelled("env", "prod");
    assert_eq!(create(&secret(), &policy), NOTHING);
    assert_eq!(
        create(
            &production.clone().with(field::PROJECT, "shop").with(field::NAMESPACES, "shop"),
            &policy
        ),
        NOTHING
    );
    let findings = admit(&production, None, &policy, &now());
    assert_eq!(verdicts(&findings), ["deny custom/prod-has-project"]);
    assert_eq!(findings[0].message, "production clusters belong to a project");
    assert_eq!(findings[0].field, "metadata.labels[env]");
}

#[test]
fn ordinary_expressions_hold_and_stay_within_budget() {
    let (secret, facts) = (large(), by("alice", &["platform"]));
    for expression in [
        "has(cluster.labels.env) && !has(cluster.labels.absent) && 'env' in cluster.labels",
        "cluster.labels[?'a.b/c'].orValue('none') == 'none' && cluster.labels.?env.hasValue()",
        "cluster.labels.?absent.or(cluster.labels.?env).value() == 'prod'",
        &format!("{}true", "cluster.name == 'other' || ".repeat(100)),
        "previous == null || previous.server == cluster.server",
        "previous.?labels.?env.orValue('') == 'prod'",
        "'platform' in requester.groups && requester.username == 'alice'",
        "cluster.namespaces.all(n, n.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$'))",
        "cluster.namespaces.exists(n, n.endsWith('-299'))",
        "cluster.namespaces.exists_one(n, n == 'team-namespace-7')",
        "size(cluster.namespaces.filter(n, n.startsWith('team-')).map(n, n.upperAscii())) == 300",
        "cluster.namespaces.map(n, n.endsWith('-299'), n + '!') == ['team-namespace-299!']",
        "cluster.namespaces.all(n, !(n in ['kube-system', 'kube-public', 'argocd']))",
        "cluster.labels.all(k, cluster.labels[k] != '' && k == k.lowerAscii())",
        "cluster.annotations.all(k, !cluster.annotations[k].contains('password'))",
        "cluster.url.host.split('.').join('-').replace('-', '_') == 'alpha_example'",
        "' a '.trim() + cluster.name.substring(1, 3) + cluster.name.charAt(0) == 'alpa'",
        r"matches(cluster.name, '^\\w+$') && size('é') == 1 && 'é'.matches('^é$')",
        "cluster.shard - 1 == -1 && string(cluster.url.port) == '6443' && int('2') == 2",
        "bool('true') && double(1) == 1.0 && uint(1) == 1u && dyn(1) == 1",
        "cluster.lifetimeSeconds / 86400 == 366 && cluster.auth == 'token' && cluster.tls.hasCA",
        "{'prod': 443, 'dev': 1}[cluster.labels.env] < (cluster.inCluster ? 0 : cluster.url.port)",
    ] {
        let judge = |text: &str| admit(&secret, Some(&secret), &rule(text), &facts);
        assert_eq!(judge(expression), [], "{expression}");
        let negated = judge(&format!("!({expression})"));
        assert!(negated[0].message.starts_with("the team's rule is not met"), "{expression}");
    }
}

#[test]
fn mistakes_are_refused_when_the_policy_loads() {
    for (expression, reason) in [
        ("clutser.name == 'a'", "did you mean cluster?"),
        ("cluster.projct == 'a'", "did you mean project?"),
        ("previous.?tls.?insecur.orValue(false)", "did you mean insecure?"),
        ("cluster.namespaces.all(n, cluster.nmae == n)", "did you mean name?"),
        ("cluster.bearerToken == ''", "there is no field bearerToken"),
        ("cluster.name.startWith('a')", "did you mean startsWith?"),
        ("cluster.name.first == 'a'", "cluster.name has no fields"),
        ("has(cluster.labels.example.com)", "a key that has dots"),
        ("cluster.name ==", "at column"),
        ("", "at column"),
        ("cluster\u{1b}", r"\u{1b}"),
        ("cluster.name", "true or false"),
        ("cluster.name > 1", "overload"),
        ("cluster.name.matches('(')", "unclosed group"),
        ("cluster.name.matches(cluster.project)", "must be a literal"),
        ("[1].all(cluster, true)", "may not be called cluster"),
        ("Foo{a: 1} == 1", "no message types"),
    ] {
        let error = load(expression).err().unwrap_or_default();
        assert!(
            error.starts_with("line 1: spec.custom[0].expression: rule x: "),
            "{expression}: {error}"
        );
        assert!(error.contains(reason), "{expression}: {error}");
    }
}

#[test]
fn a_rule_that_fails_denies_and_says_so() {
    let message = refusal("cluster.labels.env == 'prod'", &secret());
    assert_eq!(message, "the rule could not be evaluated: No such key: env");
}

#[test]
fn an_old_finding_is_new_only_if_what_the_rule_reads_changes() {
    let old = secret().labelled("env", "test").annotated("note", "n");
    let rewritten = old
        .clone()
        .with(field::CONFIG, r#"{"bearerToken": "rotated"}"#)
        .labelled("other", "x")
        .annotated("managed-by", "argocd.argoproj.io")
        .annotated("argocd.argoproj.io/refresh", "2030-01-01T00:00:00Z")
        .annotated(keys::MANAGED_BY, keys::UNKNOWN_MANAGER);
    let changed = old.clone().labelled("env", "qa").annotated("more", "m");
    for expression in [
        "cluster.labels.env == 'prod'",
        "!('env' in cluster.labels)",
        "cluster.annotations.all(k, k != 'note')",
    ] {
        assert_eq!(update(&old, &rewritten, &rule(expression)), ["warn custom/x"], "{expression}");
        assert_eq!(update(&old, &changed, &rule(expression)), ["deny custom/x"], "{expression}");
    }
}

#[test]
fn a_rule_about_the_request_is_never_inherited_and_needs_a_requester() {
    let policy = rule("requester.username == 'admin'");
    let judge = |facts: Facts| verdicts(&admit(&secret(), Some(&secret()), &policy, &facts));
    assert_eq!(judge(by("alice", &[])), ["deny custom/x"]);
    assert_eq!(judge(now()), NOTHING);
}

#[test]
fn a_rule_that_reads_a_hidden_value_is_left_to_the_webhook() {
    let template = ClusterSecret::from_template(secret().with(field::CONFIG, UNSEEN));
    let judge = |expression| verdicts(&evaluate(&template, None, &rule(expression), &now()));
    assert_eq!(judge("cluster.tls.hasCA"), ["warn not-checked"]);
    assert_eq!(judge("cluster.project != ''"), ["deny custom/x", "warn not-checked"]);
}

#[test]
fn hostile_expressions_are_refused() {
    let nest = |open: &str, core: &str, close: &str, times| {
        format!("{}{core}{}", open.repeat(times), close.repeat(times))
    };
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    for (expression, reason) in [
        (nest(&format!("{ten}.all(x, "), "true", ")", 7), OVER_BUDGET),
        (nest(&format!("{ten}.all(x, "), "true", " || true)", 5), OVER_BUDGET),
        (nest(&format!("{ten}.exists_one(x, "), "true", " || true)", 5), OVER_BUDGET),
        (nest(&format!("{ten}.map(x, "), "1", ")", 5) + " == []", OVER_BUDGET),
        (format!("['{}']{} == []", "a".repeat(999), ".map(s, s+s+s+s)".repeat(10)), OVER_BUDGET),
        (format!("[[1]]{} == []", ".map(l, [l, l, l, l])".repeat(10)), OVER_BUDGET),
        (format!("'a'{} == ''", ".replace('', 'aaaaaaaaaaaaaaaa')".repeat(10)), OVER_BUDGET),
        ("cluster.name.replace('', cluster.server) == ''".into(), "may insert only a literal"),
        ("cluster.name.matches('(a{99}){99}')".into(), "size limit"),
        (format!("1{} > 0", "+1".repeat(10_000)), "longer than 4096"),
        (format!("1{} > 0", "+1".repeat(2000)), "split it"),
        (format!("cluster{}", ".a".repeat(2000)), "split it"),
        (format!("cluster{}", "[0]".repeat(1300)), "split it"),
        (format!("''{} == ''", ".trim()".repeat(500)), "split it"),
        (nest("(", "true", ")", 2000), "split it"),
        (nest("[", "true", "]", 2000), "split it"),
        (nest("true?true:", "true", "", 400), "split it"),
    ] {
        let refusal = refusal(&expression, &secret());
        assert!(refusal.contains(reason), "{expression:.60}: {refusal}");
    }
}

#[test]
fn the_deepest_expressions_that_load_fit_the_stack() {
    for (start, link, end) in [
        ("''", ".trim()", " == 'a'"),
        ("cluster.?labels.?a.orValue('')", ".trim()", " == 'a'"),
        ("1", " + 1", " == 0"),
        ("[1]", ".map(x, [[[x]]])", " == []"),
        ("[1]", ".filter(x, true)", " == []"),
        ("cluster.labels.?a", ".or(cluster.labels.?a)", ".hasValue()"),
    ] {
        let outcomes = (1..40).map(|n| refusal(&[start, &link.repeat(n), end].concat(), &secret()));
        let (ran, refused): (Vec<_>, Vec<_>) = outcomes.partition(|why| why.contains("not met"));
        assert!(ran.len() >= 8, "{link}: {refused:?}");
        assert!(refused.last().unwrap().contains("split it"), "{link}: {refused:?}");
    }
}

#[test]
fn a_hostile_secret_cannot_make_a_rule_run_long() {
    let secret = (0..10_000).fold(secret(), |secret, n| secret.annotated(&format!("k{n}"), "v"));
    let secret = secret.annotated("big", &"a".repeat(200_000));
    for expression in [
        "cluster.annotations.all(a, cluster.annotations.all(b, a != b || true))",
        "cluster.annotations.all(a, cluster.?annotations.hasValue() || true)",
        "cluster.annotations.filter(a, has(cluster.?annotations.k) || true) != ['']",
        "cluster.annotations.map(a, size(cluster.annotations) > 0 || true) != [false]",
        "[cluster.?annotations].all(o, cluster.annotations.all(a, o.big != null || true))",
        "cluster.annotations.?big.orValue('').split('').map(c, c) != ['']",
        "!cluster.annotations.?big.orValue('').matches('(a*b?){100}c')",
    ] {
        let refusal = refusal(expression, &secret);
        assert_eq!(refusal, format!("the rule could not be evaluated: {OVER_BUDGET}"));
    }
}
