//! What the modules for files read and write.

use std::path::{Path, PathBuf};

use bootpack_bundle::task::FileOperation;
use bootpack_bundle::task::files::{
    Access, CopyFile, CopyRules, MountState, Origin, PathKind, PathState,
};

use super::links;
use crate::disk::Held;
use crate::effects::{Effects, How, Named, Part, Reach, Write};

pub fn add_effects(operation: &FileOperation, effects: &mut Effects) -> Part {
    let path = Path::new(operation.path());
    let unpacking = |creates: &Option<String>| Part {
        writes: vec![Write::path(followed(path), How::Attributes, Held::Folder, Named::default())],
        named: Named::ALL,
        guard: creates.as_ref().map(PathBuf::from),
        ..Part::default()
    };
    let edit = |path: &Path, named| Write::path(followed(path), How::Edit, Held::Unknown, named);
    let mut starts_programs = true;
    let writes = match operation {
        FileOperation::Copy(it) => {
            starts_programs = !it.safeguards.validate.is_empty();
            effects.reads.extend(source(&it.origin));
            if let CopyRules::Template { path, .. } = &it.rules {
                effects.reads.push(path.into());
            }
            copy_writes(it)
        }
        FileOperation::Edit(it) => {
            starts_programs = !it.safeguards.validate.is_empty();
            vec![edit(path, named(&it.access))]
        }
        FileOperation::Path(it) => {
            starts_programs = it.recurse || it.kind == PathKind::Absent && !path.is_file();
            vec![path_write(it)]
        }
        FileOperation::Unpacked(it) => {
            let packed = Some((*it.tree).clone());
            return Part { packed, ..unpacking(&it.creates) };
        }
        FileOperation::Unpack(it) => {
            effects.reads.extend(source(&it.origin));
            effects.reach = effects.reach.max(Reach::System);
            return unpacking(&it.creates);
        }
        FileOperation::Sysctl(it) => {
            let is_loaded = it.value.is_some() && (it.set || it.reload);
            effects.stays.extend(
                is_loaded.then(|| format!("until a reboot, the kernel's value of {}", it.name)),
            );
            vec![edit(path, Named::default())]
        }
        FileOperation::Mount(it) => {
            effects.mounts.push(path.to_owned());
            effects.stays.extend(
                (it.state == MountState::Mounted).then(|| format!("the mount at {}", it.path)),
            );
            vec![edit(Path::new(&it.fstab), Named::default())]
        }
    };
    if starts_programs {
        effects.reach = effects.reach.max(Reach::System);
    }
    let only_seeds = match operation {
        FileOperation::Copy(copy) => copy.keeps_existing,
        FileOperation::Path(state) => matches!(state.kind, PathKind::Touched { .. }),
        _ => false,
    };
    let seeded = writes.first().filter(|_| only_seeds).and_then(Write::as_path);
    Part { guard: seeded.map(Path::to_owned), ..Part::of(writes) }
}

fn copy_writes(copy: &CopyFile) -> Vec<Write> {
    let given = Path::new(&copy.path);
    let named = named(&copy.access);
    let name = match &copy.origin {
        Origin::Node(source) => source.rsplit('/').next(),
        Origin::Bundle(_) | Origin::Folder(_) => copy.name.as_deref(),
    };
    let is_folder =
        copy.path.ends_with('/') || matches!(copy.origin, Origin::Folder(_)) || given.is_dir();
    let path = name
        .filter(|name| is_folder && !name.is_empty())
        .map_or_else(|| given.to_owned(), |name| given.join(name));
    let path = if copy.follow { followed(&path) } else { path };
    match &copy.origin {
        // Such a file is its user's in every way.
        _ if copy.keeps_existing => {
            vec![Write::path(path, How::Attributes, Held::Unknown, Named::ALL)]
        }
        Origin::Bundle(content) => vec![Write::file(path, content, named)],
        Origin::Node(_) => vec![Write::path(path, How::Whole, Held::Unknown, named)],
        Origin::Folder(entries) => {
            let top = Write::path(&path, How::Whole, Held::Folder, named);
            [top]
                .into_iter()
                .chain(entries.iter().map(|entry| Write::entry(&path, entry, named)))
                .collect()
        }
    }
}

fn path_write(state: &PathState) -> Write {
    let path = Path::new(&state.path);
    let reached = || if state.no_follow { path.to_owned() } else { followed(path) };
    let named = named(&state.access);
    match &state.kind {
        PathKind::Absent => Write::path(path, How::Whole, Held::Absent, named),
        PathKind::Link(target) => Write::path(path, How::Whole, Held::Link(target.into()), named),
        PathKind::Folder => Write::path(reached(), How::Whole, Held::Folder, named),
        PathKind::Existing | PathKind::File => {
            Write::path(reached(), How::Attributes, Held::Unknown, named)
        }
        // The content is not the task's, so its rights are not watched either.
        PathKind::Touched { .. } | PathKind::HardLink(_) => {
            Write::path(reached(), How::Attributes, Held::Unknown, Named::ALL)
        }
    }
}

fn named(access: &Access) -> Named {
    Named {
        mode: access.mode.is_some(),
        owner: access.owner.is_some(),
        group: access.group.is_some(),
    }
}

fn source(origin: &Origin) -> Option<PathBuf> {
    if let Origin::Node(path) = origin { Some(path.into()) } else { None }
}

fn followed(path: &Path) -> PathBuf {
    links::followed(path).unwrap_or_else(|_| path.to_owned())
}
