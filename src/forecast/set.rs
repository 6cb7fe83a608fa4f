//! What is kept of an ApplicationSet, and the Applications that it asks for.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::application::Destination;
use super::clusters::{Clusters, is_of_secret};
use super::controller::SyncPolicy;
use super::generator::{Expansion, Generator, RowBudget, Syntax};
use super::outcome::Uncertainty;
use super::row::{Row, is_within};
use super::template::{Dialect, Missing, Template};
use super::term::{Term, UnknownId};
use super::{entries, items, patch, string};

/// Each of these is tried against every Application of the set.
const MAX_PATTERNS: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct ApplicationSet {
    generators: Result<Vec<TopLevelGenerator>, Uncertainty>,
    /// The parameters that can decide an Application's existence, name or destination.
    reads: Vec<String>,
    /// The labels and annotations that any of its templates read.
    renders: Vec<String>,
    /// Its `applicationsSync`, which the controller need not follow.
    pub(super) sync_policy: Option<SyncPolicy>,
    pub(super) may_ignore_destination: bool,
}

/// A top-level generator, which can override the set's template.
#[derive(Debug, Clone, PartialEq)]
struct TopLevelGenerator {
    generator: Generator,
    name: Template,
    destination: Destination<Template>,
}

/// An Application that a set asks for, or with an unknown name any number of them.
#[derive(PartialEq)]
pub struct DesiredApp {
    pub name: Term,
    pub destination: Destination<Term>,
    pub conditions: Vec<UnknownId>,
    pub origin: UnknownId,
    /// Its templates are given a cluster Secret's labels and annotations.
    pub has_metadata: bool,
}

#[derive(Default, PartialEq)]
pub struct DesiredApps {
    named: HashMap<String, Vec<DesiredApp>>,
    patterns: Vec<DesiredApp>,
}

impl ApplicationSet {
    pub fn from_json(object: &Value) -> Self {
        let spec = &object["spec"];
        let generators: Result<Vec<_>, _> = items(&spec["generators"])
            .map(|generator| TopLevelGenerator::parse(generator, spec))
            .collect();
        let mut reads = Vec::new();
        for TopLevelGenerator { generator, name, destination } in generators.iter().flatten() {
            let (Destination::Name(cluster) | Destination::Server(cluster)) = destination;
            generator.reads(&mut reads);
            reads.extend(name.reads().chain(cluster.reads()).map(String::from));
        }
        reads.sort();
        reads.dedup();
        let ignored = items(&spec["ignoreApplicationDifferences"]);
        let ignored = ignored
            .flat_map(|it| items(&it["jsonPointers"]).chain(items(&it["jqPathExpressions"])));
        let mut renders = BTreeSet::new();
        rendered_metadata(spec, dialect(spec), &mut renders);
        Self {
            generators,
            reads,
            renders: renders.into_iter().collect(),
            sync_policy: SyncPolicy::parse(string(&spec["syncPolicy"]["applicationsSync"])),
            may_ignore_destination: ignored.map(string).any(|path| {
                path.ends_with("spec")
                    || (path.contains("destination") && !path.ends_with("namespace"))
            }),
        }
    }

    pub(super) fn lists_clusters(&self) -> bool {
        let Ok(generators) = &self.generators else { return true };
        generators.iter().any(|top_level| top_level.generator.lists_clusters())
    }

    pub(super) fn reads(&self, parameter: &str) -> bool {
        self.generators.is_err() || self.reads.iter().any(|path| is_within(parameter, path))
    }

    pub(super) fn renders(&self, parameter: &str) -> bool {
        self.renders.iter().any(|path| is_within(parameter, path))
    }

    pub(super) fn plan(
        &self,
        clusters: &Clusters,
        budget: &mut RowBudget,
    ) -> Result<DesiredApps, Uncertainty> {
        let mut expansion = Expansion::new(clusters, budget);
        let mut plan = DesiredApps::default();
        for (index, top_level) in
            self.generators.as_ref().map_err(|uncertainty| *uncertainty)?.iter().enumerate()
        {
            for row in expansion.rows(&top_level.generator, None)? {
                let desired = top_level.render(row, index)?;
                match desired.name.known() {
                    Some(name) => plan.named.entry(name.to_owned()).or_default().push(desired),
                    None if plan.patterns.len() < MAX_PATTERNS => plan.patterns.push(desired),
                    None => return Err(Uncertainty::TooLarge),
                }
            }
        }
        Ok(plan)
    }
}

impl TopLevelGenerator {
    fn parse(json: &Value, spec: &Value) -> Result<Self, Uncertainty> {
        let dialect = dialect(spec);
        let (_, body) = Generator::body(json)?;
        let patch = string(&spec["templatePatch"]);
        let field = |path: &[&str]| {
            let written = [&body["template"], &spec["template"]]
                .map(|template| string(path.iter().fold(template, |value, key| &value[key])));
            let written = written.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
            let template = Template::parse(written, dialect);
            if patch::can_set(patch, path) {
                return Template::opaque([&template, &Template::parse(patch, dialect)]);
            }
            template
        };
        let destination = match field(&["spec", "destination", "server"]) {
            server if server.is_empty() => {
                Destination::Name(field(&["spec", "destination", "name"]))
            }
            server => Destination::Server(server),
        };
        let syntax =
            Syntax { dialect, applies_nested_selectors: spec["applyNestedSelectors"] == true };
        let generator = Generator::parse(json, syntax, 0)?;
        Ok(Self { generator, name: field(&["metadata", "name"]), destination })
    }

    fn render(&self, row: Row, index: usize) -> Result<DesiredApp, Uncertainty> {
        Ok(DesiredApp {
            name: self.name.render(&row)?,
            destination: match &self.destination {
                Destination::Name(name) => Destination::Name(name.render(&row)?),
                Destination::Server(server) => {
                    Destination::Server(server.render(&row)?.without_trailing_slashes())
                }
            },
            has_metadata: is_of_secret(&row),
            origin: UnknownId::of((index, row.origin)),
            conditions: row.conditions,
        })
    }
}

/// The bare `.` is left out, since it nearly always stands for the item of a `range`.
fn rendered_metadata(json: &Value, dialect: Dialect, paths: &mut BTreeSet<String>) {
    if let Some(text) = json.as_str() {
        let template = Template::parse(text, dialect);
        paths.extend(template.reads().filter(|path| is_within(path, "metadata")).map(String::from));
    }
    for child in items(json).chain(entries(json).map(|(_, child)| child)) {
        rendered_metadata(child, dialect, paths);
    }
}

fn dialect(spec: &Value) -> Dialect {
    if spec["goTemplate"] != true {
        return Dialect::Fast;
    }
    let options = items(&spec["goTemplateOptions"]).map(string);
    Dialect::Go(match options.filter_map(|option| option.strip_prefix("missingkey=")).last() {
        Some("error") => Missing::Error,
        Some("zero") => Missing::Empty,
        _ => Missing::Placeholder,
    })
}

impl DesiredApps {
    /// The entries that could be the Application of this name.
    pub fn candidates<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a DesiredApp> {
        let patterns = self.patterns.iter().filter(move |desired| desired.name.could_be(name));
        self.named.get(name).into_iter().flatten().chain(patterns)
    }

    /// The entries with a name that `other` does not have.
    pub fn added_since<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a DesiredApp> {
        let named = self.named.iter().filter(|(name, _)| !other.named.contains_key(*name));
        let patterns = self.patterns.iter();
        let patterns = patterns.filter(|ours| other.patterns.iter().all(|p| p.name != ours.name));
        named.flat_map(|(_, desired)| desired).chain(patterns)
    }
}

impl DesiredApp {
    pub fn is_certain(&self) -> bool {
        self.conditions.is_empty() && self.name.known().is_some()
    }

    /// Whether this exists wherever `other` does.
    pub fn follows_from(&self, other: &Self) -> bool {
        self.conditions.iter().all(|condition| other.conditions.contains(condition))
    }

    pub fn could_target(&self, actual: Destination<&str>) -> bool {
        match (&self.destination, actual) {
            (Destination::Name(desired), Destination::Name(actual))
            | (Destination::Server(desired), Destination::Server(actual)) => {
                desired.could_be(actual)
            }
            (Destination::Name(desired) | Destination::Server(desired), _) => {
                desired.known().is_none()
            }
        }
    }

    pub fn known_destination(&self) -> Option<Destination<&str>> {
        Some(match &self.destination {
            Destination::Name(name) => Destination::Name(name.known()?),
            Destination::Server(server) => Destination::Server(server.known()?),
        })
    }
}
