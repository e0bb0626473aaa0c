//! Switches a blueprint's modules to bootpack's, and writes the result.

use std::collections::{BTreeMap, HashSet};
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::callers::relative;
use super::folder::{File, Folder, State, write_file};
use super::module_files::{self, LOCAL_SOURCE};
use super::toolkit::Toolkit;
use crate::codes;
use crate::files::{read_file, replace_file};
use crate::spec::{self, Maker, OtherModule, ScriptModule, SpecArgs, Survey, YamlFile};
use crate::text::printable;

/// Where modules share anchors, the whole file is read again after each edit.
const MOST_BYTES: u64 = 4 << 20;
const MOST_MODULES: usize = 200;
const DEFAULT_COPIES: &str = "bootpack-modules";
const NO_PINS: &str = "{\n  \"format\": 1,\n  \"pins\": {}\n}\n";

pub struct Migration<'a> {
    pub args: &'a SpecArgs,
    before: YamlFile,
    pub file: YamlFile,
    /// Of the blueprint as it was.
    pub survey: Survey,
    /// The ids of the modules whose scripts are bootpack's after the edits.
    pub ours: HashSet<String>,
    /// Those of them that are copies of the Toolkit's other modules, in a local folder.
    pub copied: HashSet<String>,
    /// The modules that the blueprint needs beside it.
    pub folders: Vec<Folder>,
    /// Set where the blueprint names a pins file that does not exist yet.
    pub new_pins_file: Option<PathBuf>,
    /// What could not be decided or done, as sentences.
    pub undecided: Vec<String>,
}

/// The copies of the Toolkit's modules that a blueprint uses.
#[derive(Serialize)]
pub struct Copies {
    pub folder: PathBuf,
    pub callers: Vec<Caller>,
}

#[derive(Serialize)]
pub struct Caller {
    /// Its folder in the Toolkit.
    pub module: PathBuf,
    /// What the blueprint calls the copy.
    pub source: String,
    /// Whether `gcluster` gives its bundle the module's id as a name.
    pub named_by_id: bool,
}

/// A module that is to get another `source`.
struct Move {
    id: String,
    pointer: String,
    source: String,
}

/// A value that one of the blueprint's modules is to get.
pub(super) struct Setting {
    pointer: String,
    value: Value,
    /// What a person has to do if no edit will set it.
    pub advice: Option<String>,
}

impl Setting {
    /// `pointer` leads to the module, and `name` may be a path.
    pub fn new(id: &str, pointer: &str, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let advice = format!(
            "Add `{}: {value}` to {}, whose settings other modules share through an anchor.",
            name.replace('/', "."),
            printable(id)
        );
        Self { pointer: format!("{pointer}/settings/{name}"), value, advice: Some(advice) }
    }

    pub fn of(module: &ScriptModule, name: &str, value: impl Into<Value>) -> Self {
        Self::new(&module.id, &module.pointer, name, value)
    }
}

impl<'a> Migration<'a> {
    pub fn read(args: &'a SpecArgs) -> Result<Self> {
        let name = args.spec.display();
        let path = if args.spec == Path::new("-") { Path::new("/dev/stdin") } else { &args.spec };
        let bytes = read_file(path, MOST_BYTES)
            .with_code(spec::codes::UNREADABLE_SPEC, || format!("cannot read {name}"))?;
        let survey = args.survey(&bytes)?;
        ensure_with!(
            survey.modules.len() <= MOST_MODULES,
            codes::INPUT_TOO_LARGE,
            "{name} has more than {MOST_MODULES} startup-script modules"
        );
        let file = YamlFile::new(&bytes)
            .with_code(spec::codes::UNREADABLE_SPEC, || format!("{name} is not text"))?;
        let makers = (survey.modules.iter().map(|module| (&module.id, module.maker)))
            .chain(survey.others.iter().map(|module| (&module.id, module.maker)));
        let ours = makers.filter(|(_, maker)| *maker == Maker::Bootpack).map(|(id, _)| id.clone());
        let copied = (survey.others.iter())
            .filter(|module| module.maker == Maker::Bootpack && module.path_in_toolkit.is_none());
        Ok(Self {
            args,
            copied: copied.map(|module| module.id.clone()).collect(),
            before: file.clone(),
            file,
            ours: ours.collect(),
            survey,
            folders: Vec::new(),
            new_pins_file: None,
            undecided: Vec::new(),
        })
    }

    /// Points the blueprint's own startup-script modules at `source`, or at the module beside it.
    pub fn switch_own_modules(
        &mut self,
        source: Option<&str>,
        leaves_git_copy: bool,
    ) -> Result<()> {
        let new_source = source.unwrap_or(LOCAL_SOURCE);
        let mut moves = Vec::new();
        for module in &self.survey.modules {
            if module.maker == Maker::Unknown {
                self.undecided.push(format!(
                    "{} is a fork or a copy of the Toolkit's module, and may have changes of its \
                     own. If it has none, set its `source` to {new_source} and run this again.",
                    printable(&module.id)
                ));
            } else if module.maker == Maker::Toolkit || module.is_from_toolkit && leaves_git_copy {
                let pointer = format!("{}/source", module.pointer);
                moves.push(Move { id: module.id.clone(), pointer, source: new_source.to_owned() });
            }
        }
        let had_local = self.survey.modules.iter().any(|module| module.source == LOCAL_SOURCE);
        if source.is_none() && (had_local || !moves.is_empty()) {
            self.folders.push(module_files::beside(&self.args.folder()?)?);
        }
        self.make(&moves);
        Ok(())
    }

    /// Points the modules that call the startup-script module at copies which call ours.
    pub fn switch_callers(&mut self, toolkit: &Toolkit, into: Option<&Path>) -> Result<Copies> {
        let start = resolved(&self.args.folder()?)?;
        let folder = resolved(into.unwrap_or(&start.join(DEFAULT_COPIES)))?;
        ensure_with!(
            !["modules", "community"]
                .iter()
                .any(|top| folder.starts_with(toolkit.checkout.join(top))),
            codes::FOLDER_IN_USE,
            "--into must name a folder outside the checkout's modules, which are never changed"
        );
        let mut callers = BTreeMap::new();
        let mut moves = Vec::new();
        for module in &self.survey.others {
            let source = relative(&start, &folder.join(&module.kind));
            let path = match &module.path_in_toolkit {
                None if module.source == source => toolkit.find(&module.kind),
                path => path.as_ref().map(PathBuf::from),
            };
            let Some(path) = path else { continue };
            if let Some(sentence) = other_version(module, toolkit) {
                self.undecided.extend(module.makes_script.then_some(sentence));
                continue;
            }
            if !callers.contains_key(&source) {
                let Some(copy) = toolkit.copy(&path)? else { continue };
                let written = Folder::compare(folder.join(&module.kind), copy.files)?;
                ensure_with!(
                    written.state != State::Changed,
                    codes::FOLDER_IN_USE,
                    "{} has files or changes that bootpack did not make; make them in the \
                     Toolkit's checkout and remove this folder, or name another with --into",
                    written.path.display()
                );
                self.folders.push(written);
                let caller =
                    Caller { module: path, source: source.clone(), named_by_id: copy.named_by_id };
                callers.insert(source.clone(), caller);
            }
            let pointer = format!("{}/source", module.pointer);
            moves.push(Move { id: module.id.clone(), pointer, source });
        }
        self.make(&moves);
        let moved = moves.into_iter().map(|planned| planned.id);
        self.copied.extend(moved.filter(|id| self.ours.contains(id)));
        if self.survey.uses_git_copy {
            for key in ["toolkit_modules_url", "toolkit_modules_version"] {
                if !self.file.remove(key) {
                    self.undecided.push(format!("Remove `{key}` from the top of the blueprint."));
                }
            }
        }
        Ok(Copies { folder, callers: callers.into_values().collect() })
    }

    fn make(&mut self, moves: &[Move]) {
        let pointers = Vec::from_iter(moves.iter().map(|planned| planned.pointer.clone()));
        let sources = Vec::from_iter(moves.iter().map(|planned| planned.source.as_str().into()));
        let values = Vec::from_iter(pointers.iter().map(String::as_str).zip(&sources));
        for (Move { id, source, .. }, is_set) in
            moves.iter().zip(self.file.set_all(&values, &pointers))
        {
            if is_set {
                self.ours.insert(id.clone());
            } else {
                let id = printable(id);
                self.undecided
                    .push(format!("Set the `source` of {id} to {source}: others share it."));
            }
        }
    }

    /// Makes each setting, or else leaves it to a person.
    pub(super) fn require(&mut self, settings: impl IntoIterator<Item = Setting>) {
        let settings = Vec::from_iter(settings);
        let values = Vec::from_iter(settings.iter().map(|it| (it.pointer.as_str(), &it.value)));
        for (setting, is_set) in settings.iter().zip(self.file.set_all(&values, &[])) {
            self.undecided.extend(setting.advice.clone().filter(|_| !is_set));
        }
    }

    /// In the unified form, which `patch -p0` applies. Empty when nothing changes.
    pub fn diff(&self) -> String {
        let name = self.args.spec.display().to_string();
        let diff = TextDiff::from_lines(self.before.text(), self.file.text());
        diff.unified_diff().header(&name, &name).to_string()
    }

    fn due_folders(&self) -> impl Iterator<Item = &Folder> {
        self.folders.iter().filter(|folder| folder.state == State::Due)
    }

    /// What [`Self::write`] writes, other than the blueprint.
    pub fn due_paths(&self) -> Vec<PathBuf> {
        let folders = self.due_folders().map(|folder| folder.path.clone());
        folders.chain(self.new_pins_file.clone()).collect()
    }

    /// The blueprint comes last, so that it never names something that is unfinished.
    pub fn write(&self) -> Result<Vec<PathBuf>> {
        let blueprint = &self.args.spec;
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        let owned =
            blueprint.metadata().with_code(codes::LOCAL_FILE, || cannot_write(blueprint))?;
        self.due_folders().try_for_each(|folder| folder.write(&owned))?;
        if let Some(path) = &self.new_pins_file {
            write_file(path, &File::plain(NO_PINS), &owned)
                .with_code(codes::LOCAL_FILE, || cannot_write(path))?;
        }
        let mut written = self.due_paths();
        if self.file.text() != self.before.text() {
            replace_file(blueprint, &self.file.bytes())
                .with_code(codes::LOCAL_FILE, || cannot_write(blueprint))?;
            written.push(blueprint.clone());
        }
        Ok(written)
    }
}

/// A copy from another version than the blueprint asks for would change more than the script.
fn other_version(module: &OtherModule, toolkit: &Toolkit) -> Option<String> {
    let wanted = module.toolkit_version.as_ref()?;
    (toolkit.release.as_ref() != Some(wanted)).then(|| {
        printable(&format!(
            "{} keeps the Toolkit's unsigned script, because the blueprint takes it from {wanted} \
             and the checkout is not that version. Make the two agree, and run this again.",
            module.id
        ))
        .into_owned()
    })
}

/// Absolute, and with links resolved as far as it exists.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path =
        path::absolute(path).with_code(codes::LOCAL_FILE, || format!("cannot use {path:?}"))?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(_), Some((parent, name))) => Ok(resolved(parent)?.join(name)),
        (found, _) => {
            found.with_code(codes::LOCAL_FILE, || format!("cannot find {}", path.display()))
        }
    }
}
