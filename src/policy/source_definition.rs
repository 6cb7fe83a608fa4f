//! Kinds of source that the policy defines: compiled, and applied to an object.
//!
//! An expression chooses which Secret is read, and never sees what is in it.

use strum::VariantArray;

use super::source_metadata::{MetadataExpressions, compile};
use crate::cel::source_view::SourceView;
use crate::cel::{Expression, Returns};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, text};
use crate::config::pattern::any_matches;
use crate::config::read::Invalid;
use crate::config::{BUILT_IN_SOURCES, CustomSource, Preset, SecretKey, Sources};

const MAX_DEFINITIONS: usize = 50;
/// It starts the names of registrations, which leaves most of their length to the object's.
const MAX_NAME_CHARS: usize = 30;

#[derive(Debug)]
pub struct SourceDefinition {
    pub spec: CustomSource,
    pub computed: MetadataExpressions,
    /// Changes whenever `spec` does.
    pub revision: Fingerprint,
    discover: Field,
    ready: Field,
    paused: Field,
    namespace: Field,
    kubeconfig: SecretFields,
    server: Field,
    ca: Field,
    ca_from: SecretFields,
    proxy_url: Field,
    token: SecretFields,
    cloud: Field,
    cluster_name: Field,
}

/// An expression that a definition may have, with the name that errors give it.
#[derive(Debug)]
struct Field {
    name: String,
    expression: Option<Expression>,
}

#[derive(Debug)]
struct SecretFields {
    secret: Field,
    key: Field,
}

/// How an object says to reach its cluster. Each Secret is in its registration's namespace.
#[derive(Debug, PartialEq)]
pub enum Access {
    Kubeconfig {
        from: SecretRef,
        /// Replaces the kubeconfig's own.
        server: Option<String>,
    },
    Direct(DirectAccess),
}

#[derive(Debug, PartialEq)]
pub struct DirectAccess {
    pub server: String,
    /// PEM, or that in base64.
    pub ca: Option<String>,
    pub ca_from: Option<SecretRef>,
    pub proxy_url: Option<String>,
    pub token: Option<SecretRef>,
    pub cloud: Option<String>,
    pub cluster_name: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct SecretRef {
    pub name: String,
    pub key: Option<String>,
}

/// The custom definitions, and the presets that none of them replaces.
pub(super) fn compile_all(sources: &Sources) -> Result<Vec<SourceDefinition>, Invalid> {
    if sources.custom.len() > MAX_DEFINITIONS {
        let problem = format!("there can be at most {MAX_DEFINITIONS} definitions");
        return Err(Invalid::in_spec("sources.custom", problem));
    }
    let is_wanted = |preset: &&Preset| {
        sources.presets.contains(preset) && sources.custom.iter().all(|it| it.name != preset.name())
    };
    let presets = Preset::VARIANTS.iter().filter(is_wanted);
    let presets = presets.map(|preset| ("sources.presets".to_owned(), preset.definition()));
    let custom = sources.custom.iter().enumerate();
    let custom = custom.map(|(index, it)| (format!("sources.custom[{index}]"), Ok(it.clone())));
    let mut all = Vec::new();
    for (path, spec) in presets.chain(custom) {
        let spec = spec?;
        if let Some((field, problem)) = clash(&spec, &all, sources).or_else(|| mistake(&spec)) {
            return Err(Invalid::in_spec(format!("{path}{field}"), problem));
        }
        super::validate::check_selector(&format!("{path}.selector"), &spec.selector)?;
        all.push(SourceDefinition::compile(&path, spec)?);
    }
    Ok(all)
}

/// A field of the definition, and what is wrong with it.
type Mistake = (&'static str, String);

fn clash(spec: &CustomSource, earlier: &[SourceDefinition], sources: &Sources) -> Option<Mistake> {
    let CustomSource { name, group, kind, .. } = spec;
    let earlier =
        earlier.iter().map(|it| (&*it.spec.name, Some((&*it.spec.group, &*it.spec.kind))));
    let listed = sources.crossplane.kinds.iter();
    let listed = listed.map(|it| ("crossplane", Some((&*it.group, &*it.kind))));
    earlier.chain(listed).chain(BUILT_IN_SOURCES).find_map(|(other, its_kind)| {
        if other == name {
            Some((".name", format!("there is already a source named {name}; choose another name")))
        } else {
            let problem = format!("the source {other} already has this group and kind");
            (its_kind == Some((group, kind))).then_some((".kind", problem))
        }
    })
}

fn mistake(spec: &CustomSource) -> Option<Mistake> {
    let has_credential = spec.token.is_some() || spec.cloud.is_some();
    let is_direct =
        has_credential || spec.ca.is_some() || spec.ca_from.is_some() || spec.proxy_url.is_some();
    let mistakes = [
        (
            !text::is_dns_label(&spec.name) || spec.name.len() > MAX_NAME_CHARS,
            (".name", "use up to 30 lower-case letters, digits and hyphens"),
        ),
        (
            !spec.group.is_empty() && !text::is_dns_subdomain(&spec.group),
            (".group", "write the API group alone, such as acme.example.com, with no version"),
        ),
        (
            !spec.kind.starts_with(|c: char| c.is_ascii_uppercase())
                || !spec.kind.chars().all(|c| c.is_ascii_alphanumeric()),
            (".kind", "write the kind as manifests do, such as Cluster"),
        ),
        (
            spec.group.is_empty() && spec.selector == Default::default(),
            (".selector", "a kind of the core group needs a selector; or set group"),
        ),
        (
            spec.kubeconfig.is_none() && !(spec.server.is_some() && has_credential),
            ("", "set kubeconfig, or else server with token or cloud"),
        ),
        (
            is_direct && spec.server.is_none(),
            ("", "ca, caFrom, proxyURL, token and cloud go with server; set it, or remove them"),
        ),
        (spec.ca.is_some() && spec.ca_from.is_some(), (".caFrom", "set only one of ca and caFrom")),
        (
            spec.namespace.is_some() && spec.namespaces.is_none(),
            (".namespace", "list the namespaces that it may give, under namespaces"),
        ),
    ];
    let (_, (field, problem)) = mistakes.into_iter().find(|(applies, _)| *applies)?;
    Some((field, problem.into()))
}

impl SourceDefinition {
    fn compile(path: &str, spec: CustomSource) -> Result<Self, Invalid> {
        let field = |name: &str, source: Option<&String>, returns| {
            let expression =
                source.map(|it| compile(&format!("{path}.{name}"), it, returns, false));
            Ok::<_, Invalid>(Field { name: name.into(), expression: expression.transpose()? })
        };
        let test = |name, source: &Option<String>| field(name, source.as_ref(), Returns::Bool);
        let text =
            |name, source: &Option<String>| field(name, source.as_ref(), Returns::OptionalText);
        let secret = |name: &str, given: &Option<SecretKey>| {
            let part =
                |part, source| field(&format!("{name}.{part}"), source, Returns::OptionalText);
            Ok::<_, Invalid>(SecretFields {
                secret: part("secret", given.as_ref().map(|it| &it.secret))?,
                key: part("key", given.as_ref().and_then(|it| it.key.as_ref()))?,
            })
        };
        Ok(Self {
            discover: test("discover", &spec.discover)?,
            ready: test("ready", &spec.ready)?,
            paused: test("paused", &spec.paused)?,
            namespace: text("namespace", &spec.namespace)?,
            kubeconfig: secret("kubeconfig", &spec.kubeconfig)?,
            server: text("server", &spec.server)?,
            ca: text("ca", &spec.ca)?,
            ca_from: secret("caFrom", &spec.ca_from)?,
            proxy_url: text("proxyURL", &spec.proxy_url)?,
            token: secret("token", &spec.token)?,
            cloud: text("cloud", &spec.cloud)?,
            cluster_name: text("clusterName", &spec.cluster_name)?,
            computed: MetadataExpressions::compile(path, &spec.computed, None)?,
            revision: Fingerprint::of([format!("{spec:?}")]),
            spec,
        })
    }

    pub fn defines(&self, source: &SourceRef) -> bool {
        source.is((&self.spec.group, &self.spec.kind))
    }

    /// If the expression fails, the object is discovered, so that its registration can say so.
    pub fn discovers(&self, view: &SourceView) -> bool {
        self.discover.test(view, true).unwrap_or(true)
    }

    /// An error says what is being waited for.
    pub fn check_ready(&self, view: &SourceView) -> Result<(), String> {
        self.discover.test(view, true)?;
        let source = self.spec.ready.as_deref().unwrap_or_default();
        let waiting =
            || format!("waiting until {}", Vec::from_iter(source.split_whitespace()).join(" "));
        self.ready.test(view, true)?.then_some(()).ok_or_else(waiting)
    }

    /// If the expression fails, the object counts as paused, since that removes nothing.
    pub fn is_paused(&self, view: &SourceView) -> bool {
        self.paused.test(view, false).unwrap_or(true)
    }

    /// Where a cluster-scoped object has its Secrets and its registration.
    pub fn namespace(&self, view: &SourceView) -> Result<String, String> {
        let name = &self.spec.name;
        let listed = self.spec.namespaces.as_deref().unwrap_or_default();
        let namespace = match (self.namespace.text(view)?, listed) {
            (Some(namespace), _) => namespace,
            (None, [only]) if text::is_dns_label(&only.to_string()) => only.to_string(),
            (None, _) => {
                return Err(format!(
                    "the kind is cluster-scoped, so the definition {name} needs one entry in \
                     namespaces, or namespace to choose among them"
                ));
            }
        };
        if text::is_dns_label(&namespace) && any_matches(listed, &namespace) {
            return Ok(namespace);
        }
        Err(format!(
            "namespace {} is not among those of the definition {name}",
            text::quoted(&namespace)
        ))
    }

    /// A kubeconfig comes first, unless its expression names no Secret.
    pub fn access(&self, view: &SourceView) -> Result<Access, String> {
        let server = self.server.text(view)?;
        if let Some(from) = self.kubeconfig.evaluate(view)? {
            return Ok(Access::Kubeconfig { from, server });
        }
        let server = server.ok_or("the object names no kubeconfig Secret and no server yet")?;
        Ok(Access::Direct(DirectAccess {
            server: if server.contains("://") { server } else { format!("https://{server}") },
            ca: self.ca.text(view)?,
            ca_from: self.ca_from.evaluate(view)?,
            proxy_url: self.proxy_url.text(view)?,
            token: self.token.evaluate(view)?,
            cloud: self.cloud.text(view)?,
            cluster_name: self.cluster_name.text(view)?,
        }))
    }
}

impl Field {
    fn test(&self, view: &SourceView, if_absent: bool) -> Result<bool, String> {
        self.expression
            .as_ref()
            .map_or(Ok(if_absent), |it| view.is_true(it))
            .map_err(|it| self.failed(&it))
    }

    /// An empty string counts as none.
    fn text(&self, view: &SourceView) -> Result<Option<String>, String> {
        let value = self.expression.as_ref().map_or(Ok(None), |it| view.text(it));
        Ok(value.map_err(|it| self.failed(&it))?.filter(|value| !value.is_empty()))
    }

    fn failed(&self, cause: &str) -> String {
        format!("the definition's {} cannot be evaluated: {cause}", self.name)
    }
}

impl SecretFields {
    fn evaluate(&self, view: &SourceView) -> Result<Option<SecretRef>, String> {
        let Some(name) = self.secret.text(view)? else { return Ok(None) };
        Ok(Some(SecretRef { name, key: self.key.text(view)? }))
    }
}
