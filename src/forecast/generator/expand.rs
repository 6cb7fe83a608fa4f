//! Runs generators as if the hub had no clusters but those of the forecast.

use super::{Fields, Generator, GeneratorKind, merge};
use crate::forecast::clusters::Clusters;
use crate::forecast::outcome::Uncertainty;
use crate::forecast::row::{Parameters, Row};
use crate::forecast::selector::Selector;
use crate::forecast::template::Template;
use crate::forecast::term::{Term, UnknownId};

/// How many rows may be built, intermediate ones included. An admission request is waiting.
const ROWS_PER_FORECAST: usize = 40_000;
/// So that one huge matrix does not use up what the other sets need.
const ROWS_PER_EXPANSION: usize = 4_000;

/// The versions of Argo CD that changed what generators do.
const FLAT_LIST_SINCE: (u16, u16) = (2, 14);
const NESTED_SELECTORS_SINCE: (u16, u16) = (3, 0);
/// Before it, a post-selector under Go templates sees no cluster's labels, annotations or values.
const GO_POST_SELECTORS_SINCE: (u16, u16) = (3, 4);

pub struct RowBudget {
    forecast: usize,
    expansion: usize,
}

impl Default for RowBudget {
    fn default() -> Self {
        Self { forecast: ROWS_PER_FORECAST, expansion: 0 }
    }
}

impl RowBudget {
    pub fn spend(&mut self, rows: usize) -> Result<(), Uncertainty> {
        self.expansion = self.expansion.checked_sub(rows).ok_or(Uncertainty::TooLarge)?;
        self.forecast = self.forecast.checked_sub(rows).ok_or(Uncertainty::TooLarge)?;
        Ok(())
    }
}

type Rows = Result<Vec<Row>, Uncertainty>;

/// One run over the generators of one set.
pub struct Expansion<'a> {
    clusters: &'a Clusters,
    budget: &'a mut RowBudget,
}

impl<'a> Expansion<'a> {
    pub fn new(clusters: &'a Clusters, budget: &'a mut RowBudget) -> Self {
        budget.expansion = ROWS_PER_EXPANSION;
        Self { clusters, budget }
    }

    /// `context` is the row of a matrix's first half, when this is its second.
    pub fn rows(&mut self, generator: &Generator, context: Option<&Row>) -> Rows {
        let version = self.clusters.version;
        let rows = match &generator.kind {
            GeneratorKind::Clusters { selector, values, flat } => {
                let rows = self.selected(selector, values, context)?;
                if *flat && version >= FLAT_LIST_SINCE { vec![flatten(&rows)] } else { rows }
            }
            GeneratorKind::Decision(settings) => self.decided(source(settings, context)?),
            GeneratorKind::List(elements) => self.listed(elements, context)?,
            GeneratorKind::Matrix(halves) => self.product(&halves[0], &halves[1], context)?,
            GeneratorKind::Merge { keys, generators } => {
                let (base, overrides) =
                    generators.split_first().ok_or(Uncertainty::NotUnderstood)?;
                let mut rows = self.rows(base, context)?;
                for generator in overrides {
                    let overrides = self.rows(generator, context)?;
                    rows = merge::apply(rows, &overrides, keys, self.budget)?;
                }
                rows
            }
            GeneratorKind::External(settings) => vec![Row::unknown(source(settings, context)?)],
        };
        if generator.is_selector_optional && version < NESTED_SELECTORS_SINCE {
            return Ok(rows);
        }
        let misses_maps = generator.is_go && version < GO_POST_SELECTORS_SINCE;
        let is_hidden = |path: &str| misses_maps && generator.nests(path);
        // Argo CD reads a generator's post-selector before it interpolates the generator.
        let kept = rows.into_iter().map(|row| generator.post_selector.filter(row, None, is_hidden));
        kept.filter_map(Result::transpose).collect()
    }

    fn selected(&mut self, selector: &Selector, values: &Fields, context: Option<&Row>) -> Rows {
        self.budget.spend(1)?;
        let mut names = Vec::new();
        let mut rows = Vec::new();
        for cluster in self.clusters.iter() {
            // Argo CD yields one entry for each name.
            if !names.contains(&&cluster.name)
                && let Some(row) = selector.filter(cluster.row(), context, |_| false)?
            {
                names.push(&cluster.name);
                rows.push(row);
            }
        }
        rows.extend(selector.is_empty().then(|| self.clusters.implicit()).flatten());
        let with_values = |row: Row| {
            let scope = context.map(|context| context.over(&row));
            let values = render(values, Some(scope.as_ref().unwrap_or(&row)))?;
            Ok(row.overridden(values))
        };
        rows.into_iter().map(with_values).collect()
    }

    fn decided(&self, source: UnknownId) -> Vec<Row> {
        let rows = self.clusters.iter().map(|cluster| {
            Row::unknown(UnknownId::of((source, &cluster.name))).overridden(Parameters::from([
                ("name".into(), cluster.name.as_str().into()),
                ("server".into(), cluster.server.as_str().into()),
            ]))
        });
        rows.collect()
    }

    fn listed(&mut self, elements: &[Fields], context: Option<&Row>) -> Rows {
        self.budget.spend(elements.len())?;
        let rows = elements.iter().enumerate().map(|(index, element)| {
            let mut row = Row::new(render(element, context)?);
            row.origin = UnknownId::of(index);
            Ok(row)
        });
        rows.collect()
    }

    fn product(&mut self, first: &Generator, second: &Generator, context: Option<&Row>) -> Rows {
        let outer = self.rows(first, context)?;
        if first.lists_clusters() && second.lists_clusters() {
            // In either half, this cluster is paired with others that we do not see.
            let other_cluster = Row::unknown(UnknownId::default());
            let in_neither =
                outer.is_empty() && self.rows(second, Some(&other_cluster))?.is_empty();
            return if in_neither { Ok(Vec::new()) } else { Err(Uncertainty::PairsClusters) };
        }
        let mut rows = Vec::new();
        for left in &outer {
            let scope = context.map(|context| context.over(left));
            let inner = self.rows(second, Some(scope.as_ref().unwrap_or(left)))?;
            self.budget.spend(inner.len())?;
            rows.extend(inner.iter().map(|right| left.over(right)));
        }
        Ok(rows)
    }
}

fn render(fields: &Fields, context: Option<&Row>) -> Result<Parameters, Uncertainty> {
    fields.iter().map(|(path, text)| Ok((path.clone(), text.interpolate(context)?))).collect()
}

/// Names the output of a generator that we cannot run.
fn source(settings: &Template, context: Option<&Row>) -> Result<UnknownId, Uncertainty> {
    Ok(UnknownId::of(settings.render(context.unwrap_or(&Row::default()))?))
}

/// `flatList` yields a single row, whichever clusters there are.
fn flatten(rows: &[Row]) -> Row {
    let everything = [String::new()];
    let contents: Vec<_> =
        rows.iter().map(|row| (row.digest(&everything), &row.conditions)).collect();
    Row::new(Parameters::from([("clusters".into(), Term::unknown(contents))]))
}
