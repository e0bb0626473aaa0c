//! Standard output and standard error. Nothing here panics when one is closed or full.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use serde::Serialize;

use crate::{codes, text};

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Writes a result to standard output. A reader that has had enough, like `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    HAS_PRINTED.store(true, Relaxed);
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(codes::CANNOT_PRINT.wrap(error.into(), "cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(text::printable_json(&serde_json::to_string_pretty(value)?).into_owned() + "\n")
}

/// One result stands alone. Those of a blueprint's several modules go under `modules`.
pub fn print_json_for_each_module(results: &[impl Serialize]) -> Result<()> {
    match results {
        [only] => print_json(only),
        several => print_json(&std::collections::BTreeMap::from([("modules", several)])),
    }
}

/// Prints the results of one or several modules, as JSON or with `text`.
pub fn print_each<T: Serialize>(results: &[T], json: bool, text: fn(&T) -> String) -> Result<()> {
    match json {
        true => print_json_for_each_module(results),
        false => print(Vec::from_iter(results.iter().map(text)).join("\n")),
    }
}

/// Whether anything has gone to standard output yet.
pub fn has_printed() -> bool {
    HAS_PRINTED.load(Relaxed)
}

/// Writes to standard error. A failure is ignored, because there is nowhere left to report it.
pub fn print_to_stderr(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Writes one line to standard error.
macro_rules! note {
    ($($message:tt)+) => {
        $crate::console::print_to_stderr(format_args!("{}\n", format_args!($($message)+)))
    };
}
pub(crate) use note;

/// Writes one line to standard error, after `warning: `.
macro_rules! warning {
    ($($message:tt)+) => {
        $crate::console::note!("warning: {}", format_args!($($message)+))
    };
}
pub(crate) use warning;
