//! Each family of functions pays for its work, and survives any input.

use proptest::prelude::*;
use serde_json::json;

use super::{inputs, sample, verdict};
use crate::cel::library::{Call, FUNCTIONS};
use crate::cel::{Budget, Inputs, Scope};

/// An expression, and a value of `cluster.text` that makes it work hard.
fn heavy() -> Vec<(String, String)> {
    let long = |start: &str, piece: &str| format!("{start}{}", piece.repeat(20_000 / piece.len()));
    let failures = format!("{}true", "cluster.labels.absent || ".repeat(100));
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..90_000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    let cases = [
        ("true", String::new()),
        ("1 < 2 && !false", String::new()),
        (&failures, String::new()),
        ("ip('::1').isLoopback() && string(ip('1:2:3:4:5:6:7:8')) != ''", String::new()),
        ("isIP(§)", long("", "1")),
        ("cidr('10.0.0.0/8').containsIP(§)", long("", "1")),
        ("isCIDR(§)", long("::/", "0")),
        ("url(§).getEscapedPath()", long("https://a/", " ")),
        ("url(§).getHost()", long("https://", "-")),
        ("url(§).getQuery()", long("/?", "a&")),
        ("semver(§, true)", long("1.0.0-a", ".1")),
        (
            "cel.bind(v, semver(§), cluster.names.all(m, v.compareTo(v) == 0))",
            long("1.0.0-a", ".1"),
        ),
        ("sets.contains(cluster.names, cluster.names)", String::new()),
        ("sets.equivalent(lists.range(size(§)), lists.range(size(§)))", "a".repeat(200)),
        ("§.findAll('a.*b|a')", "a".repeat(400)),
        ("§.find('(a*b?){100}c')", "ab".repeat(2000)),
        ("§.matches('a[ab]{60}c')", noise.clone()),
        ("§.matches('a[ab]{600}c')", noise[..10_000].into()),
        ("§.indexOf(§.substring(10000) + 'b')", long("", "a")),
        ("§.lastIndexOf('b' + §.substring(10000), 15000)", long("", "a")),
        ("§.split('')", long("", "a")),
        ("§.replace('', '-')", long("", "a")),
        ("§.reverse()", long("", "a")),
        ("strings.quote(§)", long("", "\n")),
        ("'%x'.format([§])", long("", "a")),
        ("'%.100f'.format([1.7e308])", String::new()),
        ("cluster.names.sort()", String::new()),
        ("cluster.names.distinct()", String::new()),
        ("[cluster.names].flatten().reverse().max()", String::new()),
        ("lists.range(size(§)).sum()", long("", "a")),
        ("duration(§)", long("", "1s")),
        ("timestamp(§)", long("2030-01-01T00:00:00.", "1") + "Z"),
        ("string(now + duration('1h')) + string(now.getDayOfYear('+01:00'))", String::new()),
        ("cel.bind(x, §, x)", long("", "a")),
        ("cluster.?text.optMap(x, cluster.names.map(m, x))", "a".into()),
        ("variables.optional.text == null", long("", "a")),
    ];
    let in_loops = |body: &str| {
        let body = body.replace('§', "cluster.text");
        format!("cluster.names.all(a, cluster.names.all(b, [{body}] != [] || true))")
    };
    cases.into_iter().map(|(body, text)| (in_loops(body), text)).collect()
}

fn scope() -> Scope {
    let mut scope = Scope::new(sample());
    scope.declare("optional", "optional.of(cluster)").unwrap();
    scope
}

fn with_names(count: usize, text: &str) -> Inputs {
    let names: Vec<_> = (0..count).map(|n| format!("name-{}", n * 7919 % count)).collect();
    inputs(json!({"text": text, "names": names}))
}

/// The smallest budget that is enough, to within a factor of two.
fn cost(source: &str, inputs: &Inputs) -> usize {
    let expression = scope().build(source, false).unwrap();
    let mut budgets = (0..40).map(|power| 1 << power);
    budgets.find(|steps| expression.value(inputs, &Budget::new(*steps)).is_ok()).unwrap()
}

#[test]
fn heavy_expressions_run_out_of_budget() {
    for (source, text) in heavy() {
        let outcome = verdict(&scope(), &source, &with_names(500, &text));
        assert_eq!(outcome, Err("it needs more than 100000 steps".into()), "{source:.120}");
    }
}

/// Passing 1000 bytes costs 32 steps, and passing 1000 names costs 1001.
#[test]
fn work_beyond_reading_the_arguments_is_charged() {
    let text = "a".repeat(1000);
    let inputs = with_names(1000, &text);
    for (source, at_least) in [
        ("isIP(cluster.text)", 250),
        ("isCIDR(cluster.text)", 250),
        ("isURL(cluster.text)", 250),
        ("isSemver(cluster.text)", 250),
        ("url('/?' + cluster.text).getQuery()", 2000),
        ("duration('0.' + cluster.text.replace('a', '0') + 's')", 250),
        ("timestamp('2030-01-01T00:00:00.' + cluster.text.replace('a', '0') + 'Z')", 250),
        ("cluster.text.find('b')", 1000),
        ("cluster.text.findAll('a')", 500_000),
        ("cluster.text.split('')", 1000),
        ("cluster.text.replace('', '0123456789abcdef')", 500),
        ("'%s'.format([cluster.names])", 16_000),
        ("cluster.names.sort()", 9000),
        ("lists.range(5000)", 5000),
        ("lists.range(1000).distinct()", 490_000),
        ("sets.contains(lists.range(1000), lists.range(1000))", 1_000_000),
        ("cluster.?text.optMap(x, cluster.names.map(n, x)).hasValue()", 32_000),
        ("cluster.names.all(n, has(variables.optional.text))", 1_000_000),
        (&format!("cluster.names.all(n, {}true)", "cluster.labels.a || ".repeat(50)), 50_000),
    ] {
        assert!(cost(source, &inputs) >= at_least, "{source}");
    }
    assert!(cost("sets.equivalent(cluster.names, cluster.names.distinct())", &inputs) < 5000);
    let error = verdict(&scope(), "lists.range(9223372036854775807) == []", &inputs).unwrap_err();
    assert_eq!(error, "it needs more than 100000 steps");
}

#[test]
fn an_error_quotes_only_a_short_piece_of_its_input() {
    let inputs = inputs(json!({"text": "x".repeat(10_000)}));
    for function in ["ip", "cidr", "url", "semver", "duration", "timestamp", "int", "now.getHours"]
    {
        let source = format!("[{function}(cluster.text)] == []");
        let error = verdict(&scope(), &source, &inputs).unwrap_err();
        assert!(error.len() < 250, "{function}: {error}");
    }
}

proptest! {
    #[test]
    fn no_function_panics(
        a in "(https://|/|v|2030-01-01T00:00:00|%\\.)?[-+%:/.@?#&=\\[\\]019afsdhZé€]{0,10}",
        b in "[-+:09aé€]{0,5}",
        n in prop_oneof![-2_i64..12, Just(i64::MIN), Just(i64::MAX)],
    ) {
        let json = json!([a, b, n, [a, n, [b]], [1.5, n], [n, n]]);
        let values: Vec<_> = json.as_array().unwrap().iter().map(crate::cel::inputs::to_cel).collect();
        let patterns = [crate::cel::pattern::Pattern::new(".?").unwrap().into()];
        let patterns: [_; 12] = std::array::from_fn(|_| std::sync::Arc::clone(&patterns[0]));
        for function in FUNCTIONS.iter() {
            for positions in [[0, 1, 2], [0, 2, 2], [0, 1, 1], [0, 3, 2], [3, 2, 2], [4, 4, 2], [5, 3, 0], [2, 0, 0]] {
                let operands = positions.map(|position| values[position].as_ref());
                for operands in function.operands.clone().filter_map(|count| operands.get(..count)) {
                    let meter = &Budget::new(Budget::DEFAULT).0;
                    let _ = (function.run)(&Call { function, operands, meter, patterns: &patterns });
                }
            }
        }
    }
}
