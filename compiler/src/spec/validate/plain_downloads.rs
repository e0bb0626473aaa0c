//! Finds a script's plain `curl` and `wget` of a fixed URL, and writes the runner that does the same
//! under the signature.

use std::sync::LazyLock;

use bootpack_bundle::Arg;
use regex::Regex;
use serde_json::Value;
use url::{Host, Url};

use super::field::Field;
use super::validator::Validator;
use crate::spec::{codes, words};

const MOST_IN_A_SCRIPT: usize = 20;
const LONGEST_LINE: usize = 4096;

impl Validator<'_> {
    pub(super) fn suggest_runners_for_downloads(&mut self, field: Field, script: &str) {
        for (line, runner) in replacements(script).take(MOST_IN_A_SCRIPT) {
            let problem =
                format!("downloads a fixed URL on line {line} of it, which nothing verifies");
            let hint = format!(
                "put this runner before it, remove the command, and run `bootpack pin`:\n- {runner}"
            );
            self.warn(codes::UNPINNED_DOWNLOAD, field, &problem, &hint);
        }
    }
}

/// Each runner in YAML, with the line on which its command starts.
fn replacements(script: &str) -> impl Iterator<Item = (usize, String)> {
    static SEPARATOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"&&|\|\||;|\s#.*").expect("a fixed pattern"));
    let mut lines = (1..).zip(script.lines());
    let joined = std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut line = first.to_owned();
        while line.ends_with('\\')
            && let Some((_, next)) = lines.next()
        {
            line.pop();
            line += next;
        }
        Some((number, line))
    });
    let may_download =
        |line: &str| line.len() <= LONGEST_LINE && (line.contains("curl") || line.contains("wget"));
    joined.filter(move |(_, line)| may_download(line)).flat_map(|(number, line)| {
        SEPARATOR
            .split(&line)
            .filter_map(replacement)
            .map(|runner| (number, runner))
            .collect::<Vec<_>>()
    })
}

fn replacement(pipeline: &str) -> Option<String> {
    let (command, reader) =
        pipeline.split_once('|').map_or((pipeline, None), |(a, b)| (a, Some(b)));
    let Download { url, file } = Download::parse(&literal_words(command)?)?;
    let name =
        url.path_segments()?.next_back().filter(|name| !name.is_empty()).unwrap_or("download");
    let (kind, destination, more) = match (file, reader.map(literal_words)) {
        (Output::File(path), None) => ("data", path, String::new()),
        (Output::Folder(folder), None) => {
            ("data", format!("{}/{name}", folder.trim_end_matches('/')), String::new())
        }
        (Output::Stream, Some(reader)) => match &reader?[..] {
            [shell] | [shell, _] if is_shell(shell) => ("shell", name.to_owned(), String::new()),
            [shell, s, dashes, args @ ..] if is_shell(shell) && s == "-s" && dashes == "--" => {
                ("shell", name.to_owned(), format!(", argv: {}", Value::from(args)))
            }
            [tar, options @ ..] if tar == "tar" => {
                let after = |option| {
                    options.iter().skip_while(|it| *it != option).nth(1).map(String::as_str)
                };
                let strip = options.iter().find_map(|it| it.strip_prefix("--strip-components="));
                let strip =
                    strip.or(after("--strip-components")).map(|it| format!(", strip: {it}"));
                (
                    "data",
                    after("-C")?.to_owned(),
                    format!(", unpack: true{}", strip.unwrap_or_default()),
                )
            }
            _ => ("data", name.to_owned(), String::new()),
        },
        _ => return None,
    };
    let destination = Value::from(destination.trim_start_matches("./"));
    Some(format!(
        "{{type: {kind}, source: {}, destination: {destination}{more}}}",
        Value::from(url.as_str())
    ))
}

fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("bash" | "sh"))
}

/// `None` if any word depends on a variable. A leading `sudo` is left out.
fn literal_words(command: &str) -> Option<Vec<String>> {
    let words = words::split(command).ok()?.into_iter();
    let words = words.map(|word| if let Arg::Literal(text) = word { Some(text) } else { None });
    words.skip_while(|word| matches!(word.as_deref(), Some("sudo" | "-E"))).collect()
}

struct Download {
    url: Url,
    file: Output,
}

enum Output {
    Stream,
    File(String),
    /// Under the URL's own name.
    Folder(String),
}

impl Download {
    /// `None` for any option that could change what the server answers.
    fn parse(words: &[String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let is_curl = program == "curl";
        let mut file = match program.as_str() {
            "curl" => Output::Stream,
            "wget" => Output::Folder(".".to_owned()),
            _ => return None,
        };
        let named =
            |path: &str| if path == "-" { Output::Stream } else { Output::File(path.to_owned()) };
        let (mut url, mut arguments) = (None, arguments.iter().map(String::as_str));
        while let Some(word) = arguments.next() {
            let letters = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
            let letters = letters.map(|it| {
                it.trim_start_matches(if is_curl {
                    &['f', 's', 'S', 'L'][..]
                } else {
                    &['q', 'c', 'N']
                })
            });
            let (option, attached) = match letters {
                Some(rest) => rest.split_at_checked(1).unwrap_or(("", "")),
                None if word.starts_with("--") => word.split_once('=').unwrap_or((word, "")),
                None if word.starts_with('>') => word.split_at(1),
                None if url.is_none() => {
                    url = Some(Url::parse(word).ok()?);
                    continue;
                }
                None => return None,
            };
            let mut value =
                || Some(attached).filter(|it| !it.is_empty()).or_else(|| arguments.next());
            match (is_curl, option) {
                (
                    _,
                    "" | "--fail" | "--silent" | "--show-error" | "--location" | "--quiet"
                    | "--no-verbose",
                ) => {}
                (false, "n") if attached == "v" => {}
                (
                    _,
                    "--retry" | "--retry-delay" | "--tries" | "--timeout" | "--connect-timeout",
                ) => _ = value()?,
                (true, "O" | "--remote-name") if attached.chars().all(|c| "fsSL".contains(c)) => {
                    file = Output::Folder(".".to_owned())
                }
                (true, "o" | "--output") | (false, "O" | "--output-document") => {
                    file = named(value()?)
                }
                (_, ">") if matches!(file, Output::Stream) && !attached.starts_with('>') => {
                    file = named(value()?)
                }
                (false, "P" | "--directory-prefix") => file = Output::Folder(value()?.to_owned()),
                _ => return None,
            }
        }
        let is_discarded = matches!(&file, Output::File(path) if path.starts_with("/dev/"));
        url.filter(|url| is_on_the_web(url) && !is_discarded).map(|url| Self { url, file })
    }
}

/// The author's machine cannot fetch what only a VM can reach, and a password is not for a spec.
fn is_on_the_web(url: &Url) -> bool {
    let is_public = |name: &str| name.contains('.') && !name.ends_with(".internal");
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && matches!(url.host(), Some(Host::Domain(name)) if is_public(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_download_becomes_a_runner() {
        let cases = [
            ("curl -fsSL URL -o /opt/a", r#"data, destination: "/opt/a""#),
            ("cd /tmp && sudo curl -sSLO URL; ls", r#"data, destination: "a.sh""#),
            ("curl --retry 3 \\\n  'URL' > /opt/a # why", r#"data, destination: "/opt/a""#),
            ("wget -q URL", r#"data, destination: "a.sh""#),
            ("wget -nv -P /opt/ URL", r#"data, destination: "/opt/a.sh""#),
            ("wget -qO- URL | sudo -E bash -", r#"shell, destination: "a.sh""#),
            (
                "curl -L URL | sh -s -- -y 'a b'",
                r#"shell, destination: "a.sh", argv: ["-y","a b"]"#,
            ),
            (
                "curl -L URL | tar xz -C /opt --strip-components=1",
                r#"data, destination: "/opt", unpack: true, strip: 1"#,
            ),
        ];
        for (command, expected) in cases {
            let script =
                format!("#!/bin/bash\n{}\n", command.replace("URL", "https://x.test/a.sh"));
            let expected = expected.replacen(", ", r#", source: "https://x.test/a.sh", "#, 1);
            assert_eq!(
                Vec::from_iter(replacements(&script)),
                [(2, format!("{{type: {expected}}}"))]
            );
        }
    }

    #[test]
    fn any_other_request_is_left_alone() {
        for script in [
            "curl -O $URL",
            "curl -o $OUT https://x.test/a",
            "# curl -O https://x.test/a",
            "echo curl -O https://x.test/a",
            "curl https://x.test/ping",
            "curl -o /dev/null https://x.test/ping",
            "curl -X POST -o a https://x.test/a",
            "curl -H 'Accept: x' -O https://x.test/a",
            "curl -O https://user:password@x.test/a",
            "curl -O http://metadata.google.internal/a; wget http://10.0.0.2/a; wget http://login/a",
            "wget -r https://x.test/a",
        ] {
            assert_eq!(replacements(script).next(), None, "{script}");
        }
    }
}
