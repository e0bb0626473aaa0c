//! Looking up users and groups, and running the programs that change them.

use anyhow::{Context, Result};

use crate::{Change, Program, StepContext, disk};

/// The fields of one line of `passwd`, `shadow` or `group`.
pub struct Entry(Vec<String>);

impl Entry {
    /// `key` is a name, or the number of a group. getent answers for OS Login, LDAP and sssd.
    pub fn find(database: &str, key: &str, step: &StepContext) -> Result<Option<Self>> {
        let column = if key.parse::<u32>().is_ok() { 2 } else { 0 };
        if let Some(local) =
            Self::local(database, step).into_iter().find(|it| it.get(column) == key)
        {
            return Ok(Some(local));
        }
        let found =
            step.supervisor.run(&Program::new("getent").args([database, key]).captured())?;
        Ok(found.stdout_text().lines().next().map(Self::parse))
    }

    pub fn group(key: &str, step: &StepContext) -> Result<Self> {
        Self::find("group", key, step)?.with_context(|| format!("there is no group {key}"))
    }

    pub fn local(database: &str, step: &StepContext) -> Vec<Self> {
        let text = disk::read_text(step.machine.path("/etc").join(database)).unwrap_or_default();
        text.lines().map(Self::parse).collect()
    }

    fn parse(line: &str) -> Self {
        Self(line.split(':').map(str::to_owned).collect())
    }

    pub fn get(&self, column: usize) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn name(&self) -> &str {
        self.get(0)
    }

    /// The uid of a user, or the gid of a group.
    pub fn number(&self) -> &str {
        self.get(2)
    }
}

/// A call of one of useradd, groupmod and their kin.
pub struct Edit {
    pub program: &'static str,
    options: Vec<String>,
}

impl Edit {
    pub fn new(program: &'static str) -> Self {
        Self { program, options: Vec::new() }
    }

    pub fn flag(&mut self, option: &str, is_set: bool) {
        self.options.extend(is_set.then(|| option.to_owned()));
    }

    pub fn value(&mut self, option: &str, value: Option<impl ToString>) {
        self.options.extend(value.into_iter().flat_map(|it| [option.to_owned(), it.to_string()]));
    }

    /// Sets a uid or gid, unless it is `present` already.
    pub fn number(&mut self, option: &str, wanted: Option<u32>, present: &str, is_shared: bool) {
        let number = wanted.filter(|number| number.to_string() != present);
        self.value(option, number);
        self.flag("--non-unique", is_shared && number.is_some());
    }

    pub fn unless_empty(self) -> Option<Self> {
        (!self.options.is_empty()).then_some(self)
    }

    pub fn run(&self, name: &str, step: &StepContext) -> Result<Change> {
        let program = Program::new(self.program).args(&self.options).args(["--", name]);
        step.supervisor.run_checked(&program.captured()).map(|_| Change::Changed)
    }
}
