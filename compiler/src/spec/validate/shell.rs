//! Whether a shell runner can start, and whether bash can read it.

use super::bash_syntax;
use super::field::Field;
use super::validator::{Purpose, Validator};
use crate::spec::codes;
use crate::spec::keys::options::Downloads;
use crate::spec::report::quoted;
use crate::spec::value::Value;

/// bash looks for a NUL in this much of a script's first line.
const BINARY_TEST_BYTES: usize = 80;

/// A `#!` line as Linux reads it: a program, and all the rest as one argument.
struct Shebang<'a> {
    /// Without its folder.
    program: &'a str,
    argument: &'a str,
    /// It follows white space, and then the VM takes its words one by one.
    is_late: bool,
}

impl<'a> Shebang<'a> {
    /// The VM also finds the line after white space.
    fn of(script: &'a str) -> Option<Self> {
        let line = script.trim_ascii_start().strip_prefix("#!")?.lines().next()?.trim_ascii();
        let (path, argument) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let program = path.rsplit('/').next().filter(|name| !name.is_empty())?;
        Some(Self { program, argument: argument.trim_ascii(), is_late: !script.starts_with("#!") })
    }

    /// The program that ends up reading the script.
    fn interpreter(&self) -> &'a str {
        let mut words = self.argument.split_ascii_whitespace();
        let started = words.find(|word| !word.starts_with('-') && !word.contains('='));
        let started = started.and_then(|path| path.rsplit('/').next());
        started.filter(|_| self.program == "env").unwrap_or(self.program)
    }

    /// A hint, if the line cannot work.
    fn cure(&self) -> Option<&'static str> {
        let has_several_words = !self.is_late && self.argument.contains([' ', '\t']);
        let splits = ["-S", "-vS", "-iS", "--s"].iter().any(|it| self.argument.starts_with(it));
        match self.program {
            "env" if self.argument.is_empty() => Some("name a program: `#!/usr/bin/env bash`"),
            "env" if has_several_words && !splits => Some(
                "write `#!/usr/bin/env -S` before several words, or use `set` on the next line",
            ),
            "bash" | "sh" | "dash" if has_several_words => {
                Some("move the options to a `set` command on the next line")
            }
            _ => None,
        }
    }
}

impl Validator<'_> {
    pub(super) fn shell_script(&mut self, field: Field, script: &str, downloads: &Downloads) {
        self.folded_script(field, script);
        let shebang = self.checked_shebang(field, script);
        let interpreter = shebang.map_or("bash", |shebang| shebang.interpreter());
        // A process for each script is too slow for every command.
        if self.purpose != Purpose::Check || !matches!(interpreter, "bash" | "sh") {
            return;
        }
        self.suggest_runners_for_downloads(field, script, downloads);
        let Some(found) = bash_syntax::check(script) else { return };
        let problem = format!("is not valid bash, on line {} of it: {}", found.line, found.reason);
        let node = Value::Invalid.at(self.span_of_line(field, script, found.line));
        let field = Field { node: &node, ..field };
        if found.is_certain && interpreter == "bash" {
            let hint = "fix it, or name another interpreter in a `#!` line";
            self.will_fail(codes::SCRIPT_SYNTAX, field, &problem, hint);
        } else {
            let hint = "fix it, unless the script ends before that line or means it so";
            self.warn(codes::SCRIPT_SYNTAX, field, &problem, hint);
        }
    }

    /// A script with a NUL in it: a program, or commands with an archive after them.
    pub(super) fn binary_script(&mut self, field: Field, bytes: &[u8]) {
        let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
        if bytes.starts_with(b"#!") {
            self.checked_shebang(field, &String::from_utf8_lossy(first_line));
        } else if !bytes.starts_with(b"\x7fELF")
            && first_line.iter().take(BINARY_TEST_BYTES).any(|&byte| byte == 0)
        {
            let problem = "is binary, but neither a Linux program nor a script with a `#!` line";
            let hint = "carry it with a data runner; save a script as UTF-8";
            self.will_fail(codes::SCRIPT_ENCODING, field, problem, hint);
        }
    }

    fn checked_shebang<'s>(&mut self, field: Field, script: &'s str) -> Option<Shebang<'s>> {
        let shebang = Shebang::of(script)?;
        if let Some(hint) = shebang.cure() {
            let (program, argument) = (shebang.program, quoted(shebang.argument));
            let problem =
                format!("has a `#!` line that gives {program} {argument} as one argument");
            self.will_fail(codes::BAD_SHEBANG, field, &problem, hint);
        }
        Some(shebang)
    }
}
