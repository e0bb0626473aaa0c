//! A module's arguments after templating, converted as Ansible converts them.
//!
//! Each reader takes an argument's name and then its aliases, and removes the argument. One that
//! no reader has taken leaves the playbook to Ansible. So does a value that cannot be converted.

use anyhow::Result;
use bootpack_bundle::Mode;

use super::needs_ansible::{leave, needs_ansible};
use super::value::Value;

pub struct Arguments {
    module: String,
    given: Vec<(String, Value)>,
}

/// The `mode` of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModeArgument {
    Bits(Mode),
    /// Such as `u=rw,g+X` or `preserve`. Its syntax is not checked.
    Symbolic(String),
}

impl Arguments {
    pub fn new(module: &str, given: Vec<(String, Value)>) -> Self {
        Self { module: module.to_owned(), given }
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.given.iter().any(|(name, _)| names.contains(&name.as_str()))
    }

    /// The value as it is. It may be null, or hold the placeholders of node facts.
    pub fn raw(&mut self, names: &[&str]) -> Result<Option<Value>> {
        let mut found = self.given.extract_if(.., |(name, _)| names.contains(&name.as_str()));
        match (found.next(), found.next()) {
            (Some((first, _)), Some((second, _))) => {
                leave!("`{}` has both `{first}` and `{second}`", self.module)
            }
            (first, _) => Ok(first.map(|(_, value)| value)),
        }
    }

    pub fn text(&mut self, names: &[&str]) -> Result<Option<String>> {
        self.convert(names, false, "text", Value::scalar_text)
    }

    /// For text that is only passed on, so that the VM can fill in facts such as `ansible_kernel`.
    pub fn text_with_facts(&mut self, names: &[&str]) -> Result<Option<String>> {
        self.convert(names, true, "text", Value::scalar_text)
    }

    /// An absolute path, which may hold node facts. Ansible would expand `$NAME` and `~` in it.
    pub fn path(&mut self, names: &[&str]) -> Result<Option<String>> {
        let is_plain = |path: &String| path.starts_with('/') && !path.contains(['$', '\0']);
        self.convert(names, true, "an absolute path without `$`", |it| {
            it.scalar_text().filter(is_plain)
        })
    }

    pub fn flag(&mut self, names: &[&str]) -> Result<Option<bool>> {
        self.convert(names, false, "true or false", Value::as_flag)
    }

    pub fn integer(&mut self, names: &[&str]) -> Result<Option<i64>> {
        self.convert(names, false, "a whole number", |it| it.scalar_text()?.trim().parse().ok())
    }

    pub fn choice(
        &mut self,
        names: &[&str],
        choices: &[&'static str],
    ) -> Result<Option<&'static str>> {
        self.convert(names, false, &format!("one of {}", choices.join(", ")), |value| {
            choices.iter().copied().find(|choice| matches!(value, Value::Text(it) if it == choice))
        })
    }

    /// A list of texts. A single text is split at its commas, and the parts are not trimmed.
    pub fn list(&mut self, names: &[&str]) -> Result<Option<Vec<String>>> {
        self.convert(names, false, "a list of texts", texts)
    }

    /// [`Self::list`], for texts that are only passed on.
    pub fn list_with_facts(&mut self, names: &[&str]) -> Result<Option<Vec<String>>> {
        self.convert(names, true, "a list of texts", texts)
    }

    /// A number is the bits themselves, so an unquoted `644` is 01204, as it is for Ansible.
    pub fn mode(&mut self, names: &[&str]) -> Result<Option<ModeArgument>> {
        let bits = |bits: i64| {
            (0..=0o7777).contains(&bits).then(|| ModeArgument::Bits(Mode::new(bits as u32)))
        };
        self.convert(names, false, "a mode", |value| match value {
            Value::Integer(number) => bits(*number),
            Value::Text(text) if text.starts_with(|c: char| c.is_ascii_digit()) => {
                let digits = text.strip_prefix("0o").unwrap_or(text);
                let is_octal = digits.bytes().all(|byte| byte.is_ascii_digit());
                bits(i64::from_str_radix(digits, 8).ok().filter(|_| is_octal)?)
            }
            Value::Text(text) if !text.is_empty() => Some(ModeArgument::Symbolic(text.clone())),
            _ => None,
        })
    }

    /// Reads an argument that must be there: `arguments.required(&["dest"], Arguments::path)`.
    pub fn required<T>(
        &mut self,
        names: &[&str],
        read: impl FnOnce(&mut Self, &[&str]) -> Result<Option<T>>,
    ) -> Result<T> {
        read(self, names)?
            .ok_or_else(|| needs_ansible(format!("`{}` lacks `{}`", self.module, names[0])))
    }

    /// For arguments that came with ansible-core 2.16.
    pub fn refuse_newer(&self, names: &[&str]) -> Result<()> {
        if let Some(name) = names.iter().find(|name| self.has(&[name])) {
            leave!(
                "ansible-core 2.15 fails on `{name}` of `{}`, which later versions have",
                self.module
            );
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self.given.first() {
            Some((name, _)) => leave!("the argument `{name}` of `{}` is not compiled", self.module),
            None => Ok(()),
        }
    }

    fn convert<T>(
        &mut self,
        names: &[&str],
        allows_facts: bool,
        wanted: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.raw(names)? else { return Ok(None) };
        let (name, module) = (names[0], &self.module);
        if value.has_node_fact() && !allows_facts {
            leave!("`{name}` of `{module}` depends on a fact that only the node knows");
        }
        match convert(&value) {
            Some(converted) => Ok(Some(converted)),
            None => leave!("`{name}` of `{module}` is compiled only if it is {wanted}"),
        }
    }
}

fn texts(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::List(items) => items.iter().map(Value::scalar_text).collect(),
        _ => Some(value.scalar_text()?.split(',').map(str::to_owned).collect()),
    }
}
