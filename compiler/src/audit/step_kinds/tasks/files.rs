//! How `plan` and `inspect` show the modules for files.

use bootpack_bundle::Mode;
use bootpack_bundle::task::FileOperation;
use bootpack_bundle::task::files::{
    Access, CopyFile, Edit, IfMissing, LineTest, Mount, MountState, Origin, PathKind, PathState,
    Piece, Position, Safeguards, Sysctl, TextChange, Unpack, Unpacked,
};
use indicatif::HumanBytes;

use crate::audit::step_kinds::{GivenMode, StepFacts, content, one_line};
use crate::text::{count, shell_word};

pub fn facts(operation: &FileOperation) -> StepFacts {
    match operation {
        FileOperation::Copy(it) => copy(it),
        FileOperation::Path(it) => path(it),
        FileOperation::Edit(it) => edit(it),
        FileOperation::Unpack(it) => unpack(it),
        FileOperation::Unpacked(it) => unpacked(it),
        FileOperation::Sysctl(it) => sysctl(it),
        FileOperation::Mount(it) => mount(it),
    }
}

fn copy(copy: &CopyFile) -> StepFacts {
    let summary = match &copy.origin {
        Origin::Bundle(file) => format!("write {} ({})", copy.path, content(file)),
        origin @ (Origin::Folder(_) | Origin::Node(_)) => {
            format!("copy {} to {}", origin_of(origin), copy.path)
        }
    };
    let mut facts = with_access(summary, &copy.path, &copy.access, false);
    let of_folders = Access { mode: copy.folder_mode.clone(), ..Access::default() };
    facts.modes.extend(given_mode(&copy.path, &of_folders, true));
    facts.details.extend(one_line([
        copy.folder_mode.as_ref().map(|mode| format!("folders get mode {mode}")),
        note(copy.keeps_existing, "only if it is missing"),
        note(copy.follow, "through a link"),
    ]));
    facts.details.extend(safeguards(&copy.safeguards));
    facts
}

fn path(state: &PathState) -> StepFacts {
    let path = &state.path;
    let summary = match &state.kind {
        PathKind::Absent => format!("remove {path}, with all that it holds"),
        PathKind::Existing | PathKind::File => format!("set the owner and mode of {path}"),
        PathKind::Folder => format!("make the folder {path}"),
        PathKind::Link(target) => format!("make {path} a link to {target}"),
        PathKind::HardLink(target) => format!("make {path} a hard link to {target}"),
        PathKind::Touched { .. } => format!("touch {path}"),
    };
    let mut facts = with_access(summary, path, &state.access, state.kind == PathKind::Folder);
    facts.modes.extend(given_mode(path, &state.access, false).filter(|_| state.recurse));
    facts.details.extend(one_line([
        note(state.recurse, "also for all that it holds"),
        note(state.force, "replacing what is there"),
        note(state.no_follow, "links are not followed"),
    ]));
    facts
}

fn edit(edit: &Edit) -> StepFacts {
    let path = &edit.path;
    let (summary, details) = match &edit.change {
        TextChange::Line(line) => {
            let replaced =
                line.replaces.as_ref().map(|it| format!("in place of a line that {}", test(it)));
            let details =
                [Some(format!("line: {:?}", line.text)), replaced, position(&line.position)];
            (format!("put a line into {path}"), details.into_iter().flatten().collect())
        }
        TextChange::RemoveLines(it) => {
            (format!("remove lines from {path}"), vec![format!("each line that {}", test(it))])
        }
        TextChange::RewriteLine(it) => {
            (format!("rewrite a line of {path}"), vec![rewriting(&it.pattern, &it.line)])
        }
        TextChange::Block(block) if block.text.is_empty() => {
            (format!("remove a block from {path}"), vec![format!("marked {:?}", block.first_line)])
        }
        TextChange::Block(block) => {
            let lines = [&*block.first_line]
                .into_iter()
                .chain(block.text.lines())
                .chain([&*block.last_line]);
            let details =
                position(&block.position).into_iter().chain(lines.map(|it| format!("| {it}")));
            (format!("put a block into {path}"), details.collect())
        }
        TextChange::Replace(it) => {
            let within = it.within.iter().map(|pattern| format!("within {pattern}"));
            let details = [rewriting(&it.pattern, &it.with)].into_iter().chain(within);
            (format!("replace text in {path}"), details.collect())
        }
    };
    let mut facts = with_access(summary, path, &edit.access, false);
    facts
        .details
        .extend(note(edit.if_missing == IfMissing::Create, "the file is made if it is missing"));
    facts.details.extend(safeguards(&edit.safeguards).into_iter().chain(details));
    facts
}

fn unpack(unpack: &Unpack) -> StepFacts {
    let archive = origin_of(&unpack.origin);
    let summary = format!("unpack {archive} into {}", unpack.folder);
    let mut facts = with_access(summary, &unpack.folder, &unpack.access, false);
    let words = [&unpack.options[..], &unpack.include].concat();
    facts.details.push(format!("with the node's tar {}", command(&words)).trim_end().to_owned());
    facts.details.extend(unpack.creates.iter().map(|path| format!("unless {path} exists")));
    facts
}

fn unpacked(unpacked: &Unpacked) -> StepFacts {
    let (tree, folder) = (&unpacked.tree, unpacked.tree.destination.as_str());
    let size = format!(" ({}, {})", count(tree.files as usize, "file"), HumanBytes(tree.bytes));
    let summary =
        format!("unpack an archive into {folder}{}", if tree.is_unknown() { "" } else { &size });
    let mut facts = with_access(summary, folder, &unpacked.access, false);
    facts.details.extend(unpacked.creates.iter().map(|path| format!("unless {path} exists")));
    facts
}

fn sysctl(setting: &Sysctl) -> StepFacts {
    let Sysctl { name, file, .. } = setting;
    let summary = match &setting.value {
        Some(value) => format!("set {name} to {value} in {file}"),
        None => format!("remove {name} from {file}"),
    };
    let details = one_line([
        note(setting.set, "also in the running kernel"),
        note(setting.reload, "a change loads the whole file"),
    ]);
    StepFacts { summary, details: details.into_iter().collect(), ..StepFacts::default() }
}

fn mount(mount: &Mount) -> StepFacts {
    let (Mount { path, fstab, .. }, source) = (mount, mount.source.as_deref().unwrap_or_default());
    let line = || vec![format!("in {fstab}: {source} {path} {}", mount.fields.join(" "))];
    let (summary, details) = match mount.state {
        MountState::Mounted => (format!("mount {source} at {path}"), line()),
        MountState::InFstab => (format!("add {path} to {fstab}"), line()),
        MountState::Unmounted => (format!("unmount {path}"), Vec::new()),
        MountState::NotInFstab => (format!("remove {path} from {fstab}"), Vec::new()),
        MountState::Absent => (format!("unmount {path}, and remove it from {fstab}"), Vec::new()),
    };
    StepFacts { summary, details, ..StepFacts::default() }
}

fn with_access(summary: String, path: &str, access: &Access, is_folder: bool) -> StepFacts {
    let named = [("mode", &access.mode), ("owner", &access.owner), ("group", &access.group)];
    let details = one_line(named.map(|(name, value)| Some(format!("{name} {}", value.as_ref()?))));
    let modes = Vec::from_iter(given_mode(path, access, is_folder));
    StepFacts { summary, details: Vec::from_iter(details), modes, ..StepFacts::default() }
}

/// Of a symbolic mode, these are the bits that it gives to any file.
fn given_mode(path: &str, access: &Access, is_folder: bool) -> Option<GivenMode> {
    let bits = access.mode.as_ref().and(access.mode_after(0, is_folder))?;
    Some(GivenMode { path: path.to_owned(), mode: Mode::new(bits), is_folder })
}

fn origin_of(origin: &Origin) -> String {
    match origin {
        Origin::Bundle(file) => format!("a file ({})", content(file)),
        Origin::Folder(entries) => format!("a folder ({})", count(entries.len(), "item")),
        Origin::Node(path) => format!("the node's {path}"),
    }
}

fn safeguards(safeguards: &Safeguards) -> Option<String> {
    let validate = Some(&safeguards.validate).filter(|words| !words.is_empty());
    one_line([
        validate.map(|words| format!("checked first by {}", command(words))),
        note(safeguards.backup, "with a backup"),
    ])
}

fn test(test: &LineTest) -> String {
    match test {
        LineTest::Matches(pattern) => format!("matches {pattern}"),
        LineTest::Contains(text) => format!("contains {text:?}"),
        LineTest::Equals(text) => format!("is {text:?}"),
    }
}

fn position(position: &Position) -> Option<String> {
    match position {
        Position::End => None,
        Position::Start => Some("at the start".to_owned()),
        Position::Before(pattern) => Some(format!("before {pattern}")),
        Position::After(pattern) => Some(format!("after {pattern}")),
    }
}

fn rewriting(pattern: &str, pieces: &[Piece]) -> String {
    let shown = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => text.escape_debug().to_string(),
        Piece::Group(number) => format!(r"\g<{number}>"),
    });
    format!("{pattern} becomes \"{}\"", String::from_iter(shown))
}

fn command(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| shell_word(word))).join(" ")
}

fn note(applies: bool, text: &str) -> Option<String> {
    applies.then(|| text.to_owned())
}
