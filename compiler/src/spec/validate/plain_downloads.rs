//! Finds a script's plain `curl` and `wget` of a fixed URL, and shows how to get the same file
//! under the signature.

use std::sync::LazyLock;

use bootpack_bundle::recording::DownloadMode;
use bootpack_bundle::{Arg, Digest};
use regex::Regex;
use serde_json::Value;
use url::{Host, Url};

use super::field::Field;
use super::validator::Validator;
use crate::spec::keys::options::{Downloads, is_live_host};
use crate::spec::{codes, words};
use crate::text::shell_word;

const MOST_IN_A_SCRIPT: usize = 20;
const LONGEST_LINE: usize = 4096;

/// The script may change folder, empty the download's own, or fetch only at times. So the runner
/// keeps the file apart, and the script copies it at the moment when it fetched it.
const FOLDER: &str = "/var/cache/pinned";

impl Validator<'_> {
    pub(super) fn suggest_runners_for_downloads(
        &mut self,
        field: Field,
        script: &str,
        settings: &Downloads,
    ) {
        let is_recorded = |download: &Download| {
            let host = download.url.host_str().unwrap_or_default();
            settings.mode == Some(DownloadMode::Pinned) && !is_live_host(host, &settings.live_hosts)
        };
        let unverified = downloads(script).filter(|(_, download)| !is_recorded(download));
        for (line, download) in unverified.take(MOST_IN_A_SCRIPT) {
            download.url.query().into_iter().for_each(|query| self.report.hide(query));
            let message = format!(
                "`{}` downloads a fixed URL on line {line} of it, which nothing verifies",
                field.name
            );
            let span = self.span_of_line(field, script, line);
            self.report.warning(codes::UNPINNED_DOWNLOAD, span, message).hint(download.hint());
        }
    }
}

/// Each one, with the line on which its command starts.
fn downloads(script: &str) -> impl Iterator<Item = (usize, Download)> {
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
            .filter_map(download_in)
            .map(|download| (number, download))
            .collect::<Vec<_>>()
    })
}

/// A reply that goes to no file and no program is only a sign of life.
fn download_in(pipeline: &str) -> Option<Download> {
    let command = pipeline.split('|').next()?;
    let download = Download::parse(&literal_words(command)?)?;
    (matches!(download.file, Output::Stream) == pipeline.contains('|')).then_some(download)
}

/// One word, in which a leading `~` still means the home folder.
fn path_word(path: &str) -> String {
    match path.strip_prefix("~/") {
        Some(rest) => format!("~/{}", shell_word(rest)),
        None if path.starts_with('-') => shell_word(&format!("./{path}")).into_owned(),
        None => shell_word(path).into_owned(),
    }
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
    fn hint(&self) -> String {
        let mut url = self.url.clone();
        // A query can hold a token.
        let query = url.query().map(|_| ", with the query in place of the stars").unwrap_or("");
        url.set_query(self.url.query().map(|_| "***"));
        format!(
            "write `{}` in place of the download, put this runner before the script{query}, and \
             run `bootpack pin`:\n- {{type: data, source: {}, destination: {}}}",
            self.replacement(),
            Value::from(url.as_str()),
            Value::from(self.kept_at())
        )
    }

    fn name(&self) -> &str {
        let last = self.url.path_segments().and_then(|mut segments| segments.next_back());
        last.filter(|name| !name.is_empty()).unwrap_or("index.html")
    }

    /// Two URLs can end alike.
    fn kept_at(&self) -> String {
        let name = self.name().chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c));
        let name: String = name.take(100).collect();
        format!("{FOLDER}/{}-{name}", &Digest::of(self.url.as_str()).to_string()[..6])
    }

    /// The command that does with the kept file what the download did with the reply.
    fn replacement(&self) -> String {
        let kept = self.kept_at();
        match &self.file {
            Output::Stream => format!("cat {kept}"),
            Output::File(path) => format!("cp {kept} {}", path_word(path)),
            Output::Folder(folder) if folder == "." => {
                format!("cp {kept} {}", path_word(self.name()))
            }
            // wget makes the folder.
            Output::Folder(folder) => {
                let path = format!("{}/{}", folder.trim_end_matches('/'), self.name());
                format!("install -Dm644 {kept} {}", path_word(&path))
            }
        }
    }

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
    fn a_plain_download_becomes_a_runner_and_a_command_that_reads_its_file() {
        let cases = [
            ("curl -fsSL URL -o '/opt/a b'", "cp KEPT '/opt/a b'"),
            ("cd /tmp && sudo curl -sSLO URL; ls", "cp KEPT a.sh"),
            ("curl --retry 3 \\\n  'URL' > ~/a # why", "cp KEPT ~/a"),
            ("wget -q URL", "cp KEPT a.sh"),
            ("wget -nv -P /opt/ URL", "install -Dm644 KEPT /opt/a.sh"),
            ("wget -qO- URL | sudo -E bash -", "cat KEPT"),
            ("curl -L URL | tar xz -C $HOME", "cat KEPT"),
        ];
        for (command, expected) in cases {
            let script =
                format!("#!/bin/bash\n{}\n", command.replace("URL", "https://x.test/a.sh"));
            let [(2, download)] = &Vec::from_iter(downloads(&script))[..] else {
                panic!("{command} is not one download on line 2")
            };
            assert_eq!(download.replacement(), expected.replace("KEPT", &download.kept_at()));
        }
    }

    #[test]
    fn urls_that_end_alike_are_kept_apart_and_no_query_is_shown() {
        let script = "wget 'https://x.test/a?token=s3cret'; wget https://y.test/a";
        let found = Vec::from_iter(downloads(script).map(|(_, download)| download));
        assert_ne!(found[0].kept_at(), found[1].kept_at());
        assert!(found[0].hint().contains("https://x.test/a?***"), "{}", found[0].hint());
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
            assert!(downloads(script).next().is_none(), "{script}");
        }
    }
}
