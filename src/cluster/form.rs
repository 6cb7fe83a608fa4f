//! How a file gives a Secret, which decides what advice can be followed.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Form {
    /// An ordinary Secret, which may hold placeholders. Every stored Secret has this form.
    #[default]
    Plain,
    Sops,
    /// An operator makes the Secret from a template.
    Template {
        operator: Operator,
        /// The type label is on the operator's object, from where it is not copied.
        has_label_outside: bool,
    },
    /// Inside another object, or in the input of a generator.
    Embedded,
    Patch,
    /// The file sets the type label, and no Secret can be read around it.
    LabelOnly,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    SealedSecrets,
    ExternalSecrets,
}

impl Form {
    /// The path at which the Secret's labels are written.
    pub fn labels_path(self) -> &'static str {
        match self {
            Self::Template { operator: Operator::SealedSecrets, .. } => {
                "spec.template.metadata.labels"
            }
            Self::Template { operator: Operator::ExternalSecrets, .. } => {
                "spec.target.template.metadata.labels"
            }
            _ => "metadata.labels",
        }
    }
}
