//! `dnf`, and `yum`, which is the same module on every supported system.

use anyhow::Result;
use bootpack_bundle::task::system::{Dnf, PackageState};

use super::reading::{drop_limits, input_file, is_set, word};
use crate::lower::playbooks::arguments::Arguments;
use crate::lower::playbooks::context::ModuleContext;
use crate::lower::playbooks::needs_ansible::leave;

pub fn lower(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<Dnf> {
    if !arguments.has(&["name", "pkg", "update_cache", "expire-cache"]) {
        leave!("`dnf` lacks `name`");
    }
    let states = ["present", "installed", "latest", "absent", "removed"];
    let mut dnf = Dnf {
        state: match arguments.choice(&["state"], &states)? {
            Some("latest") => PackageState::Latest,
            Some("absent" | "removed") => PackageState::Absent,
            _ => PackageState::Present,
        },
        allow_downgrade: is_set(arguments, &["allow_downgrade"])?,
        options: options(arguments)?,
        ..Dnf::default()
    };
    // This only fetches the metadata that has expired, as dnf does by itself when it needs it.
    arguments.flag(&["update_cache", "expire-cache"])?;
    drop_limits(arguments, &["lock_timeout"])?;

    let names = parts(arguments.list_with_facts(&["name", "pkg"])?);
    let is_everything = names == ["*"] && dnf.state == PackageState::Latest;
    for name in names {
        let is_file = name.contains("://") || name.ends_with(".rpm");
        if (is_file || name.starts_with('@')) && dnf.state != PackageState::Present {
            leave!("`{name}` is compiled only with `state: present`");
        } else if is_file {
            dnf.files.push(input_file(&name, context)?);
        } else if let Some(group) = name.strip_prefix('@') {
            dnf.names.push(format!("@{}", word("the group", group.to_owned(), " ._-")?));
        } else {
            let others = if name == "*" && !is_everything { "" } else { "+._-:~^*?" };
            dnf.names.push(word("the package", name, others)?);
        }
    }
    Ok(dnf)
}

fn options(arguments: &mut Arguments) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (name, option) in
        [("disable_gpg_check", "--nogpgcheck"), ("allowerasing", "--allowerasing")]
    {
        options.extend(is_set(arguments, &[name])?.then(|| option.to_owned()));
    }
    if arguments.flag(&["install_weak_deps"])? == Some(false) {
        options.push("--setopt=install_weak_deps=False".to_owned());
    }
    for name in ["disablerepo", "enablerepo", "exclude"] {
        for pattern in parts(arguments.list(&[name])?) {
            let pattern = word("the pattern", pattern, "+._-:*?")?;
            options.push(format!("--{name}={pattern}"));
        }
    }
    Ok(options)
}

/// This module also splits the items of a list at their commas.
fn parts(list: Option<Vec<String>>) -> Vec<String> {
    let parts = list.iter().flatten().flat_map(|item| item.split(','));
    let parts: Vec<_> = parts.map(|part| part.trim().to_owned()).collect();
    if parts == [""] { Vec::new() } else { parts }
}
