//! `lineinfile`, `blockinfile` and `replace`.

use std::path::Path;

use anyhow::{Result, bail};
use bootpack_bundle::task::files::{Edit, IfMissing, TextChange};

use super::access::Wanted;
use super::{content, lines, links, replace};
use crate::Pass;

pub fn edit(edit: &Edit, pass: &Pass) -> Result<()> {
    let path = Path::new(&edit.path);
    let found = content::read(path)?;
    match (&found, edit.if_missing) {
        (None, IfMissing::Fail) => bail!("{} does not exist", path.display()),
        (None, IfMissing::DoNothing) => return Ok(()),
        (None, IfMissing::Create) => Wanted::default().make_folders(links::parent(path), pass)?,
        (Some(_), _) => {}
    }
    let before = found.as_deref().unwrap_or_default();
    let Some(after) = edited(before, &edit.change)? else { return Ok(()) };
    let access = Wanted::new(&edit.access)?;
    let creates_it = found.is_none() && matches!(edit.change, TextChange::Block(_));
    if after != before || creates_it {
        // As in Ansible, the owner is for a link itself, and the file behind it keeps its own.
        let of_file = if path.is_symlink() { &Wanted::default() } else { &access };
        content::amend(path, &after, of_file, &edit.safeguards, pass)?;
        if !path.is_symlink() {
            return Ok(());
        }
    }
    access.give(path, pass)
}

/// `None` if the part of the file that the edit is for does not exist.
fn edited(bytes: &[u8], change: &TextChange) -> Result<Option<Vec<u8>>> {
    let text = || lines::decode(bytes);
    let edited = match change {
        TextChange::Replace(wanted) => return replace::replace(bytes, wanted),
        TextChange::Line(wanted) => lines::put_line(&text(), wanted),
        TextChange::RemoveLines(test) => lines::remove_lines(&text(), test),
        TextChange::RewriteLine(wanted) => lines::rewrite_line(&text(), wanted),
        TextChange::Block(wanted) => lines::put_block(&text(), wanted),
    };
    Ok(Some(lines::encode(&edited?)))
}
