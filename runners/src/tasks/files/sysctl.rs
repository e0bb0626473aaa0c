//! `sysctl`: a kernel setting, in a file and in the running kernel.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::files::{Safeguards, Sysctl};

use super::access::Wanted;
use super::{content, links};
use crate::Pass;
use crate::Program;
use crate::disk::Source;

/// Some versions of `sysctl` say one of these, and still exit with 0.
const REFUSALS: [&str; 2] = ["Invalid argument", "Read-only file system"];

pub fn set(setting: &Sysctl, pass: &Pass) -> Result<()> {
    let (path, name) = (Path::new(&setting.file), &setting.name);
    let text = String::from_utf8(content::read(path)?.unwrap_or_default())
        .with_context(|| format!("{} is not UTF-8", path.display()))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let written = text.lines().filter_map(assignment).rfind(|(key, _)| key == name);
    let must_write = written.map(|(_, value)| value) != setting.value.as_deref();
    let must_load = setting.value.as_deref().filter(|value| {
        let is_live = |now: String| now.split_whitespace().eq(value.split_whitespace());
        (setting.set || setting.reload) && !fs::read_to_string(kernel_file(name)).is_ok_and(is_live)
    });
    if let Some(value) = must_load {
        pass.needs(format_args!("the kernel's {name} is not {value}"))?;
        if setting.set {
            run(setting, ["-w", &format!("{name}={value}")], pass)?;
        }
    }
    if must_write {
        let text = rewritten(&text, setting);
        write(path, text.as_bytes(), pass)?;
    }
    if setting.reload && (must_write || must_load.is_some()) {
        run(setting, ["-p", &setting.file], pass)?;
    }
    Ok(())
}

/// As in Ansible, a link is replaced by a file, and the file behind it stays as it is.
fn write(path: &Path, text: &[u8], pass: &Pass) -> Result<()> {
    if !path.is_symlink() {
        return content::amend(path, text, &Wanted::default(), &Safeguards::default(), pass);
    }
    let behind = links::status(&links::followed(path)?)?;
    let metadata = Wanted::default().for_content(behind.as_ref())?;
    content::replace(path, Source::Bytes(text), &metadata, &Safeguards::default(), pass)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (key, value) =
        line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';']))?;
    Some((key.trim(), value.trim()))
}

/// As Ansible leaves it: without spaces around `=`, and with only the first line for each key.
fn rewritten(text: &str, setting: &Sysctl) -> String {
    let ours = format!("{}=", setting.name);
    let mut seen = HashSet::new();
    let lines = text.lines().chain([ours.as_str()]).filter_map(|line| match assignment(line) {
        None => Some(format!("{}\n", line.trim())),
        Some((key, _)) if !seen.insert(key) => None,
        Some((key, _)) if key == setting.name => {
            Some(format!("{key}={}\n", setting.value.as_ref()?))
        }
        Some((key, value)) => Some(format!("{key}={value}\n")),
    });
    lines.collect()
}

/// In a name with dots, a slash stands for a dot, as in `net.ipv4.conf.eth0/100.forwarding`.
fn kernel_file(name: &str) -> String {
    let has_dots = name.matches(['.', '/']).next() == Some(".");
    let parts: Vec<_> = name.split('.').map(|part| part.replace('/', ".")).collect();
    format!("/proc/sys/{}", if has_dots { parts.join("/") } else { name.to_owned() })
}

fn run(setting: &Sysctl, arguments: [&str; 2], pass: &Pass) -> Result<()> {
    let program = Program::new("sysctl").args(setting.ignores_unknown.then_some("-e"));
    let program = program.args(arguments).env("LC_ALL", "C").captured();
    let complaints = pass.step.supervisor.run_checked(&program)?.stderr;
    for line in String::from_utf8_lossy(&complaints).lines() {
        ensure!(!REFUSALS.iter().any(|refusal| line.ends_with(refusal)), "{line}");
    }
    Ok(())
}
