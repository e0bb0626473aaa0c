//! Splits a runner's string `args` by POSIX quoting.
//!
//! Variables, command substitutions and globs are left for bash on the VM. Everything else that
//! a shell would act on is text.

use bootpack_bundle::Arg;

/// The error names what was opened and never closed.
pub fn split(text: &str) -> Result<Vec<Arg>, &'static str> {
    let mut words = Vec::new();
    let mut word: Option<Word> = None;
    let mut in_quotes = false;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let mut taken = c.len_utf8();
        let after = &rest[taken..];
        if after.starts_with('\n') && c == '\\' {
            taken += 1;
        } else if matches!(c, ' ' | '\t' | '\n' | '\r') && !in_quotes {
            words.extend(word.take().map(Word::finish));
        } else {
            let word = word.get_or_insert_default();
            match (c, after.chars().next()) {
                ('\\', Some(next)) if !in_quotes || matches!(next, '$' | '`' | '"' | '\\') => {
                    word.push_text(&after[..next.len_utf8()]);
                    taken += next.len_utf8();
                }
                ('"', next) => {
                    if !in_quotes && next == Some('"') {
                        word.push_text("");
                    }
                    in_quotes = !in_quotes;
                }
                ('\'', _) if !in_quotes => {
                    let (text, _) = after.split_once('\'').ok_or(SINGLE_QUOTE)?;
                    word.push_text(text);
                    taken += text.len() + 1;
                }
                _ => match expansion_length(rest)? {
                    Some(length) => {
                        word.push_expansion(&rest[..length], in_quotes);
                        taken = length;
                    }
                    None if in_quotes => word.push_text(&rest[..taken]),
                    None => word.push_unquoted(c),
                },
            }
        }
        rest = &rest[taken..];
    }
    if in_quotes {
        return Err(DOUBLE_QUOTE);
    }
    words.extend(word.map(Word::finish));
    Ok(words)
}

const SINGLE_QUOTE: &str = "single quote";
const DOUBLE_QUOTE: &str = "double quote";

/// One word, built both ways until it is known whether anything in it expands.
#[derive(Default)]
struct Word {
    literal: String,
    bash: String,
    /// Text that has yet to be quoted into `bash`.
    pending: Option<String>,
    has_bracket: bool,
    expands: bool,
}

impl Word {
    fn push_text(&mut self, text: &str) {
        self.literal.push_str(text);
        self.pending.get_or_insert_default().push_str(text);
    }

    fn push_unquoted(&mut self, c: char) {
        // These must stay bare to work in a glob such as `[!a-c]`, and are harmless elsewhere.
        if !c.is_ascii_alphanumeric() && !"*?[]!^-:_./=,+@%".contains(c) {
            return self.push_text(c.encode_utf8(&mut [0; 4]));
        }
        self.expands |= matches!(c, '*' | '?') || (c == ']' && self.has_bracket);
        self.has_bracket |= c == '[';
        self.literal.push(c);
        self.flushed().push(c);
    }

    fn push_expansion(&mut self, expansion: &str, in_quotes: bool) {
        self.expands = true;
        let quote = if in_quotes { "\"" } else { "" };
        // Braces keep a name apart from whatever letters come to follow it.
        let written = match expansion.strip_prefix('$').filter(|name| name.starts_with(is_name)) {
            Some(name) => format!("{quote}${{{name}}}{quote}"),
            None => format!("{quote}{expansion}{quote}"),
        };
        self.flushed().push_str(&written);
    }

    fn flushed(&mut self) -> &mut String {
        if let Some(text) = self.pending.take() {
            self.bash += &format!("'{}'", text.replace('\'', r"'\''"));
        }
        &mut self.bash
    }

    fn finish(mut self) -> Arg {
        self.flushed();
        if self.expands { Arg::Expand { expand: self.bash } } else { Arg::Literal(self.literal) }
    }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The length of the variable or substitution that `text` starts with, if it does.
fn expansion_length(text: &str) -> Result<Option<usize>, &'static str> {
    Ok(match text.as_bytes() {
        [b'$', b'(' | b'{', ..] | [b'`', ..] => Some(enclosed_length(text.as_bytes())?),
        [b'$', b'0'..=b'9' | b'@' | b'*' | b'#' | b'?' | b'-' | b'$' | b'!', ..] => Some(2),
        [b'$', ..] => {
            let name = text[1..].split(|c| !is_name(c)).next().unwrap_or_default();
            (!name.is_empty()).then_some(1 + name.len())
        }
        _ => None,
    })
}

/// Finds the end of `$(…)`, `${…}` or backquotes, past whatever is nested in them.
fn enclosed_length(text: &[u8]) -> Result<usize, &'static str> {
    let mut closers = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        at += 1;
        match (closers.last().copied(), byte, text.get(at)) {
            (Some(closer), ..) if closer == byte => drop(closers.pop()),
            (Some(b'\''), ..) => {}
            (_, b'\\', _) => at += 1,
            (Some(b'`'), ..) => {}
            (_, b'$', Some(opener @ (b'(' | b'{'))) => {
                closers.push(if *opener == b'(' { b')' } else { b'}' });
                at += 1;
            }
            (_, b'`', _) => closers.push(byte),
            (Some(b'"'), ..) => {}
            (_, b'"' | b'\'', _) => closers.push(byte),
            (Some(b')'), b'(', _) => closers.push(b')'),
            _ => {}
        }
        if closers.is_empty() {
            return Ok(at);
        }
    }
    Err(match closers.last() {
        Some(b'\'') => SINGLE_QUOTE,
        Some(b'"') => DOUBLE_QUOTE,
        Some(b'`') => "backquote",
        Some(b'}') => "`${`",
        _ => "`$(`",
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What bash makes of `words`, among three files and with a few variables set.
    fn bash(words: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a.txt", "b.txt", "c d.log"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let script = format!("for word in {words}\ndo printf '%s\\0' \"$word\"; done");
        let mut command = Command::new("bash");
        command.args(["-c", &script]).current_dir(&folder).envs([("A", "x  y"), ("E", "")]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(Into::into).collect()
    }

    fn on_the_vm(args: &str) -> Vec<String> {
        let words = split(args).unwrap().into_iter().flat_map(|arg| match arg {
            Arg::Literal(word) => vec![word],
            Arg::Expand { expand } => bash(&expand),
        });
        words.collect()
    }

    #[test]
    fn quoting_and_expansion_agree_with_bash() {
        for args in [
            r#""10.0.0.2" "/share" "/home" "nfs" "defaults,_netdev""#,
            r#""a b" c '' "" 'it'\''s' a\ b "\$A \a \\" é\é"#,
            r#"$A "$A" '$A' $E "$E" ""$E $A"b" ${A}b "<$A>" ${U:-"p q"} $ a$ "$""#,
            r#"$(echo "a ) b") "$(echo 'c  d' $(echo e))" `echo f g` $((1 + (2 * 3)))"#,
            r#"*.txt "*.txt" \*.txt ?.txt [!a].txt [a-b].txt [a"-"c].txt "c "* *.none [ a]"#,
            "one\\\ntwo \"three\nfour\"",
        ] {
            assert_eq!(on_the_vm(args), bash(args), "{args}");
        }
    }

    #[test]
    fn operators_are_text_even_beside_an_expansion() {
        let words = ["a;b", "&", "|", "<in", ">out", "#c", "~", "{1,2}", "(x)", "~/{a,b};#>"];
        assert_eq!(on_the_vm("a;b & | <in >out #c ~ {1,2} (x) ~/{a,b}$E;#>"), words);
    }

    #[test]
    fn only_what_expands_is_left_to_the_vm() {
        let expand = Arg::Expand { expand: r#"--at="${HOME}"'/a b'"#.into() };
        assert_eq!(split(r#"'$A' --at="$HOME/a b""#), Ok(vec![Arg::Literal("$A".into()), expand]));
    }

    #[test]
    fn what_is_left_open_is_named() {
        for (args, open) in
            [("it's", SINGLE_QUOTE), ("\"a", DOUBLE_QUOTE), ("$(a", "`$(`"), ("${a", "`${`")]
        {
            assert_eq!(split(args), Err(open));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn single_quotes_carry_any_text(text in "\\PC*") {
            let args = format!("'{}'", text.replace('\'', r"'\''"));
            prop_assert_eq!(split(&args), Ok(vec![Arg::Literal(text)]));
        }

        #[test]
        fn no_mix_of_marks_panics(args in r#"[ a\\é$(){}'"`*\n]{0,12}"#) {
            let _ = split(&args);
        }
    }
}
