//! Asks this machine's bash to parse a script. Nothing in the script is run.

use std::collections::BTreeSet;
use std::io::{self, Seek, Write};
use std::process::Command;
use std::sync::Mutex;

use bootpack_bundle::{Digest, locked};

/// The oldest bash of a supported system. One before it, such as macOS's, refuses valid syntax.
const OLDEST_ON_VMS: (u32, u32) = (4, 4);

pub struct SyntaxProblem {
    pub line: usize,
    pub reason: String,
    /// False if the script may work on a VM all the same.
    pub is_certain: bool,
}

/// Nothing if the script is valid, or there is no bash to ask.
pub fn check(script: &str) -> Option<SyntaxProblem> {
    // `migrate` checks a blueprint twice, and starting bash is most of the cost.
    static VALID: Mutex<BTreeSet<Digest>> = Mutex::new(BTreeSet::new());
    let digest = Digest::of(script);
    if locked(&VALID).contains(&digest) {
        return None;
    }
    let complaints = complaints(script).ok()?;
    locked(&VALID).extend(complaints.is_empty().then_some(digest));
    // Only the first line is used: later ones quote the script, which may hold a secret.
    let (line, reason) = complaints.lines().next()?.split_once(": line ")?.1.split_once(": ")?;
    let line: usize = line.parse().ok()?;
    let is_certain = !reason.starts_with("warning")
        && !script.lines().take(line.saturating_sub(1)).any(may_spare_later_lines)
        && version().is_some_and(|version| version >= OLDEST_ON_VMS);
    let reason = reason.trim_start_matches("warning: ").chars().take(200).collect();
    Some(SyntaxProblem { line, reason, is_certain })
}

fn complaints(script: &str) -> io::Result<String> {
    // bash would read a pipe one byte at a time.
    let mut input = tempfile::tempfile()?;
    input.write_all(script.as_bytes())?;
    input.rewind()?;
    // A script can turn extglob on for its own later lines, which `-n` would not notice.
    let output = bash().args(["-O", "extglob", "-n"]).stdin(input).output()?;
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}

fn version() -> Option<(u32, u32)> {
    let output = bash().args(["-c", "echo $BASH_VERSION"]).output().ok()?;
    let mut parts = str::from_utf8(&output.stdout).ok()?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

/// With no start-up file, and with messages in English.
fn bash() -> Command {
    let mut bash = Command::new("bash");
    bash.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    bash.args(["--noprofile", "--norc"]);
    bash
}

/// bash parses a script as it goes, so one that ends well before the faulty line works. That is how
/// self-extracting installers are made. An alias can change what later lines mean.
fn may_spare_later_lines(line: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || ";&|(){}\"'".contains(c);
    let words: Vec<_> = line.split(is_separator).filter(|word| !word.is_empty()).collect();
    let spares = |(at, word): (usize, &&str)| match (*word, words.get(at + 1)) {
        ("exit", status) => status.and_then(|it| it.parse::<u8>().ok()).unwrap_or(0) == 0,
        ("exec", program) => program.is_some_and(|it| !it.contains(['<', '>'])),
        (word, _) => word == "expand_aliases",
    };
    !line.trim_start().starts_with('#') && words.iter().enumerate().any(spares)
}
