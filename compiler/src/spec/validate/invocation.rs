//! How a runner is started: its arguments, environment and policy.

use std::collections::BTreeMap;

use bootpack_bundle::{Arg, OnFailure, Policy, RunPolicy, StepStage};

use super::field::{Field, field};
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::model::Runner;
use crate::spec::names::is_made_of;
use crate::spec::report::quoted;
use crate::spec::value::{Node, Value, whole_number};
use crate::spec::{keys, limits, words};

/// What Linux takes in all, with the usual limit on the stack.
const COMMAND_BYTES: usize = 2 << 20;
/// For the interpreter's words and the temporary folder's path.
const INTERPRETER_BYTES: usize = 512;
const MOST_RETRIES: u32 = 1000;
const LONGEST_TIMEOUT_SECONDS: u64 = 365 * 24 * 3600;

impl Validator<'_> {
    pub(super) fn args(&mut self, runner: &Node) -> Option<Vec<Arg>> {
        let args = field(runner, "args").filter(|args| args.node.scalar() != Some(""));
        match (args, field(runner, "argv")) {
            (Some(_), Some(argv)) => self.reject(
                codes::CONFLICTING_KEYS,
                argv,
                "cannot be combined with `args`",
                "keep one of the two",
            ),
            (Some(args), None) if args.node.scalar().is_some() => {
                words::split(self.word(args, 0)?).map(Some).unwrap_or_else(|opened| {
                    let hint =
                        "close it, escape it with a backslash, or list exact words in `argv`";
                    self.reject(
                        codes::INVALID_VALUE,
                        args,
                        &format!("has an unbalanced {opened}"),
                        hint,
                    )
                })
            }
            (args, argv) => self.exact_words(args.or(argv)?),
        }
    }

    fn exact_words(&mut self, field: Field) -> Option<Vec<Arg>> {
        let list = self.structured(field, r#"["--name", "two words"]"#)?;
        let Value::List(items) = &list.value else {
            return self.mismatch(Field { node: &list, ..field }, "a list");
        };
        let words = items.iter().filter_map(|node| self.word(Field { node, ..field }, 0));
        Some(words.map(|word| Arg::Literal(word.to_owned())).collect())
    }

    /// Text that Linux can pass to a program, after `prefix` bytes of something else.
    fn word<'n>(&mut self, field: Field<'n>, prefix: usize) -> Option<&'n str> {
        match self.text(field)? {
            text if prefix + text.len() > limits::WORD_BYTES => self.reject(
                codes::SPEC_OVER_LIMIT,
                field,
                "is over Linux's limit of 128 KiB",
                "pass it in a data runner",
            ),
            text => Some(text),
        }
    }

    /// Words that each fit may not fit together.
    pub(super) fn check_command_size(&mut self, node: &Node, runner: &Runner) {
        let Some(blamed) = ["args", "argv", "env"].into_iter().find_map(|key| field(node, key))
        else {
            return;
        };
        let quoted_bytes = |word: &str| limits::bytes_in_stub(word) + " ''".len();
        let start = INTERPRETER_BYTES + quoted_bytes(runner.destination.as_str());
        // If one word expands, the VM gives bash the whole command as a single argument.
        let for_bash = runner.args.iter().map(|arg| match arg {
            Arg::Literal(word) => quoted_bytes(word),
            Arg::Expand { expand } => expand.len() + 1,
        });
        let expands = runner.args.iter().any(|arg| matches!(arg, Arg::Expand { .. }));
        let words = runner
            .args
            .iter()
            .map(|(Arg::Literal(word) | Arg::Expand { expand: word })| word.len());
        let variables = runner.env.iter().map(|(name, value)| name.len() + 1 + value.len());
        // Each also takes a NUL and a pointer.
        let total: usize = words.chain(variables).map(|bytes| bytes + 9).sum();
        let problem = if expands && start + for_bash.sum::<usize>() > limits::WORD_BYTES {
            "is over Linux's limit of 128 KiB once it is quoted for bash, which expands it"
        } else if start + total > COMMAND_BYTES {
            "is over Linux's limit of 2 MiB for all arguments and variables together"
        } else {
            return;
        };
        self.reject::<()>(codes::SPEC_OVER_LIMIT, blamed, problem, "pass it in a data runner");
    }

    /// `env` and `secrets`.
    pub(super) fn environment(&mut self, runner: &Node) -> [BTreeMap<String, String>; 2] {
        let env = self.variables(runner, "env", |this, name, value| {
            this.word(value, name.len() + 1).map(str::to_owned)
        });
        let secrets = self.variables(runner, "secrets", |this, name, value| {
            if env.contains_key(name) {
                return this.reject(
                    codes::CONFLICTING_KEYS,
                    value,
                    &format!("and `env` both set {name}"),
                    "keep one",
                );
            }
            this.secret_version(value)
        });
        [env, secrets]
    }

    fn variables(
        &mut self,
        runner: &Node,
        key: &str,
        read: impl Fn(&mut Self, &str, Field) -> Option<String>,
    ) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        let mapping = field(runner, key).and_then(|f| self.structured(f, r#"{"NAME": "value"}"#));
        let Some(mapping) = &mapping else { return variables };
        if !matches!(mapping.value, Value::Map(_)) {
            self.mismatch::<()>(Field { name: key, node: mapping }, "a mapping");
        }
        for entry in mapping.entries() {
            let name = &*entry.key;
            if !is_made_of(name, "_") || name.starts_with(char::is_numeric) {
                let message = format!("`{key}` cannot set {}: it is not a name", quoted(name));
                let hint = "write letters, digits and `_`, not starting with a digit";
                self.report.error(codes::INVALID_VALUE, entry.key_span, message).hint(hint);
            } else if let Some(value) = read(self, name, Field { name: key, node: &entry.node }) {
                variables.insert(name.to_owned(), value);
            }
        }
        variables
    }

    pub(super) fn policy(&mut self, runner: &Node) -> Policy {
        let mut choice = |name, choices| self.choice(field(runner, name)?, choices);
        let run = choice("run", keys::RUN_POLICIES);
        let stage = match choice("stage", keys::RUNNER_STAGES) {
            Some("image") => StepStage::Image,
            Some("boot") => StepStage::Boot,
            _ => StepStage::Any,
        };
        let on_failure = match choice("on_failure", keys::FAILURE_POLICIES) {
            Some("continue") => OnFailure::Continue,
            _ => OnFailure::Stop,
        };
        let reboot = self.is_on(runner, "reboot");
        if let Some(always) = field(runner, "run").filter(|_| reboot && run == Some("always")) {
            let hint = "the VM would reboot for ever; remove `run`";
            self.reject::<()>(
                codes::CONFLICTING_KEYS,
                always,
                "cannot be `always` with `reboot`",
                hint,
            );
        }
        let timeout_seconds = field(runner, "timeout").and_then(|timeout| {
            self.parsed(timeout, seconds, "a time from 1s to 365d, such as 90s, 10m or 1h30m")
        });
        let retries = field(runner, "retries").and_then(|retries| {
            let parse = |text: &str| whole_number(text).filter(|&count| count <= MOST_RETRIES);
            self.parsed(retries, parse, &format!("a whole number from 0 to {MOST_RETRIES}"))
        });
        let (run, stage) = match run {
            // An image is built on another kind of machine than it boots on.
            Some("check") => (RunPolicy::Check, StepStage::Boot),
            _ if reboot || run == Some("once") => (RunPolicy::Once, stage),
            _ => (RunPolicy::Always, stage),
        };
        Policy { run, stage, reboot, timeout_seconds, retries: retries.unwrap_or(0), on_failure }
    }
}

/// A bare number is seconds.
fn seconds(text: &str) -> Option<u64> {
    // In lower case, since `10M` would be ten months.
    let duration = || humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    let whole = || duration().filter(|time| time.subsec_nanos() == 0).map(|time| time.as_secs());
    whole_number(text).or_else(whole).filter(|time| (1..=LONGEST_TIMEOUT_SECONDS).contains(time))
}
