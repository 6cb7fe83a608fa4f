//! Which files `--exclude` and `.clusterwardenignore` leave out. Both are read as `.gitignore` is.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::cli::files;
use crate::cli::report::Failure;
use crate::cluster::text;

pub const IGNORE_FILE: &str = ".clusterwardenignore";

pub struct Exclusions {
    globs: Gitignore,
    working_folder: PathBuf,
    /// For each folder, the ignore files that apply in it, nearest first.
    ignore_files: HashMap<PathBuf, Rc<[Gitignore]>>,
    /// How many files and folders were left out.
    pub count: usize,
    pub failures: Vec<Failure>,
}

impl Exclusions {
    pub fn new(globs: &[String]) -> anyhow::Result<Self> {
        let mut builder = GitignoreBuilder::new("");
        let working_folder = std::env::current_dir().unwrap_or_default();
        for glob in globs {
            let here = [".", &working_folder.to_string_lossy()].map(|it| glob.strip_prefix(it));
            let anchored = here.into_iter().flatten().find(|rest| rest.starts_with('/'));
            builder.add_line(None, anchored.unwrap_or(glob)).context("correct --exclude")?;
        }
        Ok(Self {
            globs: builder.build().context("correct --exclude")?,
            working_folder,
            ignore_files: HashMap::new(),
            count: 0,
            failures: Vec::new(),
        })
    }

    /// Whether a path argument is left out, itself or with a folder that its path goes through.
    /// A commit hook names each changed file, so naming one does not bring it back.
    pub fn excludes_argument(&mut self, argument: &Path) -> bool {
        let Ok(real) = argument.canonicalize() else { return false };
        let nearby = real.strip_prefix(&self.working_folder).unwrap_or(Path::new(""));
        let is_folder = |path: &Path, whole: &Path| path != whole || real.is_dir();
        let is_excluded = self.matches_glob(argument, real.is_dir())
            || nearby.ancestors().any(|path| self.matches_glob(path, is_folder(path, nearby)))
            || files::folders_up_from(&real).any(|it| self.is_ignored(it, is_folder(it, &real)));
        self.count += usize::from(is_excluded);
        is_excluded
    }

    /// Whether a path under the folder `argument` is left out. `real` is that folder without links.
    pub fn excludes(&mut self, argument: &Path, real: &Path, path: &Path, is_folder: bool) -> bool {
        let inside = path.strip_prefix(argument).unwrap_or(path);
        let real = real.join(inside);
        let typed = if path.is_relative() { path } else { inside };
        let spellings = [typed, inside, real.strip_prefix(&self.working_folder).unwrap_or(path)];
        let is_excluded = spellings.iter().any(|it| self.matches_glob(it, is_folder))
            || self.is_ignored(&real, is_folder);
        self.count += usize::from(is_excluded);
        is_excluded
    }

    fn matches_glob(&self, path: &Path, is_folder: bool) -> bool {
        let path = path.strip_prefix("/").or(path.strip_prefix(".")).unwrap_or(path);
        !path.as_os_str().is_empty() && self.globs.matched(path, is_folder).is_ignore()
    }

    fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        // The files outside a repository say nothing about it.
        let Some(folder) = path.parent().filter(|_| !is_folder || !path.join(".git").exists())
        else {
            return false;
        };
        let files = self.ignore_files_in(folder);
        let mut matches = files.iter().map(|file| file.matched(path, is_folder));
        matches.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
    }

    fn ignore_files_in(&mut self, folder: &Path) -> Rc<[Gitignore]> {
        if let Some(known) = self.ignore_files.get(folder) {
            return known.clone();
        }
        let above = files::folders_up_from(folder).nth(1).map(|it| self.ignore_files_in(it));
        let own = read(folder).unwrap_or_else(|failure| {
            self.failures.push(failure);
            None
        });
        let all: Rc<[_]> =
            own.into_iter().chain(above.unwrap_or_default().iter().cloned()).collect();
        self.ignore_files.insert(folder.to_owned(), all.clone());
        all
    }
}

fn read(folder: &Path) -> Result<Option<Gitignore>, Failure> {
    let path = folder.join(IGNORE_FILE);
    if !path.is_file() {
        return Ok(None);
    }
    let failure = |line, message| Failure { file: Some(files::name(&path)), line, message };
    let bytes = files::read(&path)?;
    let text = text::decode(&bytes).map_err(|it| failure(Some(it.line), it.to_string()))?;
    let mut builder = GitignoreBuilder::new(folder);
    for (number, line) in (1..).zip(text.lines()) {
        let invalid = |error| failure(Some(number), format!("{error}; correct the pattern"));
        builder.add_line(None, line).map_err(invalid)?;
    }
    builder.build().map(Some).map_err(|error| failure(None, error.to_string()))
}
