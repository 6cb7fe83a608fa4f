//! Variables, result types and what is refused when an expression is compiled.

use serde_json::json;

use super::{inputs, on_a_worker_stack, sample, verdict};
use crate::cel::{Budget, Expression, Inputs, Returns, Scope};

fn scope(variables: &[(&str, &str)]) -> Scope {
    let mut scope = Scope::new(sample());
    for (name, source) in variables {
        scope.declare(name, source).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    scope
}

/// `v0` is `first`, and each later one is `link` with `§` for the one before.
fn chain(first: &str, link: &str, length: usize) -> Result<Scope, String> {
    let mut scope = scope(&[("v0", first)]);
    for n in 1..=length {
        scope.declare(&format!("v{n}"), &link.replace('§', &format!("variables.v{}", n - 1)))?;
    }
    Ok(scope)
}

#[test]
fn a_variable_fails_only_an_expression_that_reads_it() {
    let slow = "size(lists.range(size(cluster.names) * 1000000))";
    let scope = scope(&[("host", "cluster.host"), ("addr", "ip(variables.host)"), ("slow", slow)]);
    let guarded = "isIP(variables.host) && variables.addr.isLoopback()";
    let named = inputs(json!({"names": ["a"]}));
    assert_eq!(verdict(&scope, guarded, &named), Ok(false));
    assert_eq!(verdict(&scope, guarded, &inputs(json!({"host": "127.0.0.1"}))), Ok(true));
    assert_eq!(verdict(&scope, "true || variables.slow > 0", &named), Ok(true));
    let error = verdict(&scope, "variables.addr.isLoopback()", &named).unwrap_err();
    assert!(error.ends_with(r#""a.example" is not an IP address"#), "{error}");
}

#[test]
fn reads_pass_through_variables_and_pattern_weights_do_not() {
    let env = "cluster.labels.?env.orValue('').find('[a-z]+')";
    let scope = scope(&[("env", env), ("unused", "operation.matches('(a*b?){100}c')")]);
    let source = "variables.env.matches('^prod$') && cluster.host != variables.env";
    let expression = scope.compile(source, Returns::Bool).unwrap();
    assert_eq!(expression.reads(), [vec!["cluster", "labels", "env"], vec!["cluster", "host"]]);
    assert_eq!((scope.pattern_weight(), expression.pattern_weight()), (9, 1));
    assert_eq!(verdict(&scope, source, &inputs(json!({"labels": {"env": "prod-1"}}))), Ok(true));
}

#[test]
fn chains_of_variables_fit_the_stack_and_the_budget() {
    on_a_worker_stack(|| {
        let check = |first, link: &str, length, test: &str| {
            let source = format!("variables.v{length} {test}");
            verdict(&chain(first, link, length)?, &source, &inputs(json!({})))
        };
        assert_eq!(check("0", "§ + 1", 100, "== 100"), Ok(true));
        assert_eq!(check("0", "§", 100, "== 0"), Ok(true));
        assert_eq!(check("1", "§ + §", 60, "== 1152921504606846976"), Ok(true));
        assert_eq!(check("''", &format!("§{}", ".trim()".repeat(16)), 30, "== ''"), Ok(true));
        assert_eq!(check("true", "[1].all(x, [1].exists(y, § || false))", 30, ""), Ok(true));
        let deepest = format!("{}§{}", "cel.bind(x, 1, ".repeat(14), ")".repeat(14));
        assert_eq!(check("true", &deepest, 5, ""), Ok(true));
        for link in ["§ + §", "[§, §]", "[[[[[[[[§]]]]]]]]"] {
            let error = check("['a']", link, 60, "== []").unwrap_err();
            assert_eq!(error, "it needs more than 100000 steps", "{link}");
        }
        let nested = format!("{}§{}", "dyn(".repeat(14), ")".repeat(14));
        let mut scope = chain("[]", "[[[[[[[[§]]]]]]]]", 19).unwrap();
        scope.declare("deep", &nested.replace('§', "variables.v19.reverse()")).unwrap();
        assert_eq!(verdict(&scope, "variables.deep != []", &inputs(json!({}))), Ok(true));
    });
}

#[test]
fn a_loop_may_use_the_name_of_a_later_input_and_hides_nothing_from_a_variable() {
    let scope = scope(&[("op", "operation")]);
    for source in [
        "[1].all(now, now == 1)",
        "[{'op': 1}].all(variables, variables.op == 1)",
        "['x'].all(operation, operation == 'x' && variables.op == 'CREATE')",
        "now + duration('24h') == timestamp('2030-01-02T00:00:00Z')",
    ] {
        assert_eq!(verdict(&scope, source, &inputs(json!({}))), Ok(true), "{source}");
    }
}

#[test]
fn mistakes_are_refused_when_they_are_compiled() {
    let mut scope = scope(&[("host", "cluster.host")]);
    for (source, reason) in [
        ("variables.hots == ''", "did you mean host?"),
        ("size(variables) == 1", "variables.<name>"),
        ("variables.host > 1", "overload"),
        ("now > '2030'", "overload"),
        ("now.getHours() > 1 && [1].all(now, true)", "may not be called now"),
        ("cel.bind(cluster, 1, true)", "may not be called cluster"),
        ("cel.bind(x, 1, cluster.hots == x)", "did you mean host?"),
        ("cluster.labels.?a.optMap(x, x.nope()).hasValue()", "no function nope"),
        ("cel.bind(x, 1)", "wrong number of arguments"),
        ("true || cidr('10.0.0.0/33').prefixLength() > 0", "is not a CIDR range"),
        ("true || cidr('10.0.0.0/8').containsIP('10.0.0')", "is not an IP address"),
        ("true || now > timestamp('2030-01-01')", "is not a time"),
        ("true || now.getHours('Europe/Berlin') > 1", "is not UTC or an offset"),
        ("true || duration('1d') > duration('1h')", "the units are"),
        ("true || semver('v1.2.3').major() > 0", "is not a version"),
        ("true || '%q'.format([1]) == ''", "a % must start"),
        ("isIp(cluster.host)", "did you mean isIP?"),
        ("sets.contain([], [])", "did you mean sets.contains?"),
        ("cluster.host.isIP()", "isIP is written isIP(_)"),
    ] {
        let error = scope.compile(source, Returns::Bool).err().unwrap_or_default();
        assert!(error.contains(reason), "{source}: {error}");
    }
    for (name, source, reason) in [
        ("host", "1", "already a variable"),
        ("a-b", "1", "is not a name"),
        ("", "1", "is not a name"),
        ("in", "1", "is not a name"),
        ("own", "variables.own", "no variable own"),
        ("typo", "cluster.host + 1", "perator"),
    ] {
        let error = scope.declare(name, source).err().unwrap_or_default();
        assert!(error.contains(reason), "{name}: {error}");
    }
}

#[test]
fn an_untyped_input_may_have_any_field() {
    let scope = scope(&[]);
    let inputs = Inputs::new(&json!({"object": {"spec": {"region": "eu", "share": 0.5}}}));
    let text = |source, returns| {
        let expression = scope.compile(source, returns)?;
        expression.text(&inputs, &Budget::new(100)).map_err(|failure| failure.to_string())
    };
    assert_eq!(text("object.spec.?region", Returns::OptionalText), Ok(Some("eu".into())));
    assert_eq!(text("object.spec.?zone", Returns::OptionalText), Ok(None));
    assert_eq!(text("string(object.spec.share)", Returns::Text), Ok(Some("0.5".into())));
    assert_eq!(text("object.spec.?zone", Returns::Text), Err("it gave no string".into()));
    assert_eq!(text("cluster.labels.?a", Returns::Text), Err("it must give a string".into()));
    assert_eq!(text("optional.of(1)", Returns::OptionalText), Err("it must give a string".into()));
}

#[test]
fn expressions_can_share_a_budget_and_cross_threads() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Expression, Scope, Inputs, Budget)>();
    let expression = scope(&[]).compile("size(lists.range(20)) > 0", Returns::Bool).unwrap();
    let (inputs, budget) = (inputs(json!({})), Budget::new(100));
    let run = || expression.is_true(&inputs, &budget).map_err(|failure| failure.to_string());
    assert_eq!(
        [run(), run(), run()],
        [Ok(true), Ok(true), Err("it needs more than 100 steps".into())]
    );
}
