//! How files and scripts would change, for a dry run.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::stub::without_proxy_passwords;
use bootpack_bundle::{Action, Content, Digest};
use bootpack_runners::StepContext;
use bootpack_runners::effects::{How, Reach};
use bootpack_runners::trees::{self, FromPacks};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use similar::algorithms::{Capture, Replace, myers};
use similar::group_diff_ops;
use similar::udiff::UnifiedHunkHeader;

use super::setting_out::Walk;
use super::survey::StepSurvey;
use crate::{mask, source};

/// A larger file is only said to differ.
const MOST_FILE_BYTES: u64 = 1 << 20;
/// Past this much text for one step, its further files are only named.
const MOST_STEP_BYTES: usize = 8 << 20;
/// After this, the diff of a file is right but not the shortest.
const PATIENCE: Duration = Duration::from_secs(2);
const CONTEXT_LINES: usize = 3;

/// By path, what the bundles that have run here wrote.
type Earlier<'a> = HashMap<String, &'a Content>;

/// `filled_in` has the files that scripts have changed. Those may hold a secret that is no longer
/// known, so their text is not shown.
pub fn add(walk: &Walk, steps: &mut [StepSurvey], filled_in: &HashSet<PathBuf>) -> Result<()> {
    walk.mask_secrets();
    // The file of a secret may outlast the bundle that named it, so every cached one is asked.
    let cached = source::cached_manifests();
    let all =
        cached.iter().flat_map(|manifest| &manifest.steps).flat_map(|step| step.action.contents());
    let secrets = all.filter(|(_, content)| matches!(content, Content::Secret(_)));
    let current = walk.outset.earlier.unwrap_or(walk.outset.manifest);
    let earlier: Earlier =
        current.steps.iter().flat_map(|step| step.action.contents()).chain(secrets).collect();
    for (at, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.will_run) {
        let effects = walk.effects(at);
        let is_block = effects.writes().any(|write| matches!(write.how, How::Block(_)));
        let is_file = effects.reach != Reach::Code && !is_block;
        let is_on_disk = |path: &Path| {
            let is_filled_in = || path.canonicalize().is_ok_and(|real| filled_in.contains(&real));
            is_file && path.is_absolute() && !is_filled_in()
        };
        drop(effects);
        let action = &walk.plan[at].step.action;
        let text =
            walk.quietly(at, |context| of_step(action, step, &is_on_disk, &earlier, context))?;
        step.diff = mask::text(&without_proxy_passwords(&text));
    }
    Ok(())
}

fn of_step(
    action: &Action,
    step: &StepSurvey,
    is_on_disk: &dyn Fn(&Path) -> bool,
    earlier: &Earlier,
    context: &StepContext,
) -> Result<String> {
    let entries: HashSet<_> = step.entries.iter().map(|path| path.as_path()).collect();
    let of_files = |action: &Action, context: &StepContext, text: &mut String| {
        let is_written =
            |(path, _): &(String, _)| entries.is_empty() || entries.contains(Path::new(path));
        for (path, content) in action.contents().into_iter().filter(is_written) {
            if text.len() < MOST_STEP_BYTES {
                let from_disk = is_on_disk(Path::new(&path));
                *text += &of_file(&path, content, from_disk, earlier.get(&path).copied(), context)?;
            }
        }
        anyhow::Ok(())
    };
    let mut text = String::new();
    match action.packed_tree().filter(|_| !entries.is_empty()) {
        Some(packed) => {
            let index = trees::read_index(packed, context)?;
            let from_packs = FromPacks::new(packed, &index, context.downloads);
            of_files(
                &Action::Tree(index.tree.clone()),
                &StepContext { downloads: &from_packs, ..*context },
                &mut text,
            )?;
        }
        None => of_files(action, context, &mut text)?,
    }
    Ok(text)
}

/// A file is compared with the machine's, and a script or a temporary file with its last version.
fn of_file(
    path: &str,
    content: &Content,
    from_disk: bool,
    before: Option<&Content>,
    context: &StepContext,
) -> Result<String> {
    // A secret has no size, and the file that held one is not shown either.
    let is_shown =
        |content: &Content| content.measure().is_some_and(|(_, size)| size <= MOST_FILE_BYTES);
    if !is_shown(content) || before.is_some_and(|before| !is_shown(before)) {
        return Ok(String::new());
    }
    let old = match from_disk {
        true => read_small_file(path),
        false => before.map_or(Some(Vec::new()), |before| context.read(before).ok()),
    };
    let is_same =
        |old: &Vec<u8>| content.measure().is_some_and(|(digest, _)| digest == Digest::of(old));
    let Some(old) = old.filter(|old| !is_same(old)) else { return Ok(String::new()) };
    let new = context.read(content)?;
    if old.contains(&0) || new.contains(&0) {
        return Ok(format!("Binary file {path} differs\n"));
    }
    let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));
    Ok(unified_diff(path, &old, &new))
}

/// The crate's `TextDiff` would bring all its algorithms along, which every boot has to download.
fn unified_diff(path: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut found = Replace::new(Capture::new());
    let deadline = Some(Instant::now() + PATIENCE);
    let Ok(()) =
        myers::diff_deadline_raw(&mut found, &old, 0..old.len(), &new, 0..new.len(), deadline);
    let mut text = format!("--- {path}\n+++ {path} (new)\n");
    for hunk in group_diff_ops(found.into_inner().into_ops(), CONTEXT_LINES) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let line = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            text += &format!("{}{line}{end}", change.tag());
        }
    }
    text
}

/// Empty for a file that is missing, and `None` for what is no small file.
fn read_small_file(path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        opened => {
            let is_small =
                |status: std::fs::Metadata| status.is_file() && status.len() <= MOST_FILE_BYTES;
            let file = opened.ok().filter(|file| file.metadata().is_ok_and(is_small))?;
            file.take(MOST_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        }
    }
    Some(bytes)
}
