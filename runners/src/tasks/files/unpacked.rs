//! `unarchive`, for an archive that the compiler has unpacked into a tree.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bootpack_bundle::task::files::{Member, Members, Unpacked};
use bootpack_bundle::{Mode, TreeEntry, TreeIndex, TreeNode};

use super::access::Wanted;
use super::{content, links};
use crate::Pass;
use crate::claims::Edit;
use crate::disk::Held;
use crate::disk::{self, Folder, Metadata, accounts};
use crate::trees;

const SET_ID_BITS: u32 = 0o6000;

struct Unpacking<'a> {
    unpacked: &'a Unpacked,
    top: &'a Path,
    members: Members,
    access: Wanted,
    /// The numbers on this machine of the archive's users and groups.
    users: HashMap<String, Option<u32>>,
    groups: HashMap<String, Option<u32>>,
}

pub fn place(unpacked: &Unpacked, pass: &Pass) -> Result<()> {
    let top = Path::new(unpacked.tree.destination.as_str());
    Folder::find(top)?;
    let mut index = trees::read_index(&unpacked.tree, pass.step)?;
    let unpacking = Unpacking::new(unpacked, top, pass)?;
    if let Some(difference) = unpacking.first_difference(&index.tree.entries, pass)? {
        if pass.only_looks() {
            // This lists the entries that differ, and the packs that hold them.
            trees::merge_packed(&unpacked.tree, &index, pass)?;
        }
        pass.needs(difference)?;
        unpacking.write(&mut index, pass)?;
    }
    let Members { listed, tops, .. } = &unpacking.members;
    let paths = listed.keys().chain(tops.iter().filter(|top| !listed.contains_key(*top)));
    let own = paths.map(|path| top.join(path)).filter(|path| !is_left_out(path, pass));
    unpacking.access.give_all(own, pass)
}

fn is_left_out(path: &Path, pass: &Pass) -> bool {
    pass.step.claims.borrow().has_left_out(pass.step.turn, path)
}

impl<'a> Unpacking<'a> {
    fn new(unpacked: &'a Unpacked, top: &'a Path, pass: &Pass) -> Result<Self> {
        let members: Members = serde_json::from_slice(&pass.step.read(&unpacked.members)?)?;
        let (mut users, mut groups) = (HashMap::new(), HashMap::new());
        for Member { owner, group, .. } in members.listed.values() {
            let number = |name: &str, find: fn(&str) -> Result<u32>| {
                Some(name).filter(|name| !name.is_empty()).and_then(|name| find(name).ok())
            };
            users.entry(owner.0.clone()).or_insert_with(|| number(&owner.0, accounts::user_id));
            groups.entry(group.0.clone()).or_insert_with(|| number(&group.0, accounts::group_id));
        }
        Ok(Self { unpacked, top, members, access: Wanted::new(&unpacked.access)?, users, groups })
    }

    /// What an entry has in the end. Without a `mode`, it is a link.
    fn metadata(&self, member: &Member, mode: Option<Mode>, is_folder: bool) -> Result<Metadata> {
        let Member { owner, group, .. } = member;
        let owner = self.users[&owner.0].unwrap_or(owner.1);
        let group = self.groups[&group.0].unwrap_or(group.1);
        let bits = mode.map_or(0, Mode::bits);
        let mut metadata = self.access.over_parts(bits, (owner, group), is_folder)?;
        metadata.mode.take_if(|_| mode.is_none());
        metadata.owner.get_or_insert(owner);
        metadata.group.get_or_insert(group);
        Ok(metadata)
    }

    /// As `tar --diff` sees it. What the task itself names is set afterwards, without unpacking.
    fn first_difference(&self, entries: &[TreeEntry], pass: &Pass) -> Result<Option<String>> {
        let top = self
            .members
            .top_mode
            .map(|mode| TreeEntry { path: String::new(), node: TreeNode::Folder { mode } });
        for entry in top.iter().chain(entries) {
            let path = self.top.join(&entry.path);
            if let Some(how) =
                self.difference(entry, &path, pass)?.filter(|_| !pass.is_spared(&path))
            {
                return Ok(Some(format!("{} {how}", path.display())));
            }
        }
        Ok(None)
    }

    fn difference(&self, entry: &TreeEntry, path: &Path, pass: &Pass) -> Result<Option<&str>> {
        let Some(found) = links::status(path)? else { return Ok(Some("is missing")) };
        let member = self.members.listed.get(&entry.path);
        let has_mode = |found: &fs::Metadata, mode: Mode| {
            self.unpacked.access.mode.is_some() || Mode::new(found.mode()) == mode
        };
        let is_same = match (&entry.node, member) {
            (TreeNode::Link { target }, _) => {
                fs::read_link(path).is_ok_and(|now| now.as_os_str() == &**target)
            }
            (TreeNode::Folder { .. }, None) => path.is_dir(),
            (TreeNode::Folder { mode }, Some(_)) => {
                path.metadata().is_ok_and(|folder| folder.is_dir() && has_mode(&folder, *mode))
            }
            (TreeNode::File { mode, content }, member) => {
                let has_details = |member: &Member| {
                    let wanted = self.metadata(member, Some(*mode), false)?;
                    // A new owner takes the set-id bits away.
                    anyhow::Ok(
                        (has_mode(&found, *mode) || wanted.mode == Some(Mode::new(found.mode())))
                            && (self.access.owner.is_some() || wanted.owner == Some(found.uid()))
                            && (self.access.group.is_some() || wanted.group == Some(found.gid()))
                            && found.mtime() == member.modified.0,
                    )
                };
                found.is_file()
                    && member.map_or(Ok(has_mode(&found, *mode)), has_details)?
                    && pass.step.with_source(content, |it| Ok(content::holds(path, it)))?
            }
        };
        Ok((!is_same).then_some("is not as in the archive"))
    }

    /// Removes what `tar` removes to make room for an entry of another type. A folder that holds
    /// something stays, and the entry then fails.
    fn clear_the_way(&self, entry: &TreeEntry, pass: &Pass) -> Result<()> {
        let path = self.top.join(&entry.path);
        let Some(found) = links::status(&path)? else { return Ok(()) };
        let is_in_the_way = match entry.node {
            TreeNode::Folder { .. } => {
                !path.is_dir() && self.members.listed.contains_key(&entry.path)
            }
            _ if found.is_dir() => links::children(&path)?.is_empty(),
            _ => path.is_dir() && matches!(entry.node, TreeNode::File { .. }),
        };
        if !is_in_the_way {
            return Ok(());
        }
        pass.will_change(&path, "is in the way", Edit::whole(Held::Absent))?;
        if found.is_dir() {
            ensure!(disk::remove_empty_folder(&path), "cannot remove {}", path.display());
            return Ok(());
        }
        disk::remove_file(&path).map(drop)
    }

    fn write(&self, index: &mut TreeIndex, pass: &Pass) -> Result<()> {
        if let Some((path, sha256)) = &self.unpacked.stands_for {
            ensure!(
                !Path::new(path).exists() || content::measure(Path::new(path))?.sha256 == *sha256,
                "{path} is no longer the archive that was compiled"
            );
        }
        let mut finishing = Vec::new();
        if let Some((member, mode)) = self.members.listed.get("").zip(self.members.top_mode) {
            finishing.push((
                self.top.to_owned(),
                member,
                self.metadata(member, Some(mode), true)?,
                true,
            ));
        }
        for TreeEntry { path, node } in &mut index.tree.entries {
            let Some(member) = self.members.listed.get(path) else { continue };
            let is_folder = matches!(node, TreeNode::Folder { .. });
            let metadata = match node {
                TreeNode::Link { .. } => self.metadata(member, None, false)?,
                TreeNode::Folder { mode } | TreeNode::File { mode, .. } => {
                    let metadata = self.metadata(member, Some(*mode), is_folder)?;
                    // Until it has its owner, a program would run as root.
                    *mode = Mode::new(metadata.mode.map_or(0, Mode::bits) & !SET_ID_BITS);
                    metadata
                }
            };
            finishing.push((self.top.join(path), member, metadata, is_folder));
        }
        for entry in &index.tree.entries {
            self.clear_the_way(entry, pass)?;
        }
        trees::merge_packed(&self.unpacked.tree, index, pass)?;
        finishing.retain(|(path, ..)| !is_left_out(path, pass));
        let identity = |path: &Path| path.symlink_metadata().map(|it| (it.dev(), it.ino()));
        for (path, member, ..) in &finishing {
            if let Some(file) = member.same_as.as_ref().map(|other| self.top.join(other))
                && identity(path)? != identity(&file)?
            {
                disk::write_hard_link(path, &file)?;
            }
        }
        finishing.iter().try_for_each(|(path, member, metadata, is_folder)| {
            let path = if *is_folder { &links::followed(path)? } else { path };
            disk::set_metadata(path, metadata)?;
            disk::set_modified(path, member.modified)
        })
    }
}
