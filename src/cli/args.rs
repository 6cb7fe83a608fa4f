//! Edits to a Secret, as the command line spells them. Pure.

use crate::cluster::{ClusterSecret, Metadata, RawSecret, field, keys, text};

#[derive(clap::Args)]
pub struct MetadataArgs {
    /// Set a label, or remove it with KEY-. Other labels stay. May be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<Assignment>,
    /// Set an annotation, or remove it with KEY-. Other annotations stay. May be repeated
    #[arg(long = "annotation", value_name = "KEY=VALUE", value_parser = assignment)]
    annotations: Vec<Assignment>,
}

/// A key and its new value; `None` removes it.
type Assignment = (String, Option<String>);

impl MetadataArgs {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    pub fn apply(&self, secret: &mut RawSecret) {
        assign(&mut secret.labels, &self.labels);
        assign(&mut secret.annotations, &self.annotations);
    }
}

fn assign(metadata: &mut Metadata, assignments: &[Assignment]) {
    for (key, value) in assignments {
        match value {
            Some(value) => metadata.insert(key.clone(), value.clone()),
            None => metadata.remove(key),
        };
    }
}

fn assignment(argument: &str) -> Result<Assignment, String> {
    let (key, value) = match (argument.split_once('='), argument.strip_suffix('-')) {
        (Some((key, value)), _) => (key, Some(value.to_owned())),
        (None, Some(key)) => (key, None),
        (None, None) => return Err("write it as KEY=VALUE, or KEY- to remove it".into()),
    };
    if !text::is_metadata_key(key) {
        return Err(format!("{} is not a key such as env or example.com/env", text::quoted(key)));
    }
    Ok((key.to_owned(), value))
}

fn label(argument: &str) -> Result<Assignment, String> {
    match assignment(argument)? {
        (key, _) if key == keys::TYPE => {
            Err("that label makes the Secret a cluster; to unregister it, use `rm`".into())
        }
        (_, Some(value)) if !value.is_empty() && !text::is_label_value(&value) => Err(
            "a label's value is up to 63 letters, digits, dashes, dots and underscores; give each \
             label its own --label"
                .into(),
        ),
        valid => Ok(valid),
    }
}

pub fn is_same_connection(before: &ClusterSecret, after: &ClusterSecret) -> bool {
    [field::SERVER, field::CONFIG, field::NAMESPACES].iter().all(|p| before.agrees_with(after, p))
}
