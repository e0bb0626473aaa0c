//! The step that writes a script or playbook and runs it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::{Action, Arg, Content, Interpreter, Mode, Script, Step};
use nix::unistd::{AccessFlags, access};

use crate::{Change, Host, Program, disk, file};

const SCRIPT_MODE: Mode = Mode::new(0o744);
const BASH: &str = "/bin/bash";
/// As much of a file as the kernel reads to find its interpreter.
const HEAD_BYTES: u64 = 256;

pub fn run_script(host: &dyn Host, script: &Script) -> Result<Change> {
    let path = write_script(host, script)?;
    let (who, command) = match script.interpreter {
        Interpreter::Shell => ("the script", shell_command(host, path, &script.file.content)?),
        Interpreter::Ansible => {
            let [name, options @ ..] = Interpreter::ANSIBLE_COMMAND;
            (name, Program::new(name).args(options).arg(path))
        }
    };
    let mut program = with_args(command, &script.args);
    program.env.extend(script.env.iter().map(|(name, value)| (name.into(), value.into())));
    for (name, version) in &script.secrets {
        let value = host.read(&Content::Secret(version.clone()))?;
        ensure!(
            !value.contains(&0),
            "the secret {version} holds a NUL byte, which the variable {name} cannot: \
             write it to a file with a data runner"
        );
        program.env.insert(name.into(), OsString::from_vec(value));
    }
    host.run(&program)?.require_success(who)?;
    Ok(Change::Changed)
}

/// Puts a step's file or folder in place and runs nothing.
pub fn write_only(host: &dyn Host, step: &Step) -> Result<()> {
    match &step.action {
        Action::Script(script) => write_script(host, script).map(drop),
        Action::File(_) | Action::Tree(_) => crate::apply(host, step).map(drop),
        _ => Ok(()),
    }
}

fn write_script(host: &dyn Host, script: &Script) -> Result<PathBuf> {
    let mode = match script.interpreter {
        Interpreter::Shell => SCRIPT_MODE,
        Interpreter::Ansible => disk::FILE_MODE,
    };
    Ok(file::write_with_default(host, &script.file, mode)?.0)
}

/// Starts the interpreter itself, so that neither the file's mode nor a noexec mount matters.
fn shell_command(host: &dyn Host, path: PathBuf, content: &Content) -> Result<Program> {
    let mut stored = Vec::new();
    let head = match content {
        Content::Text(text) => text.as_bytes(),
        _ => {
            (File::open(&path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut stored)))
                .with_context(|| format!("cannot read {}", path.display()))?;
            &stored
        }
    };
    if head.starts_with(b"\x7fELF") {
        return Ok(Program::new(executable(host, &path)?));
    }
    Ok(shebang(head).unwrap_or_else(|| Program::new(BASH)).arg(path))
}

fn executable(host: &dyn Host, path: &Path) -> Result<PathBuf> {
    if access(path, AccessFlags::X_OK).is_ok() {
        return Ok(path.to_owned());
    }
    let copy = host.temporary_path(&format!(".executable-{:x}", fastrand::u64(..)), false)?;
    (fs::copy(path, &copy).and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(0o700))))
        .with_context(|| format!("cannot make an executable copy of {}", path.display()))?;
    Ok(copy)
}

/// As the kernel reads it: a program, and the rest of the line as one argument.
fn shebang(head: &[u8]) -> Option<Program> {
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?.trim_ascii();
    let (path, rest) =
        line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    let word = |bytes: &[u8]| (!bytes.is_empty()).then(|| OsString::from_vec(bytes.to_vec()));
    Some(Program::new(word(path)?).args(word(rest.trim_ascii())))
}

/// Words that need expanding go through one bash, which then becomes the program.
fn with_args(mut program: Program, args: &[Arg]) -> Program {
    if !args.iter().any(|arg| matches!(arg, Arg::Expand { .. })) {
        return program
            .args(args.iter().map(|(Arg::Literal(word) | Arg::Expand { expand: word })| word));
    }
    program.args.insert(0, program.path);
    let quoted = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    let command = program.args.iter().map(|word| quoted(&word.to_string_lossy()));
    let args = args.iter().map(|arg| match arg {
        Arg::Literal(word) => quoted(word),
        Arg::Expand { expand } => expand.clone(),
    });
    let words: Vec<_> = command.chain(args).collect();
    Program::new(BASH).arg("-c").arg(format!("exec {}", words.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shebangs_split_as_in_the_kernel() {
        let words = |head: &str| shebang(head.as_bytes()).map(|p| [vec![p.path], p.args].concat());
        assert_eq!(words("#!/bin/sh\necho").unwrap(), ["/bin/sh"]);
        assert_eq!(
            words("#! /usr/bin/env\t-S bash -e \n").unwrap(),
            ["/usr/bin/env", "-S bash -e"]
        );
        assert_eq!(words("#!\necho"), None);
        assert_eq!(words("\n#!/bin/sh"), None);
    }
}
