//! The step that writes a script or playbook and runs it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Arg, Content, Interpreter, Mode, Script, Step, ensure_with};
use nix::unistd::{AccessFlags, access};

use super::{StepKind, file};
use crate::claims::Edit;
use crate::codes::{NO_HOST_MATCHED, SCRIPT_FAILED, SECRET_UNAVAILABLE};
use crate::effects::{Effects, Reach};
use crate::process::program::UTF8_LOCALE;
use crate::system::run_as::RunAs;
use crate::{Finished, Machine, Pass, Program, StepContext, disk};

const SCRIPT_MODE: Mode = Mode::new(0o744);
const OTHER_USERS_SCRIPT_MODE: Mode = Mode::new(0o755);
const BASH: &str = "/bin/bash";
/// How much of a large script is searched for its shebang and for other runners' names. What
/// follows that is a payload.
const SEARCHED_BYTES: u64 = 16 << 20;

impl StepKind for Script {
    fn effects(&self, machine: &Machine) -> Effects {
        let mut effects = Effects {
            reach: Reach::Code,
            words: Vec::from_iter(self.texts().chain(self.cwd.as_deref())).join("\n"),
            starts_in: Vec::from_iter(self.cwd.iter().map(PathBuf::from)),
            stays: vec![format!("what the script {} did", self.file.destination)],
            ..self.file.effects(machine)
        };
        effects.secrets.extend(self.secrets.values().cloned());
        effects.parts.iter_mut().for_each(|part| part.default_mode = Some(default_mode(self)));
        effects
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        if pass.only_looks() && !self.file.destination.is_temporary() {
            let is_covered = |path: &Path, edit: &Edit| pass.is_covered(path, edit);
            file::write(&self.file, pass, default_mode(self), is_covered)?;
        }
        pass.always_needs("only running a script shows what it does")?;
        run(self, pass)
    }

    fn write_only(&self, pass: &Pass) -> Result<()> {
        write(self, pass).map(drop)
    }
}

fn default_mode(script: &Script) -> Mode {
    match script.interpreter {
        Interpreter::Shell if script.user.is_some() => OTHER_USERS_SCRIPT_MODE,
        Interpreter::Shell => SCRIPT_MODE,
        Interpreter::Ansible => disk::FILE_MODE,
    }
}

/// The file is written even if a later step overrules it, since only the signed bytes may run.
fn write(script: &Script, pass: &Pass) -> Result<PathBuf> {
    let mode = default_mode(script);
    if !script.file.destination.is_temporary() {
        return file::write(&script.file, pass, mode, |_, _| false);
    }
    // Other users can enter the temporary folder, so a script there is for its own user alone.
    let mut file = script.file.clone();
    let private = if script.interpreter == Interpreter::Shell { 0o700 } else { 0o600 };
    file.attributes.mode.get_or_insert(Mode::new(private));
    file.attributes.owner = file.attributes.owner.or(script.user.clone());
    file::write(&file, pass, mode, |_, _| false)
}

pub(super) fn run(script: &Script, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let run_as = RunAs::find(script.user.as_deref(), script.cwd.as_deref())?;
    let path = write(script, pass)?;
    if run_as.changes_user() && script.file.destination.is_temporary() {
        step.workspace.working_folder()?;
    }
    let mut stored = Vec::new();
    let text = if let Content::Text(text) = &script.file.content {
        text.as_bytes()
    } else {
        (File::open(&path).and_then(|file| file.take(SEARCHED_BYTES).read_to_end(&mut stored)))
            .with_context(|| format!("cannot read {}", path.display()))?;
        &stored
    };
    let (who, command) = match script.interpreter {
        Interpreter::Shell => ("the script", shell_command(step, path, text)?),
        Interpreter::Ansible => {
            let [name, options @ ..] = Interpreter::ANSIBLE_COMMAND;
            (name, Program::new(name).args(options).arg(path))
        }
    };
    let mut program = with_args(command, &script.args);
    program.env.extend(script.env.iter().map(|(name, value)| (name.into(), value.into())));
    let is_runner = step.id.starts_with(Step::RUNNER_PREFIX);
    if !is_runner || script.interpreter == Interpreter::Ansible && !has_utf8_locale(step, &program)?
    {
        program = program.env("LC_ALL", UTF8_LOCALE);
    }
    if is_runner && uses_temporary_files(script, text, step) {
        program.folder = step.workspace.working_folder()?;
    }
    for (name, version) in &script.secrets {
        let value = step.downloads.secret(version)?;
        ensure_with!(
            !value.contains(&0),
            SECRET_UNAVAILABLE,
            "the secret {version} holds a NUL byte, which the variable {name} cannot: \
             write it to a file with a data runner"
        );
        program.env.insert(name.into(), OsString::from_vec(value));
    }
    if is_runner {
        crate::system::packages::refresh::before_program(step, text)?;
    }
    run_as.may_ask_for_reboot(step);
    let finished = step.supervisor.run(&run_as.wrap(program))?;
    let finished = finished.require_success(who).map_err(|error| SCRIPT_FAILED.error(error))?;
    ensure_with!(
        script.interpreter != Interpreter::Ansible || !matched_no_host(&finished),
        NO_HOST_MATCHED,
        "no play of the playbook is for this machine, so nothing ran; write `hosts: localhost`"
    );
    Ok(())
}

fn uses_temporary_files(script: &Script, text: &[u8], step: &StepContext) -> bool {
    let mut texts = script.texts().map(str::as_bytes).chain([text]);
    step.workspace.has_data()
        || texts.any(|text| step.workspace.is_named_in(text, script.file.destination.as_str()))
}

/// Ansible refuses to start under a locale that is not installed, or that is not UTF-8.
fn has_utf8_locale(step: &StepContext, ansible: &Program) -> Result<bool> {
    let locale = Program { env: ansible.env.clone(), ..Program::new("env") };
    let answer = step.supervisor.run(&locale.args(["locale", "charmap"]).captured())?;
    Ok(answer.stderr.is_empty() && answer.stdout_text().trim() == "UTF-8")
}

/// Ansible exits 0 when it skips every play. Its recap then has no line for this machine.
fn matched_no_host(finished: &Finished) -> bool {
    finished.stdout_text().rsplit_once("PLAY RECAP").is_some_and(|(plays, recap)| {
        plays.contains("skipping: no hosts matched") && !recap.contains("localhost")
    })
}

/// Starts the interpreter itself, so that neither the file's mode nor a noexec mount matters.
fn shell_command(step: &StepContext, path: PathBuf, text: &[u8]) -> Result<Program> {
    if text.starts_with(b"\x7fELF") {
        return Ok(Program::new(executable(step, &path)?));
    }
    Ok(shebang(text).unwrap_or_else(|| Program::new(BASH)).arg(path))
}

fn executable(step: &StepContext, path: &Path) -> Result<PathBuf> {
    if access(path, AccessFlags::X_OK).is_ok() {
        return Ok(path.to_owned());
    }
    // Whoever can read the file can run the copy.
    let readers = path.metadata()?.permissions().mode() & 0o044;
    let mode = 0o700 | readers | readers >> 2;
    let copy = step.workspace.path(&format!(".executable-{:x}", fastrand::u64(..)))?;
    (fs::copy(path, &copy).and_then(|_| fs::set_permissions(&copy, Permissions::from_mode(mode))))
        .with_context(|| format!("cannot make an executable copy of {}", path.display()))?;
    Ok(copy)
}

/// Reads the line as the kernel does: a program, and the rest as one argument. Unlike the kernel,
/// this also finds it after white space, which an indented heredoc or YAML block leaves.
fn shebang(text: &[u8]) -> Option<Program> {
    let trimmed = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    let line = trimmed.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?.trim_ascii();
    let word = |bytes: &[u8]| (!bytes.is_empty()).then(|| OsString::from_vec(bytes.to_vec()));
    if trimmed.len() < text.len() {
        return late_shebang(line.split(u8::is_ascii_whitespace).filter_map(word).collect());
    }
    let (path, rest) =
        line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    Some(Program::new(word(path)?).args(word(rest.trim_ascii())))
}

/// No kernel reads such a line, and the Toolkit gives the script to bash. So its words are taken
/// one by one, and a script for `sh` stays with bash, on which it may have come to rely.
fn late_shebang(words: Vec<OsString>) -> Option<Program> {
    let is_named =
        |word: &OsString, names: &[&str]| names.iter().any(|it| Path::new(word).ends_with(it));
    let (program, args) = words.split_first()?;
    let after_env = args.split_first().filter(|_| is_named(program, &["env"]));
    Some(match after_env.unwrap_or((program, args)) {
        (shell, options) if is_named(shell, &["sh", "bash"]) => Program::new(BASH).args(options),
        _ => Program::new(program).args(args),
    })
}

/// Words that need expanding go through one bash, which then becomes the program.
fn with_args(mut program: Program, args: &[Arg]) -> Program {
    if !args.iter().any(|arg| matches!(arg, Arg::Expand { .. })) {
        return program.args(args.iter().map(Arg::text));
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
mod tests;
