//! Finds and reads the files of the path arguments, and decides which faults in them fail the run.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::exclude::{Exclusions, IGNORE_FILE};
use super::{Candidate, parallel};
use crate::cli::files;
use crate::cli::report::Failure;
use crate::cli::terminal::output;
use crate::cluster::text;
use crate::manifest::{self, Contents, Coverage, Document, IsSource, JsonManifest, Target};

/// A smaller file is not worth threads of its own.
const LARGE_FILE_BYTES: usize = 1 << 20;
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Languages that Secrets are generated from. Their files are only searched for the type label.
const OTHER_LANGUAGES: &[&str] = &[
    "bash",
    "cue",
    "envsubst",
    "erb",
    "gotmpl",
    "hcl",
    "j2",
    "jinja",
    "jinja2",
    "js",
    "jsonnet",
    "k",
    "libsonnet",
    "mk",
    "nix",
    "pkl",
    "ps1",
    "py",
    "sh",
    "star",
    "template",
    "tf",
    "tftpl",
    "tfvars",
    "tmpl",
    "tofu",
    "tpl",
    "ts",
];

/// What the files hold. Registrations and sources come with the names of their files.
#[derive(Default)]
pub struct Input {
    pub candidates: Vec<Candidate>,
    pub registrations: Vec<(String, JsonManifest)>,
    pub sources: Vec<(String, JsonManifest)>,
    pub failures: Vec<Failure>,
    /// How many files were read as manifests, or declare a cluster.
    pub files: usize,
    /// The named files that hold nothing at all.
    pub empty: Vec<String>,
    /// The files that cannot be parsed, and show no sign of a cluster.
    skipped: Vec<String>,
    excluded: usize,
}

/// The files that are patches, without links in their paths.
type Patches = HashMap<PathBuf, Option<Target>>;

struct File {
    argument: usize,
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A path argument, which is read as a manifest whatever its name.
    Named,
    /// A manifest in a folder.
    Found,
    OtherLanguage,
}

impl Input {
    /// `namespace` is for the manifests that name none.
    pub fn read(
        paths: &[PathBuf],
        exclude: &[String],
        namespace: &str,
        is_source: IsSource,
    ) -> anyhow::Result<Self> {
        let mut input = Self::default();
        let mut exclusions = Exclusions::new(exclude)?;
        let mut found = Vec::new();
        for (argument, path) in paths.iter().enumerate() {
            let files = find(path, &mut exclusions, &mut input.failures);
            found.extend(files.into_iter().map(|(path, kind)| File { argument, path, kind }));
        }
        input.excluded = exclusions.count;
        input.failures.append(&mut exclusions.failures);
        input.files = found.iter().filter(|file| file.kind != Kind::OtherLanguage).count();

        let patches = patch_files(&found);
        let read = |file: File| (file.read(&patches, is_source), file);
        for (contents, file) in parallel::map(found, read) {
            input.add(&file, contents);
        }
        for hub in input.candidates.chunk_by_mut(|a, b| a.argument == b.argument) {
            manifest::apply_patches(hub.iter_mut().map(|it| &mut it.manifest));
        }
        for secret in input.candidates.iter_mut().map(|it| &mut it.manifest.secret) {
            if secret.namespace.is_empty() {
                namespace.clone_into(&mut secret.namespace);
            }
        }
        Ok(input)
    }

    fn add(&mut self, file: &File, contents: Result<Option<Contents>, Failure>) {
        let name = files::name(&file.path);
        let mut contents = match contents {
            Ok(Some(contents)) => contents,
            Ok(None) => return self.empty.extend((file.kind == Kind::Named).then_some(name)),
            Err(_) if file.kind == Kind::OtherLanguage => return self.skipped.push(name),
            // A dangling link holds nothing.
            Err(_) if file.kind == Kind::Found && matches!(file.path.try_exists(), Ok(false)) => {
                return self.skipped.push(name);
            }
            Err(failure) => return self.failures.push(failure),
        };
        // One broken document keeps a deployment tool from applying the whole file.
        let has_cluster = !contents.problems.is_empty()
            || !contents.registrations.is_empty()
            || contents.manifests.iter().any(|it| it.is_cluster());
        if file.kind == Kind::Named || has_cluster {
            contents.problems.append(&mut contents.parse_problems);
        }
        if contents.has_skipped || !contents.parse_problems.is_empty() {
            self.skipped.push(name.clone());
        }
        self.files +=
            usize::from(file.kind == Kind::OtherLanguage && !contents.manifests.is_empty());
        self.failures.extend(contents.problems.into_iter().map(|problem| Failure {
            file: Some(name.clone()),
            line: Some(problem.line),
            message: problem.message,
        }));
        self.registrations.extend(contents.registrations.into_iter().map(|it| (name.clone(), it)));
        self.sources.extend(contents.sources.into_iter().map(|it| (name.clone(), it)));
        let candidate =
            |manifest| Candidate { argument: file.argument, file: name.clone(), manifest };
        self.candidates.extend(contents.manifests.into_iter().map(candidate));
    }

    pub fn note_what_was_left_out(&self) {
        if let Some(first) = self.skipped.first() {
            output::note(match self.skipped.len() {
                1 => format!(
                    "skipped 1 file, or a part of it, that cannot be parsed and shows no sign of a cluster: {first}"
                ),
                count => format!(
                    "skipped {count} files that cannot be parsed and show no sign of a cluster, such as {first}"
                ),
            });
        }
        if self.excluded > 0 {
            let count = text::count(self.excluded, "path");
            output::note(format_args!("left out {count} by --exclude or {IGNORE_FILE}"));
        }
    }
}

fn find(
    argument: &Path,
    exclusions: &mut Exclusions,
    failures: &mut Vec<Failure>,
) -> Vec<(PathBuf, Kind)> {
    if argument != files::STDIN && exclusions.excludes_argument(argument) {
        return Vec::new();
    }
    if !files::is_folder(argument) {
        return vec![(argument.to_owned(), Kind::Named)];
    }
    let real = argument.canonicalize().unwrap_or_else(|_| argument.to_owned());
    let is_wanted = |path: &Path, is_folder| {
        (is_folder || kind_of(path).is_some())
            && !exclusions.excludes(argument, &real, path, is_folder)
    };
    let paths = files::walk(argument, is_wanted, failures);
    paths.into_iter().filter_map(|path| kind_of(&path).map(|kind| (path, kind))).collect()
}

fn kind_of(path: &Path) -> Option<Kind> {
    if files::is_manifest(path) || KUSTOMIZATIONS.iter().any(|name| path.ends_with(name)) {
        return Some(Kind::Found);
    }
    let is_prose = files::has_extension(&path.with_extension(""), &["md"]);
    let is_source = files::has_extension(path, OTHER_LANGUAGES) || path.ends_with("Makefile");
    (is_source && !is_prose).then_some(Kind::OtherLanguage)
}

/// The files that a kustomization beside or above one of these lists as patches.
fn patch_files(found: &[File]) -> Patches {
    let on_disk = found.iter().filter(|file| *file.path != *files::STDIN);
    let parents: HashSet<_> = on_disk.filter_map(|file| file.path.parent()).collect();
    let parents: Vec<_> =
        parents.into_iter().flat_map(|it| Path::new(".").join(it).canonicalize()).collect();
    let folders: HashSet<_> = parents.iter().flat_map(|it| files::folders_up_from(it)).collect();
    let listed_in = |folder: &Path| {
        let path = KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|it| it.is_file())?;
        let listed = manifest::patch_files(&text::decode(&files::read(&path).ok()?).ok()?);
        let real =
            |(file, target)| Some((folder.join::<String>(file).canonicalize().ok()?, target));
        Some(Vec::from_iter(listed.into_iter().filter_map(real)))
    };
    parallel::map(Vec::from_iter(folders), listed_in).into_iter().flatten().flatten().collect()
}

impl File {
    /// `None` if it has only comments, or nothing.
    fn read(&self, patches: &Patches, is_source: IsSource) -> Result<Option<Contents>, Failure> {
        let bytes = files::read(&self.path)?;
        let text = match (text::decode(&bytes), self.kind) {
            (Ok(text), Kind::OtherLanguage) => return Ok(Some(Contents::of_other_language(&text))),
            (Err(_), Kind::OtherLanguage) => {
                return Ok(Some(Contents::of_other_language(&String::from_utf8_lossy(&bytes))));
            }
            (Ok(text), _) => text,
            (Err(error), _) => return Ok(Some(Contents::of_bytes(&bytes, error))),
        };
        let is_blank = |line: &str| matches!(line, "" | "---") || line.starts_with('#');
        if text.lines().map(str::trim).all(is_blank) {
            return Ok(None);
        }
        let real = (!patches.is_empty()).then(|| self.path.canonicalize().ok()).flatten();
        let listed = real.and_then(|path| patches.get(&path));
        if let Some(Some(target)) = listed
            && let Some(patch) = manifest::json_patch(&Document { text: &text, line: 1 }, target)
        {
            return Ok(Some(Contents { manifests: vec![patch], ..Contents::default() }));
        }
        let coverage = if listed.is_some() || manifest::is_ytt(&text) {
            Coverage::Patch
        } else {
            Coverage::Whole
        };
        let read = |document| manifest::read(document, coverage, is_source);
        Ok(Some(if text.len() < LARGE_FILE_BYTES {
            manifest::split(&text).into_iter().map(read).collect()
        } else {
            parallel::map(manifest::split(&text), read).into_iter().collect()
        }))
    }
}
