//! Git's smart HTTP protocol.
//!
//! Its requests differ between versions of git, and between a clone and a pull. So a recording has
//! the whole repository as a git bundle, and the machine's own git answers from that.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::Digest;
use bootpack_bundle::recording::{GitRepository, Reply};
use flate2::read::GzDecoder;
use tempfile::NamedTempFile;

use crate::exchange::Exchange;
use crate::fetch;
use crate::library::{Problem, Recorder};
use crate::message::{Body, Headers, write_head};
use crate::upstream::Duplex;
use crate::url::{self, Url};

const SERVICE: &str = "git-upload-pack";
const MOST_REQUEST_BYTES: u64 = 16 << 20;
/// A client that asks for more commits than this is fetching every branch.
const MOST_CHOSEN_COMMITS: usize = 2;
const NOBODY: u32 = 65534;
/// A script of this file prints it last. Its exit status may be collected by the step's supervisor.
const DONE: &str = "done";

const CLONE: &str = r#"umask 077
git clone --quiet --bare -- "$URL" "$1/clone"
cd "$1/clone"
git bundle create "$1/bundle" --branches --tags 2>/dev/null
cat "$1/bundle" >"$2"
git symbolic-ref HEAD
git rev-parse --quiet --verify HEAD || echo"#;

const UNPACK: &str = r#"umask 022
git clone --quiet --bare -- "$1" "$2.part"
git -C "$2.part" symbolic-ref HEAD "$3"
git -C "$2.part" config uploadpack.allowFilter true
git -C "$2.part" config uploadpack.allowAnySHA1InWant true
# The repository stays root's, so that the user who serves it cannot change it.
git config --file "$2.part/.gitconfig" safe.directory "$2"
mv "$2.part" "$2""#;

/// The repository's URL, if the request is one of a fetch.
pub fn repository(exchange: &Exchange) -> Option<Url> {
    let Url { origin, path, query } = &exchange.url;
    let path = match (exchange.request.method.as_str(), query.as_deref()) {
        ("GET", Some(query)) if query.strip_prefix("service=") == Some(SERVICE) => {
            path.strip_suffix("/info/refs")?
        }
        ("POST", None) => path.strip_suffix(SERVICE)?.strip_suffix('/')?,
        _ => return None,
    };
    Some(Url { origin: origin.clone(), path: path.to_owned(), query: None })
}

/// Returns false if there is no such repository, and the server's refusal is the reply.
pub fn answer(
    exchange: &Exchange,
    repository: &Url,
    client: &mut BufReader<impl Duplex>,
) -> Result<bool> {
    let library = exchange.library;
    // The ending keeps the repository apart from its web page.
    let path = format!("{}.git", repository.path.trim_end_matches('/').trim_end_matches(".git"));
    let key = Url { path, ..repository.clone() }.key("", &|text| library.store.mask(text)).text;
    let prepared = library.in_turn(&key, || prepare(exchange, repository, &key));
    let served = prepared.and_then(|folder| {
        let Some(folder) = folder else { return Ok(false) };
        serve(exchange, &key, &folder, client).map(|()| true)
    });
    served.or_else(|error| {
        let error = error.context(format!("cannot answer git for {}", url::shown(&key)));
        exchange.fail(Problem::Failed(error), client.get_mut()).map(|_| true)
    })
}

/// Returns the folder of the unpacked repository.
fn prepare(exchange: &Exchange, repository: &Url, key: &str) -> Result<Option<PathBuf>> {
    let library = exchange.library;
    let reply = match (library.find(key), &library.recorder) {
        (None, Some(recorder)) => record(exchange, recorder, repository, key)?,
        (found, _) => found,
    };
    let Some(Reply { body: Some(blob), git: Some(git), .. }) = reply else { return Ok(None) };
    let folder = library.work_folder.join(format!("{}.git", Digest::of(key)));
    if !folder.exists() {
        let mut unpack = script(UNPACK);
        run(unpack.arg(library.store.body(&blob)?).arg(&folder).arg(&git.head))?;
    }
    Ok(Some(folder))
}

fn record(
    exchange: &Exchange,
    recorder: &Recorder,
    repository: &Url,
    key: &str,
) -> Result<Option<Reply>> {
    let probe = fetch::ask(exchange, recorder, exchange.url.clone());
    if exchange.request.method != "GET" || !probe.is_ok_and(|(response, _)| response.status < 400) {
        return Ok(None);
    }
    let folder = tempfile::tempdir_in(&recorder.folder)?;
    let bundle = NamedTempFile::new_in(&recorder.folder)?;
    let mut clone = script(CLONE);
    // Other users can read a program's arguments, and not its variables.
    clone.arg(folder.path()).arg(bundle.path()).env("URL", repository.to_string());
    let settings = exchange.credentials().into_iter().map(|(name, value)| {
        let header = format!("{name}: {value}");
        format!("'http.extraheader={}'", header.replace('\'', r"'\''"))
    });
    clone.env("GIT_CONFIG_PARAMETERS", Vec::from_iter(settings).join(" "));
    clone.envs(env::var_os("SSL_CERT_FILE").map(|file| ("GIT_SSL_CAINFO", file)));
    if let Some(proxy) = &recorder.upstream.site_proxy {
        clone.env("http_proxy", &proxy.url).env("https_proxy", &proxy.url);
        clone.env("no_proxy", proxy.portable_no_proxy());
    }
    let lines = run(&mut clone)?;
    let [.., head, commit] = &lines[..] else { anyhow::bail!("git names no default branch") };
    let commits = BTreeSet::from_iter(Some(commit.clone()).filter(|commit| !commit.is_empty()));
    let reply = Reply {
        body: Some(fetch::keep_file(recorder, bundle)?),
        git: Some(GitRepository { head: head.clone(), commits }),
        is_private: exchange.has_credentials(),
        ..fetch::blank(200)
    };
    exchange.library.keep(key, &reply);
    Ok(Some(reply))
}

fn serve(
    exchange: &Exchange,
    key: &str,
    folder: &Path,
    client: &mut BufReader<impl Duplex>,
) -> Result<()> {
    let headers = &exchange.request.headers;
    let is_greeting = exchange.request.method == "GET";
    let input = if is_greeting { Vec::new() } else { read_input(headers, client)? };
    note_commits(exchange, key, wants(&input));

    let mut upload = bare_command("git");
    upload.args(["upload-pack", "--stateless-rpc"]).args(is_greeting.then_some("--advertise-refs"));
    upload.arg(folder).env("HOME", folder).uid(NOBODY).gid(NOBODY);
    upload.envs(headers.get("git-protocol").map(|version| ("GIT_PROTOCOL", version)));
    let mut child =
        (upload.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn())
            .context("cannot start git")?;
    let (mut to_git, mut from_git) =
        child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;

    let kind = if is_greeting { "advertisement" } else { "result" };
    let headers =
        Headers::default().with("content-type", format!("application/x-{SERVICE}-{kind}"));
    let client = client.get_mut();
    // git notices for itself when a reply is cut short, so a failure here needs no note.
    let _ = thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || to_git.write_all(&input))?;
        write_head(client, "HTTP/1.1 200 OK", &headers.with("connection", "close"))?;
        if is_greeting {
            write!(client, "001e# service={SERVICE}\n0000")?;
        }
        let copied = io::copy(&mut from_git, client);
        drop(from_git);
        copied.and_then(|_| client.flush())
    });
    let _ = child.wait();
    Ok(())
}

fn read_input(headers: &Headers, client: &mut BufReader<impl Duplex>) -> Result<Vec<u8>> {
    ensure!(headers.is_chunked() || headers.length()?.is_some(), "its request has no length");
    let read_all = |input: &mut dyn Read| {
        let mut bytes = Vec::new();
        input.take(MOST_REQUEST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MOST_REQUEST_BYTES,
            "its request is over {} MiB",
            MOST_REQUEST_BYTES >> 20
        );
        Ok(bytes)
    };
    let sent = read_all(&mut Body::new(client, headers)?)?;
    match headers.get("content-encoding") {
        Some("gzip" | "x-gzip") => read_all(&mut GzDecoder::new(&sent[..])),
        _ => Ok(sent),
    }
}

/// The objects that a request asks for.
pub fn wants(input: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(input);
    let names = text.split("want ").skip(1).filter_map(|rest| rest.get(..40));
    names
        .filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .map(str::to_owned)
        .collect()
}

fn note_commits(exchange: &Exchange, key: &str, wanted: BTreeSet<String>) {
    let library = exchange.library;
    if library.recorder.is_some() && wanted.len() <= MOST_CHOSEN_COMMITS {
        library.in_turn(key, || {
            let Some(mut reply) = library.find(key) else { return };
            reply.git.iter_mut().for_each(|git| git.commits.extend(wanted.clone()));
            library.keep(key, &reply);
        });
    }
}

/// Neither the machine's settings for git nor our own variables may change what it does.
fn bare_command(program: &str) -> Command {
    let mut command = Command::new(program);
    let path =
        format!("{}:/usr/local/bin:/usr/bin:/bin", env::var("PATH").unwrap_or("/bin".to_owned()));
    command.env_clear().env("PATH", path).current_dir("/").stdin(Stdio::null());
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
    command
}

fn script(text: &str) -> Command {
    let mut command = bare_command("/bin/sh");
    command.args(["-ec", &format!("exec 2>&1\n{text}\necho {DONE}"), "sh"]);
    command
}

/// Returns the lines that a [`script`] printed.
fn run(script: &mut Command) -> Result<Vec<String>> {
    let mut child = script.stdout(Stdio::piped()).spawn()?;
    let mut output = Vec::new();
    child.stdout.take().context("it has no pipe")?.take(1 << 20).read_to_end(&mut output)?;
    let _ = child.wait();
    let text = String::from_utf8_lossy(&output);
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    ensure!(lines.pop().is_some_and(|last| last == DONE), "git failed: {}", text.trim());
    Ok(lines)
}
