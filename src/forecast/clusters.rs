//! The few clusters that a forecast looks at, as generators and destinations see them.

use std::rc::Rc;

use super::application::Destination;
use super::row::{ANNOTATIONS, LABELS, Parameters, Row};
use super::term::Term;
use crate::cluster::address::IN_CLUSTER;
use crate::cluster::{RawSecret, field, keys};

const IN_CLUSTER_NAME: &str = "in-cluster";
/// The first Argo CD in which `project` is a parameter.
const PROJECT_SINCE: (u16, u16) = (2, 14);

/// The Secret in question, if it exists, and then its duplicates.
pub struct Clusters {
    all: Vec<Cluster>,
    /// The version of Argo CD.
    pub version: (u16, u16),
}

pub struct Cluster {
    pub name: String,
    pub server: String,
    parameters: Rc<Parameters>,
}

impl Clusters {
    pub fn new(secret: Option<&RawSecret>, duplicates: &[RawSecret], version: (u16, u16)) -> Self {
        let cluster =
            |secret, project| Cluster::new(secret, (version >= PROJECT_SINCE).then_some(project));
        let own = secret.map(|secret| cluster(secret, (*secret.text(field::PROJECT)).into()));
        // A duplicate comes without its project.
        let duplicates = duplicates.iter().map(|it| cluster(it, Term::unknown(&it.name)));
        Self { all: own.into_iter().chain(duplicates).collect(), version }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cluster> {
        self.all.iter()
    }

    /// The entry that Argo CD makes up for its own cluster while no Secret describes it.
    pub fn implicit(&self) -> Option<Row> {
        let project = (self.version >= PROJECT_SINCE).then(Term::default);
        self.lacks_in_cluster()
            .then(|| Row::new(base_parameters(IN_CLUSTER_NAME, IN_CLUSTER, project)))
    }

    fn lacks_in_cluster(&self) -> bool {
        self.iter().all(|cluster| cluster.server != IN_CLUSTER)
    }

    /// The server that a destination leads to, if it is one of these or Argo CD's own.
    pub fn locate(&self, destination: Destination<&str>) -> Option<&str> {
        let found = self.iter().find(|cluster| cluster.is(destination));
        match (found, destination) {
            (Some(cluster), _) => Some(&cluster.server),
            (None, Destination::Server(IN_CLUSTER)) => Some(IN_CLUSTER),
            (None, Destination::Name(IN_CLUSTER_NAME)) if self.lacks_in_cluster() => {
                Some(IN_CLUSTER)
            }
            _ => None,
        }
    }

    /// Whether a destination names one of these Secrets.
    pub fn contains(&self, destination: Destination<&str>) -> bool {
        self.iter().any(|cluster| cluster.is(destination))
    }
}

impl Cluster {
    fn new(secret: &RawSecret, project: Option<Term>) -> Self {
        let name = secret.text(field::NAME).into_owned();
        let mut parameters = base_parameters(&name, &secret.text(field::SERVER), project);
        let labels = secret.labels.iter().map(|entry| (LABELS, entry));
        let annotations = secret.annotations.iter().filter(|(key, _)| !is_bookkeeping(key));
        for (prefix, (key, value)) in labels.chain(annotations.map(|entry| (ANNOTATIONS, entry))) {
            parameters.insert([prefix, key].concat(), value.as_str().into());
        }
        Self { name, server: secret.server(), parameters: Rc::new(parameters) }
    }

    pub fn row(&self) -> Row {
        Row::new(Rc::clone(&self.parameters))
    }

    fn is(&self, destination: Destination<&str>) -> bool {
        match destination {
            Destination::Name(name) => !name.is_empty() && name == self.name,
            Destination::Server(server) => server == self.server,
        }
    }
}

fn base_parameters(name: &str, server: &str, project: Option<Term>) -> Parameters {
    let mut parameters = Parameters::from([
        ("name".into(), name.into()),
        ("nameNormalized".into(), normalize(name).as_str().into()),
        ("server".into(), server.into()),
    ]);
    parameters.extend(project.map(|project| ("project".into(), project)));
    parameters
}

/// Only a Secret has the type label.
pub fn is_of_secret(row: &Row) -> bool {
    row.get(&[LABELS, keys::TYPE].concat()).is_some_and(|value| value.known().is_some())
}

/// Whether a parameter is one that the cluster generator takes from the Secret.
pub fn is_from_secret(path: &str) -> bool {
    ["name", "nameNormalized", "server", "project"].contains(&path) || path.starts_with("metadata.")
}

/// Annotations that change with every rotation, or to lift protection. Were they counted, one
/// template that is not understood could stand in the way of both.
pub fn is_bookkeeping(key: &str) -> bool {
    [keys::RECORD, keys::PROTECTED, keys::PAUSED, keys::RELEASE].contains(&key)
        || keys::OBJECT_COPIES.contains(&key)
}

/// What Argo CD makes of a name for `nameNormalized`.
pub fn normalize(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
    let normalized: String = name.to_lowercase().chars().map(keep).take(253).collect();
    normalized.trim_matches(['-', '.']).to_owned()
}
