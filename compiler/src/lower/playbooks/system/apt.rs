//! `apt` and `dpkg_selections`.

use anyhow::Result;
use bootpack_bundle::task::system::{Apt, DpkgSelection, PackageState};

use super::reading::{drop_limits, input_file, is_set, is_word, word};
use crate::lower::playbooks::arguments::Arguments;
use crate::lower::playbooks::context::ModuleContext;
use crate::lower::playbooks::needs_ansible::leave;

const NAMES: [&str; 3] = ["name", "package", "pkg"];

/// An argument that is a flag, and the option of apt-get that it stands for.
struct Switch {
    names: &'static [&'static str],
    option: &'static str,
    /// The commands to which Ansible passes it on. The others ignore it.
    commands: &'static [&'static str],
}

const SWITCHES: [Switch; 7] = [
    Switch {
        names: &["allow_downgrade", "allow_downgrades", "allow-downgrade", "allow-downgrades"],
        option: "--allow-downgrades",
        commands: &["install", "deb", "upgrade"],
    },
    Switch {
        names: &["allow_change_held_packages"],
        option: "--allow-change-held-packages",
        commands: &["install", "deb", "remove"],
    },
    Switch {
        names: &["allow_unauthenticated", "allow-unauthenticated"],
        option: "--allow-unauthenticated",
        commands: &["install", "deb", "upgrade"],
    },
    Switch {
        names: &["autoremove"],
        option: "--auto-remove",
        commands: &["install", "remove", "upgrade", "autoremove"],
    },
    Switch {
        names: &["force"],
        option: "--force-yes",
        commands: &["install", "deb", "remove", "upgrade", "autoremove"],
    },
    Switch { names: &["only_upgrade"], option: "--only-upgrade", commands: &["install"] },
    Switch { names: &["purge"], option: "--purge", commands: &["remove", "autoremove"] },
];

pub fn lower(arguments: &mut Arguments, context: &mut ModuleContext) -> Result<Apt> {
    if [&NAMES[..], &["deb"], &["upgrade"]].iter().filter(|it| arguments.has(it)).count() > 1 {
        leave!("`apt` takes only one of `name`, `deb` and `upgrade`");
    }
    let mut apt = Apt {
        state: match arguments.choice(&["state"], &["present", "latest", "absent"])? {
            Some("latest") => PackageState::Latest,
            Some("absent") => PackageState::Absent,
            _ => PackageState::Present,
        },
        refresh_after: refresh_after(arguments)?,
        ..Apt::default()
    };
    apt.refresh_may_fail = apt.refresh_after.is_some() && context.ignores_errors;
    apt.names = arguments.list_with_facts(&NAMES)?.unwrap_or_default();
    apt.command = upgrade(arguments, &mut apt)?;
    apt.names = apt.names.iter().map(|name| package(name.trim())).collect::<Result<_>>()?;
    let deb = arguments.text_with_facts(&["deb"])?;
    let command = match apt.state {
        _ if apt.command.is_some() => "upgrade",
        PackageState::Present if deb.is_some() => "deb",
        _ if deb.is_some() => leave!("`deb` of `apt` needs `state: present`"),
        // Ansible ends such a task after the refresh, whatever else it asks for.
        _ if apt.names.is_empty() && apt.refresh_after.is_some() => "update",
        _ if apt.names.is_empty() => "autoremove",
        PackageState::Absent => "remove",
        PackageState::Present | PackageState::Latest => "install",
    };
    apt.options.extend(options(arguments, command)?);
    if command == "autoremove" && apt.options.iter().any(|option| option == "--auto-remove") {
        apt.command = Some(command.to_owned());
    } else if command == "update" && context.notifies {
        leave!("a handler depends on whether `update_cache` finds new package lists");
    }
    apt.deb = deb.map(|deb| input_file(&deb, context)).transpose()?;
    drop_limits(
        arguments,
        &["lock_timeout", "update_cache_retries", "update_cache_retry_max_delay"],
    )?;
    Ok(apt)
}

fn refresh_after(arguments: &mut Arguments) -> Result<Option<u64>> {
    let is_asked = is_set(arguments, &["update_cache", "update-cache"])?;
    match arguments.integer(&["cache_valid_time"])?.unwrap_or(0) {
        0 => Ok(is_asked.then_some(0)),
        seconds => Ok(Some(seconds.max(0).unsigned_abs())),
    }
}

/// The command that upgrades every package, if the task asks for that.
fn upgrade(arguments: &mut Arguments, apt: &mut Apt) -> Result<Option<String>> {
    let forces_apt_get = is_set(arguments, &["force_apt_get"])?;
    let mut kind = arguments.text(&["upgrade"])?;
    if apt.names == ["*"] && apt.state == PackageState::Latest {
        apt.names.clear();
        kind = Some("yes".to_owned());
    }
    let command = match (kind.as_deref(), forces_apt_get) {
        (None | Some("no" | "False"), _) => return Ok(None),
        (Some("dist"), _) | (Some("full"), true) => "dist-upgrade",
        (Some("yes" | "True" | "safe"), true) => {
            apt.options.push("--with-new-pkgs".to_owned());
            "upgrade"
        }
        _ => {
            leave!("this upgrade may use aptitude: write `upgrade: dist` or `force_apt_get: true`")
        }
    };
    Ok(Some(command.to_owned()))
}

fn options(arguments: &mut Arguments, command: &str) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for switch in &SWITCHES {
        if is_set(arguments, switch.names)? && switch.commands.contains(&command) {
            options.push(switch.option.to_owned());
        }
    }
    let recommends = arguments.flag(&["install_recommends", "install-recommends"])?;
    let release = arguments.text(&["default_release", "default-release"])?;
    let is_forced = options.iter().any(|option| option == "--force-yes");
    if command == "deb" && (recommends == Some(true) || release.is_some() || is_forced) {
        leave!("`deb` is not compiled with `force`, `default_release` or `install_recommends`");
    }
    if let (Some(wanted), "install" | "deb") = (recommends, command) {
        options.push(format!("-oAPT::Install-Recommends={wanted}"));
    }
    if let (Some(release), "install" | "upgrade") = (release, command) {
        options.push(format!("--target-release={}", word("the release", release, "._-/")?));
    }
    Ok(options)
}

fn package(wanted: &str) -> Result<String> {
    let is_understood = match wanted.split_once('=') {
        // Ansible drops the version of a name that has a wildcard.
        Some((name, version)) => match name.strip_suffix('>') {
            Some(name) => is_word(name, "+._-") && is_word(version, "+.:~-"),
            None => is_word(name, "+._-") && is_word(version, "+.:~-*?"),
        },
        None => is_word(wanted, "+._-*?") && wanted != "*",
    };
    if !is_understood {
        leave!("the package `{wanted}` has a form that is not compiled for apt");
    }
    Ok(wanted.to_owned())
}

pub fn selection(arguments: &mut Arguments) -> Result<DpkgSelection> {
    let name = arguments.required(&["name"], Arguments::text_with_facts)?;
    let selection = arguments.required(&["selection"], |arguments, names| {
        arguments.choice(names, &["install", "hold", "deinstall", "purge"])
    })?;
    Ok(DpkgSelection { name: word("the package", name, "+.-")?, selection: selection.to_owned() })
}
