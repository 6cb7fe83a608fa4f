//! Measures clusterwarden beside its baselines, in one run on loopback. docs/performance.md
//! describes the method.

mod admission;
mod commands;
mod constant;
mod fleet;
mod guardrails;
mod inputs;
mod latency;
mod load;
mod scale;
mod table;
mod upkeep;
mod usage;

use std::time::Duration;

use admission::Rules;
use fleet::{ARGOCD, Fleet, PLAIN};
use table::Table;

const USAGE: &str = "usage: hack/bench [--quick] [admission] [scale] [churn] [upkeep] [others]";

/// How large the run is.
#[derive(Clone, Copy)]
struct Size {
    small: usize,
    large: usize,
    unrelated: usize,
    applications: usize,
    idle: Duration,
    churn: Duration,
}

const FULL: Size = Size {
    small: 1000,
    large: 10_000,
    unrelated: 30_000,
    applications: 20_000,
    idle: Duration::from_mins(1),
    churn: Duration::from_mins(10),
};
/// Shows that the benchmark runs. Its figures mean little.
const QUICK: Size = Size {
    small: 50,
    large: 200,
    unrelated: 300,
    applications: 200,
    idle: Duration::from_secs(5),
    churn: Duration::from_secs(10),
};

fn main() {
    let mut args: Vec<String> = std::env::args().skip(1).collect();
    if args.first().is_some_and(|first| first == constant::COMMAND) {
        return constant::serve(&args[1..]);
    }
    let size = if args.extract_if(.., |arg| arg == "--quick").count() > 0 { QUICK } else { FULL };
    if args.iter().any(|arg| !["admission", "scale", "churn", "upkeep", "others"].contains(&&**arg))
    {
        eprintln!("{USAGE}");
        std::process::exit(2);
    }
    let wants = |part: &str| args.is_empty() || args.iter().any(|arg| arg == part);

    let mut table = Table::default();
    if wants("scale") || wants("admission") {
        let mut fleet = Fleet::start(&[ARGOCD, PLAIN]);
        if wants("scale") {
            scale::grow(&mut fleet, size, &mut table);
        }
        if wants("admission") {
            fleet.index(size.large);
            admission::beside_opa(&fleet, size.large, Rules::BuiltIn, &mut table);
            admission::through_the_api_server(&fleet, &mut table);
        }
        guardrails::apply(&fleet);
        fleet.settle();
        if wants("admission") {
            admission::beside_opa(&fleet, size.large, Rules::WithGuardrails, &mut table);
        }
        if wants("scale") {
            scale::restart(&mut fleet, size, &mut table);
        }
    }
    if wants("churn") {
        scale::churn(&mut Fleet::start(&[ARGOCD]), size, &mut table);
    }
    if wants("upkeep") {
        upkeep::run(&mut Fleet::start(&[ARGOCD]), size, &mut table);
    }
    if wants("others") {
        commands::check(size, &mut table);
        let mut fleet = Fleet::start(&[ARGOCD]);
        commands::list(&fleet, &mut table);
        latency::among_silent_clusters(&fleet, &mut table);
        scale::applications(&mut fleet, size, &mut table);
    }
    table.print();
}
