//! `sysctl` and `mount`, from the collection `ansible.posix`.

use anyhow::Result;
use bootpack_bundle::task::files::{Mount, MountState, Sysctl};

use super::super::arguments::Arguments;
use super::super::needs_ansible::leave;
use super::super::value::Value;
use super::common::is_set;

pub fn sysctl(arguments: &mut Arguments) -> Result<Sysctl> {
    let name = arguments.required(&["name", "key"], Arguments::text)?.trim().to_owned();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_in_name) {
        leave!("`name` of `sysctl` is not the name of one setting");
    }
    let is_present = arguments.choice(&["state"], &["present", "absent"])? != Some("absent");
    let value = arguments.text_with_facts(&["value", "val"])?.map(|text| {
        let flag = Value::Text(text.clone()).as_flag().filter(|_| text.trim() == text);
        flag.map_or_else(|| text.trim().to_owned(), |flag| u8::from(flag).to_string())
    });
    let set = is_set(arguments, "sysctl_set")?;
    let value = match value {
        _ if !is_present => None,
        Some(value) if set && value.contains(['"', '\\', '$']) => {
            leave!("with `sysctl_set`, Ansible would unquote or expand a part of `value`")
        }
        Some(value) if !value.is_empty() && !value.contains(['\n', '\r', '\0']) => Some(value),
        _ => leave!("`value` of `sysctl` is not one line of text"),
    };
    Ok(Sysctl {
        name,
        value,
        file: arguments.path(&["sysctl_file"])?.unwrap_or_else(|| "/etc/sysctl.conf".to_owned()),
        reload: arguments.flag(&["reload"])? != Some(false),
        set,
        ignores_unknown: is_set(arguments, "ignoreerrors")?,
    })
}

pub fn mount(arguments: &mut Arguments) -> Result<Mount> {
    const STATES: [&str; 5] = ["mounted", "present", "unmounted", "absent_from_fstab", "absent"];
    let state = match arguments.required(&["state"], |it, names| it.choice(names, &STATES))? {
        "mounted" => MountState::Mounted,
        "present" => MountState::InFstab,
        "unmounted" => MountState::Unmounted,
        "absent_from_fstab" => MountState::NotInFstab,
        _ => MountState::Absent,
    };
    let path = arguments.required(&["path", "name"], field)?;
    let is_only_listed = matches!(state, MountState::InFstab | MountState::NotInFstab);
    let is_swap = matches!(path.as_str(), "none" | "swap") && is_only_listed;
    if !path.starts_with('/') && !is_swap {
        leave!("`path` of `mount` is not absolute");
    }
    let (source, kind) = (field(arguments, &["src"])?, field(arguments, &["fstype"])?);
    if matches!(state, MountState::Mounted | MountState::InFstab)
        && (source.is_none() || kind.is_none())
    {
        leave!("`mount` lacks `src` or `fstype`");
    }
    let mut fields = Vec::from_iter(kind);
    for (name, default) in [("opts", "defaults"), ("dump", "0"), ("passno", "0")] {
        let mut text = field(arguments, &[name])?.unwrap_or_else(|| default.to_owned());
        if name == "opts" && arguments.flag(&["boot"])? == Some(false) {
            if text.split(',').any(|option| matches!(option, "defaults" | "noauto")) {
                leave!(
                    "versions of Ansible differ on `boot: false` unless `opts` lacks `defaults` and `noauto`"
                );
            }
            text += ",noauto";
        }
        fields.push(text);
    }
    let fstab = arguments.path(&["fstab"])?.unwrap_or_else(|| "/etc/fstab".to_owned());
    Ok(Mount { path, state, source, fields, fstab, backup: is_set(arguments, "backup")? })
}

/// A text that stays one field of fstab, and that Ansible does not expand.
fn field(arguments: &mut Arguments, names: &[&str]) -> Result<Option<String>> {
    let text = arguments.text_with_facts(names)?;
    let is_odd =
        |c: char| matches!(c, '#' | '$') || c.is_control() || c.is_whitespace() && c != ' ';
    if text.as_ref().is_some_and(|it| it.is_empty() || it.starts_with('~') || it.contains(is_odd)) {
        leave!("`{}` of `mount` is empty, or has a `#`, `$`, `~` or control character", names[0]);
    }
    Ok(text)
}
