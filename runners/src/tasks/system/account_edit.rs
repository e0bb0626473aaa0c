//! Running the programs that change users and groups.

use anyhow::Result;

use crate::{Pass, Program};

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

    /// `kind` is `user` or `group`.
    pub fn announce(&self, kind: &str, name: &str, pass: &Pass) -> Result<()> {
        pass.needs(format_args!("the {kind} {name} needs {}", self.program))
    }

    pub fn run(&self, name: &str, pass: &Pass) -> Result<()> {
        let program = Program::new(self.program).args(&self.options).args(["--", name]);
        pass.step.supervisor.run_checked(&program.captured()).map(drop)
    }
}
