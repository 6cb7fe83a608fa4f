//! Puts a policy together from files: at most one Policy, and any number of Guardrails.

use std::sync::Arc;

use serde_json::Value;

use super::{Guardrail, MAX_GUARDRAILS, Policy};
use crate::cluster::text;
use crate::config::document::{self, Document};
use crate::config::read::{self, Header, InputFile, Invalid};

/// Our other kinds, which a folder of policies may hold too.
const OTHER_KINDS: [&str; 2] = ["PolicyTest", "ClusterRegistration"];

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("policy {file}: {cause}")]
    Invalid { file: String, cause: Invalid },
    #[error("the policy's folder holds no document of kind Policy or Guardrail")]
    NoneInFolder,
}

#[derive(Default)]
struct Parts {
    policy: Option<Policy>,
    guardrails: Vec<Arc<Guardrail>>,
}

impl Policy {
    /// A file with no document gives the defaults.
    #[cfg(any(test, fuzzing))]
    pub fn parse(bytes: &[u8]) -> Result<Self, Invalid> {
        Ok(Self::parse_unless_blank(bytes)?.unwrap_or_default())
    }

    /// `None` if the file holds only white space and comments.
    pub fn parse_unless_blank(bytes: &[u8]) -> Result<Option<Self>, Invalid> {
        let mut parts = Parts::default();
        parts.add_file(bytes, false)?;
        Ok(parts.finish())
    }

    /// `None` if the files hold only white space and comments.
    pub fn from_files(files: &[InputFile]) -> Result<Option<Self>, LoadError> {
        let mut parts = Parts::default();
        for InputFile { name, bytes, is_in_folder } in files {
            let mut added = parts.add_file(bytes, *is_in_folder);
            // Among several, a file that has been emptied would take its rules away unnoticed.
            if files.len() > 1 && is_blank(bytes) {
                added = Err(Invalid::on_line(1, "the file is empty; restore it, or remove it"));
            }
            added.map_err(|cause| LoadError::Invalid { file: name.clone(), cause })?;
        }
        match parts.finish() {
            None if files.iter().any(|file| file.is_in_folder) => Err(LoadError::NoneInFolder),
            policy => Ok(policy),
        }
    }

    /// One file that gives the same policy as these, which must load.
    pub fn as_one_file(files: &[InputFile]) -> Vec<u8> {
        if let [InputFile { bytes, is_in_folder: false, .. }] = files {
            return bytes.clone();
        }
        let mut all = String::new();
        for file in files {
            let text = text::decode(&file.bytes).unwrap_or_default();
            for document in document::split(&text) {
                if matches!(kind_of(&document, file.is_in_folder), Ok(Some(_))) {
                    all += &format!("---\n{}\n", document.text);
                }
            }
        }
        all.into()
    }
}

fn is_blank(bytes: &[u8]) -> bool {
    let text = text::decode(bytes);
    text.is_ok_and(|text| {
        document::split(&text).iter().all(|it| matches!(Header::of(it), Ok(None)))
    })
}

enum Kind {
    Policy,
    Guardrail,
    /// As `kubectl get guardrails` prints them.
    List,
}

/// `None` for a document to pass over. A Policy need not say what it is, unless it is in a folder.
fn kind_of(document: &Document, is_in_folder: bool) -> Result<Option<Kind>, Invalid> {
    let header = match Header::of(document) {
        Err(_) if is_in_folder && !document.text.contains("clusterwarden.io/v") => None,
        header => header?,
    };
    let Some(header) = header else { return Ok(None) };
    let kind = header.kind.as_deref().unwrap_or_default();
    if kind == "List" && document.text.contains("Guardrail") {
        return Ok(Some(Kind::List));
    }
    // A group that is only misspelled is not another project's.
    let is_foreign = match &header.api_version {
        Some(version) => {
            !version.contains("clusterwarden") && (version.contains('/') || kind != "Guardrail")
        }
        None => kind.is_empty(),
    };
    if is_in_folder && (is_foreign || OTHER_KINDS.contains(&kind)) {
        return Ok(None);
    }
    let is_guardrail = text::closest(kind, ["Guardrail"]).is_some();
    match kind {
        "Guardrail" => Ok(Some(Kind::Guardrail)),
        _ if is_guardrail => Err(Invalid::on_line(
            read::line_of("kind", document),
            format!("unknown kind {}; did you mean Guardrail?", text::quoted(kind)),
        )),
        _ => Ok(Some(Kind::Policy)),
    }
}

impl Parts {
    fn add_file(&mut self, bytes: &[u8], is_in_folder: bool) -> Result<(), Invalid> {
        for document in document::split(&text::decode(bytes)?) {
            let refuse = |problem: String| Err(Invalid::on_line(document.line, problem));
            match kind_of(&document, is_in_folder)? {
                None => {}
                Some(Kind::Policy) if self.policy.is_some() => {
                    let problem = "there are several documents of kind Policy, and a policy is \
                                   one; make the others Guardrails";
                    return refuse(problem.into());
                }
                Some(Kind::Policy) => self.policy = Some(Policy::from_document(&document)?),
                Some(Kind::Guardrail) => {
                    self.add(Guardrail::from_document(&document)?, &document)?
                }
                Some(Kind::List) => {
                    let list: Value = read::parse(&document)?;
                    let items = list["items"].as_array().into_iter().flatten().enumerate();
                    for (index, item) in items.filter(|(_, item)| item["kind"] == "Guardrail") {
                        let name = item["metadata"]["name"].as_str().unwrap_or_default();
                        let guardrail = Guardrail::from_json(name, &item["spec"].to_string());
                        let on_its_line = |error: Invalid| {
                            let line =
                                read::line_of(&format!("items[{index}].{}", error.path), &document);
                            Invalid::on_line(line, error.problem)
                        };
                        self.add(guardrail.map_err(on_its_line)?, &document)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, guardrail: Guardrail, document: &Document) -> Result<(), Invalid> {
        let problem = if self.guardrails.iter().any(|other| other.name == guardrail.name) {
            format!("Guardrail {} is given twice", guardrail.name)
        } else if self.guardrails.len() == MAX_GUARDRAILS {
            format!("there can be at most {MAX_GUARDRAILS} Guardrails")
        } else {
            self.guardrails.push(guardrail.into());
            return Ok(());
        };
        Err(Invalid::on_line(document.line, problem))
    }

    fn finish(self) -> Option<Policy> {
        let is_blank = self.policy.is_none() && self.guardrails.is_empty();
        (!is_blank).then(|| self.policy.unwrap_or_default().with_guardrails(self.guardrails))
    }
}
