//! `clusterwarden test`: runs the documents of kind PolicyTest.

mod case;
mod difference;
mod render;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::difference::Difference;
use crate::cli::report::Failure;
use crate::cli::terminal::output;
use crate::cli::{Outcome, choose_policy, files};
use crate::cluster::text;
use crate::config::document::{self, Document};
use crate::config::pattern::Glob;
use crate::config::policy_test::PolicyTest;
use crate::config::read::{self, Header, Invalid};
use crate::policy::{Finding, Policy};

const KIND: &str = "PolicyTest";

/// Run the tests of a policy, which are documents of kind PolicyTest
///
/// Exits with 0 if every expectation holds, 1 if one does not, and 2 if a test cannot run or none
/// is found.
#[derive(clap::Args)]
pub struct Args {
    /// Files and folders that hold tests
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the cases whose TEST/CASE holds this text, in which * and ? are wildcards
    #[arg(long, visible_alias = "run", value_name = "TEXT")]
    filter: Option<String>,
    /// Also list the custom rules that no case violates
    #[arg(long)]
    coverage: bool,
    /// How to print the results
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// JUnit XML, which CI systems show
    Junit,
}

/// Scripts depend on these keys in JSON, so none may change.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Results {
    cases: Vec<CaseResult>,
    /// Tests that could not be run at all.
    errors: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreached_rules: Option<BTreeSet<String>>,
}

#[derive(Serialize)]
struct CaseResult {
    test: String,
    name: String,
    file: String,
    line: usize,
    result: Verdict,
    differences: Vec<Difference>,
    findings: Vec<Finding>,
    /// The custom rules that did not run, because the case has no requester.
    skipped: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Pass,
    Fail,
    Error,
}

impl Results {
    fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.result == verdict).count()
    }
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut runner = Runner {
        filter: Glob::new(&format!("*{}*", args.filter.as_deref().unwrap_or_default())),
        results: Results::default(),
        custom_rules: BTreeSet::new(),
    };
    let mut seen = BTreeSet::new();
    for argument in &args.paths {
        let mut found = files::find(argument, &mut runner.results.errors);
        // Path arguments can overlap.
        found.retain(|path| seen.insert(files::name(path)));
        found.iter().for_each(|path| runner.run_file(path));
    }
    let Runner { mut results, mut custom_rules, .. } = runner;
    if results.cases.is_empty() && results.errors.is_empty() {
        let message = match &args.filter {
            Some(filter) => format!("no case matches {}", text::quoted(filter)),
            None => format!("there is no document of kind {KIND} in the input"),
        };
        results.errors.push(Failure { file: None, line: None, message });
    }
    for finding in results.cases.iter().flat_map(|case| &case.findings).filter(|it| !it.is_failure)
    {
        custom_rules.remove(&finding.qualified_rule());
    }
    results.unreached_rules = (args.coverage && results.errors.is_empty()).then_some(custom_rules);

    results.errors.iter().for_each(output::error);
    match args.output {
        Format::Text => output::print_styled(&render::text(&results)),
        Format::Json => output::print_json(&results),
        Format::Junit => output::print(render::junit(&results)),
    }?;
    Ok(if !results.errors.is_empty() || results.count(Verdict::Error) > 0 {
        Outcome::Failed
    } else if results.count(Verdict::Fail) > 0 {
        Outcome::Refused
    } else {
        Outcome::Fine
    })
}

struct Runner {
    filter: Glob,
    results: Results,
    /// Of every policy that a test has named, or that is beside the tests.
    custom_rules: BTreeSet<String>,
}

impl Runner {
    fn run_file(&mut self, path: &Path) {
        let bytes = match files::read(path) {
            Ok(bytes) => bytes,
            Err(failure) => return self.results.errors.push(failure),
        };
        let problems: Vec<_> = match text::decode(&bytes) {
            Ok(text) => {
                let documents = document::split(&text);
                documents
                    .iter()
                    .filter_map(|document| self.run_document(path, document).err())
                    .collect()
            }
            Err(error) => vec![error.into()],
        };
        self.results.errors.extend(problems.into_iter().map(
            |Invalid { line, problem, .. }| Failure {
                file: Some(files::name(path)),
                line: Some(line),
                message: problem,
            },
        ));
    }

    fn run_document(&mut self, path: &Path, document: &Document) -> Result<(), Invalid> {
        if !is_test(document)? {
            // One that does not load is an error of the test that names it.
            let is_ours = Header::of(document).is_ok_and(|it| it.is_some_and(|it| it.is_ours()));
            let policy =
                is_ours.then(|| Policy::parse_unless_blank(document.text.as_bytes()).ok()?);
            self.custom_rules.extend(policy.flatten().iter().flat_map(Policy::custom_rules));
            return Ok(());
        }
        let PolicyTest { metadata, spec, .. } = read::parse(document)?;
        let invalid =
            |field, problem: String| Invalid::on_line(read::line_of(field, document), problem);
        if spec.cases.is_empty() {
            return Err(invalid("spec.cases", "the test has no case; add one".into()));
        }
        let file = files::name(path);
        let test = if metadata.name.is_empty() { file.clone() } else { metadata.name };
        let folder = path.parent().unwrap_or(Path::new(""));
        let paths: Vec<_> = spec.policy.iter().map(|name| folder.join(name)).collect();
        let policy = choose_policy::load(&paths);
        let policy = policy.map_err(|error| invalid("spec.policy", format!("{error:#}")))?;
        let policy = policy.with_mode(spec.mode);
        self.custom_rules.extend(policy.custom_rules());

        let cases = spec.cases.iter().enumerate();
        for (index, case) in
            cases.filter(|(_, it)| self.filter.matches(&format!("{test}/{}", it.name)))
        {
            let judged = case::judge(case, folder, &policy);
            let error = judged.as_ref().err().map(|error| format!("{error:#}"));
            let differences = judged.as_ref().map(|it| difference::all(&case.expect, &it.findings));
            let differences = differences.unwrap_or_default();
            let case::Judged { findings, skipped } = judged.unwrap_or_default();
            self.results.cases.push(CaseResult {
                test: test.clone(),
                name: case.name.clone(),
                file: file.clone(),
                line: read::line_of(&format!("spec.cases[{index}]"), document),
                result: match &error {
                    Some(_) => Verdict::Error,
                    None if differences.is_empty() => Verdict::Pass,
                    None => Verdict::Fail,
                },
                differences,
                findings,
                skipped,
                error,
            });
        }
        Ok(())
    }
}

/// A test that is broken or misnamed is an error, since passing over it would look like success.
fn is_test(document: &Document) -> Result<bool, Invalid> {
    let header = match Header::of(document) {
        Err(_) if !document.text.contains(KIND) => None,
        header => header?,
    };
    let Some(header) = header else { return Ok(false) };
    match header.kind.as_deref().unwrap_or_default() {
        KIND => Ok(true),
        "Policy" | "Guardrail" => Ok(false),
        kind if header.is_ours()
            && (kind.to_lowercase().contains("test") || text::closest(kind, [KIND]).is_some()) =>
        {
            let problem = format!("unknown kind {}; did you mean {KIND}?", text::quoted(kind));
            Err(Invalid::on_line(read::line_of("kind", document), problem))
        }
        _ => Ok(false),
    }
}
