//! Carries out `command` and `shell`.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::Command;
use bootpack_bundle::{Destination, Task};
use regex_lite::{Captures, Regex};

use crate::disk::accounts::{Entry, HOME};
use crate::effects::{Effects, Reach};
use crate::process::program::UTF8_LOCALE;
use crate::system::packages::refresh;
use crate::system::run_as::RunAs;
use crate::{Pass, Program, StepContext};

pub fn add_effects(command: &Command, task: &Task, effects: &mut Effects) {
    effects.reach = Reach::Code;
    for word in command.argv.iter().chain(&command.chdir).chain(task.environment.values()) {
        effects.words.extend([word, " "]);
    }
    effects.starts_in.extend(command.chdir.iter().map(PathBuf::from));
    effects.stays.push(format!("what the task {:?} did", task.name));
}

pub fn converge(command: &Command, task: &Task, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let call = Call::new(command, task, step);
    if command.creates.is_none() && command.removes.is_none() {
        pass.always_needs("only running a command shows what it does")?;
    }
    match call.reason_to_run()? {
        None => return Ok(()),
        Some(reason) if reason.is_empty() => {}
        Some(reason) => pass.needs(reason)?,
    }
    let word = |word: &String| if command.expands { call.expand(word) } else { Ok(word.clone()) };
    let words: Vec<_> = command.argv.iter().map(word).collect::<Result<_>>()?;
    let (name, args) = words.split_first().context("the command is empty")?;
    refresh::before_program(step, words.join(" ").as_bytes())?;
    let program = call.prepare(Program::new(name).args(args), &call.folder()?)?;
    RunAs::find(command.user.as_deref(), None)?.may_ask_for_reboot(step);
    step.supervisor.run(&program)?.require_success("the command").map(drop)
}

/// Where Ansible starts a task's programs.
pub fn playbook_folder(playbook: &Destination, step: &StepContext) -> Result<PathBuf> {
    if playbook.is_temporary() {
        return step.workspace.working_folder();
    }
    Ok(Path::new(playbook.as_str()).parent().unwrap_or(Path::new("/")).to_owned())
}

struct Call<'a> {
    command: &'a Command,
    task: &'a Task,
    step: &'a StepContext<'a>,
    variables: OnceCell<HashMap<String, String>>,
}

impl<'a> Call<'a> {
    fn new(command: &'a Command, task: &'a Task, step: &'a StepContext<'a>) -> Self {
        Self { command, task, step, variables: OnceCell::new() }
    }

    /// Nothing if `creates` or `removes` shows that the work is done. Without either, it is empty.
    fn reason_to_run(&self) -> Result<Option<String>> {
        let Command { chdir, creates, removes, user, .. } = self.command;
        if chdir.is_some() && user.is_none() {
            let folder = self.folder()?;
            ensure!(folder.is_dir(), "`chdir` names {}, which is no folder", folder.display());
        }
        let mut reasons = Vec::new();
        for (pattern, is_wanted, how) in [(creates, true, "is missing"), (removes, false, "exists")]
        {
            let Some(pattern) = pattern else { continue };
            if self.matches(&self.expand(pattern)?)? == is_wanted {
                return Ok(None);
            }
            reasons.push(format!("{pattern} {how}"));
        }
        Ok(Some(reasons.join(", and ")))
    }

    /// Where the command starts. It sees that folder by its real path, and not through a link.
    fn folder(&self) -> Result<PathBuf> {
        let folder =
            match self.command.chdir.as_deref().map(|path| self.expand(path)).transpose()? {
                Some(absolute) if absolute.starts_with('/') => absolute.into(),
                Some(relative) => playbook_folder(&self.task.playbook, self.step)?.join(relative),
                None => playbook_folder(&self.task.playbook, self.step)?,
            };
        Ok(folder.canonicalize().unwrap_or(folder))
    }

    fn matches(&self, pattern: &str) -> Result<bool> {
        let folder = if pattern.starts_with('/') { "/".into() } else { self.folder()? };
        if self.command.user.is_none() && !pattern.contains(['*', '?', '[']) {
            return Ok(folder.join(pattern).symlink_metadata().is_ok());
        }
        // The command's own user has to look, since root cannot see into a home on NFS.
        let look = ["-c", r#"compgen -G "$1""#, "glob", &pattern.replace('\\', r"\\")];
        let bash = self.prepare(Program::new("/bin/bash").args(look).captured(), &folder)?;
        Ok(self.step.supervisor.run(&bash)?.succeeded())
    }

    fn prepare(&self, mut program: Program, folder: &Path) -> Result<Program> {
        let own = self.task.environment.iter().map(|(name, value)| (name.into(), value.into()));
        program.env.extend(own);
        // Ansible runs only under UTF-8, so that is what a playbook's commands are used to.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|it| env::var(it).ok());
        if !locale.unwrap_or_default().to_lowercase().replace('-', "").contains("utf8") {
            program.env.entry("LC_ALL".into()).or_insert(UTF8_LOCALE.into());
        }
        let Some(user) = &self.command.user else {
            return Ok(Program { folder: folder.to_owned(), ..program });
        };
        Ok(RunAs::find(Some(user), Some(&folder.to_string_lossy()))?.wrap_in_session(program))
    }

    /// Replaces `$NAME`, `${NAME}` and a leading `~` or `~USER`. What is unknown stays as it is.
    fn expand(&self, word: &str) -> Result<String> {
        if !word.contains('$') && !word.starts_with('~') {
            return Ok(word.to_owned());
        }
        let variables = self.variables()?;
        let word = Regex::new(r"\$(?:(\w+)|\{([^}]*)\})")?.replace_all(word, |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            variables.get(name).map_or(&found[0], String::as_str).to_owned()
        });
        let (first, rest) = word.split_at(word.find('/').unwrap_or(word.len()));
        let home = match first.strip_prefix('~') {
            Some("") => variables.get("HOME").cloned(),
            Some(user) => Entry::find("passwd", user)
                .filter(|it| it.name() == user)
                .map(|it| it.get(HOME).to_owned()),
            None => None,
        };
        Ok(match home.map(|home| format!("{}{rest}", home.trim_end_matches('/'))) {
            Some(path) if path.is_empty() => "/".to_owned(),
            Some(path) => path,
            None => word.to_string(),
        })
    }

    /// Those that the command will get.
    fn variables(&self) -> Result<&HashMap<String, String>> {
        if let Some(variables) = self.variables.get() {
            return Ok(variables);
        }
        let list = self.prepare(Program::new("env").arg("-0").captured(), Path::new("/"))?;
        let listed = self.step.supervisor.run_checked(&list)?.stdout_text();
        let pairs = listed.split('\0').filter_map(|pair| pair.split_once('='));
        let mut variables: HashMap<_, _> =
            pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        // Ansible expands words with its own variables, which `chdir` does not change.
        let start = playbook_folder(&self.task.playbook, self.step)?;
        variables.insert("PWD".to_owned(), start.to_string_lossy().into_owned());
        Ok(self.variables.get_or_init(|| variables))
    }
}
