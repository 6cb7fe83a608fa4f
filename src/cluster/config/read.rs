//! Reads `config` the way Go's `encoding/json` does.
//!
//! Go matches names in any case, applies repeated keys in order and merges repeated objects. A
//! reader that did otherwise could be shown one config while Argo CD uses another, so this one
//! follows Go even where it also reports the input as ambiguous.

use std::collections::{BTreeMap, HashSet};

use serde_json::value::RawValue;

use super::json::{self, fold, is_null, kind, replace_invalid, unquote};
use super::{Aws, Config, Exec, Tls, UNSEEN, diagnose};
use crate::cluster::{Fingerprint, Redacted, field, pem};

/// One of the paths in [`field`].
type Field = &'static str;

#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// What was read. Argo CD uses none of it unless `errors` is empty.
    pub config: Config,
    pub errors: Vec<Defect>,
    /// Type errors in fields that only Argo CD 3.5 and later read.
    pub errors_from_3_5: Vec<Defect>,
    pub ambiguities: Vec<Defect>,
    pub ignored_keys: Vec<IgnoredKey>,
    /// Fields that hold [`UNSEEN`].
    pub unseen: Vec<Field>,
}

#[derive(Debug, Clone)]
pub struct Defect {
    pub field: String,
    pub problem: String,
    pub value: Fingerprint,
}

/// A key that Argo CD skips.
#[derive(Debug, Clone)]
pub struct IgnoredKey {
    pub parent: Field,
    pub key: Redacted<String>,
    /// Nothing is lost by skipping it.
    pub blank: bool,
}

/// With `templated`, a value that holds [`UNSEEN`] counts as set, and as being of the right type.
pub fn read(bytes: &[u8], templated: bool) -> Reading {
    let mut reader = Reader { reading: Reading::default(), templated };
    if bytes.is_empty() {
        return reader.reading;
    }
    let text = replace_invalid(bytes);
    let mut config = Config::default();
    match diagnose::parse(&text) {
        Ok(root) => reader.config(root, &mut config),
        Err(problem) => reader.reading.errors.push(Defect {
            field: field::CONFIG.to_owned(),
            problem,
            value: diagnose::fingerprint(&text),
        }),
    }
    Reading { config, ..reader.reading }
}

struct Reader {
    reading: Reading,
    templated: bool,
}

impl Reader {
    fn config(&mut self, raw: &RawValue, config: &mut Config) {
        for (path, value) in self.fields(field::CONFIG, raw) {
            match path {
                field::USERNAME => self.string(path, value, config.username.expose_mut()),
                field::PASSWORD => self.string(path, value, config.password.expose_mut()),
                field::TOKEN => self.string(path, value, config.token.expose_mut()),
                field::PROXY => self.string(path, value, config.proxy_url.expose_mut()),
                field::DISABLE_COMPRESSION => {
                    self.boolean(path, value, &mut config.disable_compression);
                }
                field::TLS => self.tls(value, &mut config.tls),
                field::AWS if is_null(value) => config.aws = None,
                field::AWS => self.aws(value, config.aws.get_or_insert_default()),
                field::EXEC if is_null(value) => config.exec = None,
                field::EXEC => self.exec(value, config.exec.get_or_insert_default()),
                _ => {}
            }
        }
    }

    fn tls(&mut self, raw: &RawValue, tls: &mut Tls) {
        for (path, value) in self.fields(field::TLS, raw) {
            match path {
                field::INSECURE => self.boolean(path, value, &mut tls.insecure),
                field::SERVER_NAME => self.string(path, value, &mut tls.server_name),
                field::CA => self.bytes(path, value, tls.ca.expose_mut()),
                field::CERT => self.bytes(path, value, tls.cert.expose_mut()),
                field::KEY => self.bytes(path, value, tls.key.expose_mut()),
                _ => {}
            }
        }
    }

    fn aws(&mut self, raw: &RawValue, aws: &mut Aws) {
        for (path, value) in self.fields(field::AWS, raw) {
            match path {
                field::AWS_CLUSTER => self.string(path, value, &mut aws.cluster_name),
                field::AWS_ROLE => self.string(path, value, &mut aws.role_arn),
                field::AWS_PROFILE => self.string(path, value, &mut aws.profile),
                _ => {}
            }
        }
    }

    fn exec(&mut self, raw: &RawValue, exec: &mut Exec) {
        for (path, value) in self.fields(field::EXEC, raw) {
            match path {
                field::EXEC_COMMAND => self.string(path, value, &mut exec.command),
                field::EXEC_ARGS => self.args(value, exec.args.expose_mut()),
                field::EXEC_ENV => self.env(value, &mut exec.env),
                field::EXEC_API_VERSION => self.string(path, value, &mut exec.api_version),
                field::EXEC_INSTALL_HINT => self.string(path, value, &mut exec.install_hint),
                field::EXEC_CLUSTER_INFO => {
                    self.boolean(path, value, &mut exec.provide_cluster_info);
                }
                field::EXEC_CONFIG => {
                    exec.config = serde_json::from_str(value.get()).unwrap_or_default();
                }
                _ => {}
            }
        }
    }

    /// The known fields of an object, in order. The rest are noted as ignored.
    fn fields<'a>(&mut self, parent: Field, raw: &'a RawValue) -> Vec<(Field, &'a RawValue)> {
        let mut fields = Vec::new();
        let mut seen = HashSet::new();
        for (key, value) in self.entries(parent, raw, "an object") {
            let folded = fold(&key);
            let fits = |path: &&Field| path.len() == parent.len() + 1 + folded.len();
            let known = field::ALL.iter().filter(fits).copied().find(|path| {
                path.starts_with(parent) && field::leaf(path).eq_ignore_ascii_case(&folded)
            });
            if !key.is_ascii() {
                let problem = "a field name has a non-ASCII character, which Go may fold into \
                               another letter";
                self.ambiguous(known.unwrap_or(parent), problem, &key);
            }
            match known {
                Some(path) => {
                    if !seen.insert(path) {
                        let problem = format!("{} is given more than once", field::leaf(path));
                        self.ambiguous(path, &problem, path);
                    }
                    fields.push((path, value));
                }
                None if key.is_ascii() => self.reading.ignored_keys.push(IgnoredKey {
                    parent,
                    key: key.into(),
                    blank: matches!(value.get(), "null" | "false" | "\"\"" | "{}" | "[]"),
                }),
                None => {}
            }
        }
        fields
    }

    fn entries<'a>(
        &mut self,
        path: Field,
        raw: &'a RawValue,
        wanted: &str,
    ) -> Vec<(String, &'a RawValue)> {
        if is_null(raw) || self.is_unseen(path, raw) {
            return Vec::new();
        }
        json::entries(raw).unwrap_or_else(|| {
            self.mistyped(path, raw, wanted);
            Vec::new()
        })
    }

    fn string(&mut self, path: Field, raw: &RawValue, into: &mut String) {
        self.is_unseen(path, raw);
        match unquote(raw) {
            Some(text) => *into = text,
            None if is_null(raw) => {}
            None => self.mistyped(path, raw, "a string"),
        }
    }

    fn boolean(&mut self, path: Field, raw: &RawValue, into: &mut bool) {
        match raw.get() {
            "true" => *into = true,
            "false" => *into = false,
            "null" => {}
            _ if self.is_unseen(path, raw) => {}
            _ => self.mistyped(path, raw, "true or false, without quotes"),
        }
    }

    fn bytes(&mut self, path: Field, raw: &RawValue, into: &mut Vec<u8>) {
        if self.is_unseen(path, raw) {
            *into = UNSEEN.into();
        } else if let Some(text) = unquote(raw) {
            match pem::decode_base64(&*text) {
                Some(bytes) => *into = bytes,
                None => self.fail(path, raw, diagnose::base64(&text)),
            }
        } else {
            // Go also reads bytes from an array of numbers, but not from `-0`.
            match serde_json::from_str::<Option<Vec<Option<u8>>>>(raw.get()) {
                Ok(numbers) => {
                    *into = numbers.into_iter().flatten().map(Option::unwrap_or_default).collect();
                }
                Err(_) => self.mistyped(path, raw, "a base64 string"),
            }
        }
    }

    fn args(&mut self, raw: &RawValue, into: &mut Vec<String>) {
        if self.is_unseen(field::EXEC_ARGS, raw) {
            return;
        }
        let Ok(items) = serde_json::from_str::<Option<Vec<&RawValue>>>(raw.get()) else {
            return self.mistyped(field::EXEC_ARGS, raw, "a list of strings");
        };
        let items = items.unwrap_or_default();
        into.resize(items.len(), String::new());
        for (item, arg) in items.into_iter().zip(into) {
            self.element(field::EXEC_ARGS, item, arg);
        }
    }

    fn env(&mut self, raw: &RawValue, into: &mut BTreeMap<String, Redacted<String>>) {
        if is_null(raw) {
            into.clear();
        }
        let mut seen = HashSet::new();
        let wanted = "an object such as {\"NAME\": \"value\"}";
        for (name, value) in self.entries(field::EXEC_ENV, raw, wanted) {
            if !seen.insert(name.clone()) {
                self.ambiguous(field::EXEC_ENV, "env gives a variable more than once", &name);
            }
            let mut text = String::new();
            self.element(field::EXEC_ENV, value, &mut text);
            into.insert(name, text.into());
        }
    }

    fn element(&mut self, path: Field, raw: &RawValue, into: &mut String) {
        if is_null(raw) || raw.get().starts_with('"') {
            self.string(path, raw, into);
        } else {
            self.fail(path, raw, format!("must hold only strings, but holds {}", kind(raw)));
        }
    }

    fn is_unseen(&mut self, path: Field, raw: &RawValue) -> bool {
        let unseen = self.templated && raw.get().starts_with('"') && raw.get().contains(UNSEEN);
        if unseen {
            self.reading.unseen.push(path);
        }
        unseen
    }

    fn mistyped(&mut self, path: Field, raw: &RawValue, wanted: &str) {
        self.fail(path, raw, format!("is {}, but must be {wanted}", kind(raw)));
    }

    fn fail(&mut self, path: Field, raw: &RawValue, problem: String) {
        let defect = Defect {
            field: path.to_owned(),
            problem: format!("{} {problem}", field::leaf(path)),
            value: Fingerprint::of([raw.get()]),
        };
        match path {
            field::EXEC_CLUSTER_INFO => self.reading.errors_from_3_5.push(defect),
            _ => self.reading.errors.push(defect),
        }
    }

    fn ambiguous(&mut self, path: &str, problem: &str, key: &str) {
        self.reading.ambiguities.push(Defect {
            field: path.to_owned(),
            problem: problem.to_owned(),
            value: Fingerprint::of([key]),
        });
    }
}
