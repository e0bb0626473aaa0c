//! The records of what to undo that the first two releases kept, as claims.
//!
//! A record that cannot be read is passed over, as those releases did.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bootpack_bundle::task::{Operation, SystemOperation};
use bootpack_bundle::{Action, Attributes, Digest, Scope, Step, TreeNode};
use bootpack_runners::RunName;
use bootpack_runners::claims::{Claims, Imported};
use bootpack_runners::disk::{self, Found, Held, Rights};
use bootpack_runners::effects::{How, Setting, Target};
use bootpack_runners::owed::Debt;
use bootpack_runners::system::systemd;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::source;

/// The options' files and units, for all bundles.
const LEDGER: &str = "/var/lib/bootpack/ledger";
/// What each bundle's runners replaced under `prune_removed`.
const ORIGINALS: &str = "/var/lib/bootpack/originals";
/// What each tree has made.
const TREES: &str = "/var/lib/bootpack/trees";
/// It has a folder for each run, whose notes say how to reverse each task for a unit.
const STATE: &str = "/var/lib/bootpack/state";

#[derive(Default, Deserialize)]
struct Ledger {
    files: Vec<LedgerFile>,
    units: BTreeMap<String, BTreeSet<RunName>>,
}

#[derive(Deserialize)]
struct LedgerFile {
    path: PathBuf,
    scope: Scope,
    holders: BTreeSet<RunName>,
    original: LedgerOriginal,
    written: BTreeSet<Digest>,
    restarts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum LedgerOriginal {
    Absent,
    Link(PathBuf),
    File(Attributes),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OriginalsLine {
    Entry(Replaced),
}

#[derive(Deserialize)]
struct Replaced {
    path: PathBuf,
    original: Option<ReplacedOriginal>,
    holders: BTreeSet<String>,
    written: Vec<Held>,
    is_mixed: bool,
}

#[derive(Deserialize)]
struct ReplacedOriginal {
    held: Held,
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TreeRecord {
    folders: BTreeSet<String>,
    files: BTreeSet<String>,
    links: BTreeMap<String, String>,
}

struct Reader<'a> {
    run: &'a RunName,
    is_unchanged: &'a dyn Fn(&str) -> bool,
    record: &'a Claims,
    writes: Vec<Imported>,
    /// Each path and step that has a write already.
    seen: BTreeSet<(PathBuf, String)>,
}

/// `has_run` says whether an earlier release has run this bundle here, and not only baked it.
pub fn read(
    run: &RunName,
    steps: &[Step],
    is_unchanged: &dyn Fn(&str) -> bool,
    was_finished: &dyn Fn(&str) -> bool,
    record: &Claims,
    has_run: bool,
) -> Vec<Imported> {
    let mut reader =
        Reader { run, is_unchanged, record, writes: Vec::new(), seen: BTreeSet::new() };
    reader.ledger();
    reader.originals();
    if has_run || Path::new(TREES).exists() {
        let manifests = source::cached_manifests();
        let earlier = manifests
            .iter()
            .filter(|manifest| run.as_str().starts_with(RunName::of(&manifest.bundle).as_str()));
        for step in steps.iter().chain(earlier.flat_map(|manifest| &manifest.steps)) {
            reader.tree(step);
            reader.units_of_task(step);
        }
        reader.finished_files(was_finished);
    }
    reader.writes
}

impl Reader<'_> {
    fn add(
        &mut self,
        target: Target,
        step: &str,
        before: Found,
        after: Found,
    ) -> Option<&mut Imported> {
        if let Target::Path(path) = &target
            && !self.seen.insert((path.clone(), step.to_owned()))
            && !step.is_empty()
        {
            return None;
        }
        self.writes.push(Imported {
            target,
            how: How::Whole,
            run: self.run.clone(),
            step: step.to_owned(),
            is_unchanged: (self.is_unchanged)(step),
            before,
            copy: None,
            after,
            settings: BTreeSet::new(),
            owes: Vec::new(),
        });
        self.writes.last_mut()
    }

    fn add_setting(
        &mut self,
        (setting, name): (Setting, &str),
        step: &str,
        [before, after]: [&str; 2],
    ) -> Option<&mut Imported> {
        let value = |text: &str| Held::Value(text.to_owned()).into();
        self.add(Target::Setting(setting, name.to_owned()), step, value(before), value(after))
    }

    fn ledger(&mut self) {
        let ledger: Ledger = parse(&Path::new(LEDGER).join("ledger.json"));
        for (name, holders) in ledger.units.iter().filter(|(_, holders)| holders.contains(self.run))
        {
            for holder in holders {
                let added =
                    self.add_setting((Setting::UnitStart, name), "", ["disabled", "enabled"]);
                added.into_iter().for_each(|write| write.run = holder.clone());
            }
        }
        for file in ledger.files.iter().filter(|file| file.holders.contains(self.run)) {
            let is_whole = file.scope == Scope::File;
            let path =
                file.path.canonicalize().ok().filter(|_| !is_whole).unwrap_or(file.path.clone());
            let now = look(&path);
            let copy = Path::new(LEDGER).join(format!(
                "{}.original",
                Digest::of(path.as_os_str().as_encoded_bytes()).short()
            ));
            let before = match &file.original {
                LedgerOriginal::Absent => Held::Absent.into(),
                LedgerOriginal::Link(target) => {
                    Found { held: Held::Link(target.clone()), rights: Some(Rights(0o777, 0, 0)) }
                }
                LedgerOriginal::File(attributes) => {
                    Found { held: look(&copy).held, rights: rights(attributes) }
                }
            };
            let before = if before.rights.is_some() && before.held == Held::Absent {
                Held::Unknown.into()
            } else {
                before
            };
            let is_ours =
                !is_whole || file.written.iter().any(|digest| now.held == Held::File(*digest));
            for holder in file.holders.iter().filter(|_| now.held != Held::Absent) {
                let after = if is_ours { now.clone() } else { Held::Unknown.into() };
                let Some(write) = self.add(Target::Path(path.clone()), "", before.clone(), after)
                else {
                    continue;
                };
                write.run = holder.clone();
                write.copy = Some(copy.clone());
                write.owes = file.restarts.iter().cloned().map(Debt::Restart).collect();
                if !is_whole {
                    write.how = How::Block(file.scope.clone().into());
                    write.settings = file.written.clone();
                }
            }
        }
    }

    fn originals(&mut self) {
        let list =
            fs::read(Path::new(ORIGINALS).join(format!("{}.jsonl", self.run))).unwrap_or_default();
        let lines =
            list.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let last_lines = BTreeMap::from_iter(
            lines.map(|OriginalsLine::Entry(entry)| (entry.path.clone(), entry)),
        );
        for entry in last_lines.into_values() {
            let now = look(&entry.path);
            // Its filesystem may not be mounted yet.
            let written =
                entry.written.iter().find(|held| **held == now.held).or(entry.written.last());
            let held = written.filter(|_| !entry.is_mixed).cloned().unwrap_or(Held::Unknown);
            let after = Found { rights: now.rights.filter(|_| now.held == held), held };
            let before = entry.original.map_or(Held::Unknown.into(), |original| Found {
                rights: rights(&original.attributes),
                held: original.held,
            });
            let copy = if let Held::File(digest) = before.held {
                Some(Path::new(ORIGINALS).join(format!("{}.{digest}", self.run)))
            } else {
                None
            };
            let mut holders = Vec::from_iter(entry.holders);
            holders.sort_by_key(|id| self.record.roster.position(id));
            // A folder that waits to be emptied belongs to no step.
            holders.extend(holders.is_empty().then(|| Step::RUNNER_PREFIX.to_owned()));
            for id in holders {
                let how = self.how(&id, &entry.path);
                let Some(write) =
                    self.add(Target::Path(entry.path.clone()), &id, before.clone(), after.clone())
                else {
                    continue;
                };
                write.copy.clone_from(&copy);
                write.how = how;
            }
        }
    }

    /// The list did not say how a step wrote. For a task that is gone, an edit is the careful guess.
    fn how(&self, id: &str, path: &Path) -> How {
        let roster = &self.record.roster;
        let mut writes = roster
            .position(id)
            .into_iter()
            .flat_map(|position| roster.members[position].effects.writes());
        let declared =
            writes.find(|write| write.as_path() == Some(path)).map(|write| write.how.clone());
        declared.unwrap_or(if id.contains('#') && path.is_file() { How::Edit } else { How::Whole })
    }

    fn tree(&mut self, step: &Step) {
        let (top, entries) = match (&step.action, step.action.packed_tree()) {
            (Action::Tree(tree), _) => (&tree.destination, &tree.entries[..]),
            (_, Some(packed)) => (&packed.destination, &[][..]),
            _ => return,
        };
        let mut made: TreeRecord =
            parse(&Path::new(TREES).join(format!("{}.json", Digest::of(top.as_str()).short())));
        let top = Path::new(top.as_str());
        // The first release kept no such record.
        for entry in entries {
            if let TreeNode::Link { target } = &entry.node
                && fs::read_link(top.join(&entry.path))
                    .is_ok_and(|found| found == Path::new(target))
            {
                made.links.insert(entry.path.clone(), target.clone());
            }
        }
        let links = made.links.into_iter().map(|(path, target)| (path, Held::Link(target.into())));
        let folders = made.folders.into_iter().map(|path| (path, Held::Folder));
        for (path, held) in
            links.chain(folders).chain(made.files.into_iter().map(|path| (path, Held::Unknown)))
        {
            let path = PathBuf::from_iter(top.join(path).components());
            let now = disk::glance(&path);
            let before = if matches!(held, Held::Link(_)) { Held::Absent } else { Held::Unknown };
            if now.held == held {
                self.add(Target::Path(path), &step.id, before.into(), now);
            }
        }
    }

    fn units_of_task(&mut self, step: &Step) {
        for operation in step.action.task().into_iter().flat_map(|task| &task.operations) {
            let Operation::System(SystemOperation::Unit(unit)) = operation else { continue };
            let Some(name) = &unit.name else { continue };
            let note = format!(
                "{STATE}/{}/notes/unit-{}",
                self.run,
                Digest::of(format!("{} {name}", step.id))
            );
            for reversal in fs::read_to_string(note).unwrap_or_default().lines() {
                let (setting, change) = match reversal {
                    "disable" => (Setting::UnitStart, ["disabled", "enabled"]),
                    "enable" => (Setting::UnitStart, ["enabled", "disabled"]),
                    "unmask" => (Setting::UnitMask, ["unmasked", "masked"]),
                    _ => (Setting::UnitMask, ["masked", "unmasked"]),
                };
                self.add_setting((setting, &systemd::full_name(name)), &step.id, change);
            }
        }
    }

    /// The files of finished steps were in no record, and an earlier step must not write over them.
    /// Of a step that has changed since, it is not known what it wrote.
    fn finished_files(&mut self, was_finished: &dyn Fn(&str) -> bool) {
        for member in self
            .record
            .roster
            .members
            .iter()
            .filter(|member| member.is_finished || was_finished(&member.id))
        {
            for write in member.effects.writes().filter(|write| matches!(write.held, Held::File(_)))
            {
                self.add(
                    write.target.clone(),
                    &member.id,
                    Held::Unknown.into(),
                    if member.is_finished { write.held.clone() } else { Held::Unknown }.into(),
                );
            }
        }
    }
}

fn parse<T: DeserializeOwned + Default>(file: &Path) -> T {
    serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default()
}

fn look(path: &Path) -> Found {
    disk::look(path).map_or(Held::Unknown.into(), |(found, _)| found)
}

/// These records have owners and groups as numbers.
fn rights(attributes: &Attributes) -> Option<Rights> {
    let Attributes { mode, owner, group } = attributes;
    Some(Rights(
        mode.as_ref()?.bits(),
        owner.as_ref()?.parse().ok()?,
        group.as_ref()?.parse().ok()?,
    ))
}
