//! `bootpack inspect`

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::REF_HELP;
use crate::audit::nested::WithNested;
use crate::audit::{Bundle, html, inspect};
use crate::console::{print, print_json};
use crate::store::Store;
use crate::store::target::Target;
use crate::text::printable_lines;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF", help = REF_HELP)]
    reference: String,
    /// Print the verified content of the file with this destination
    #[arg(long, value_name = "PATH", group = "form")]
    file: Option<String>,
    /// Print the report as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print the report as one self-contained page, with the text of every script and file
    #[arg(long, group = "form")]
    html: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let target = Target::from_ref(&args.reference)?;
    let store = Store::open(&target.folder)?;
    let bundle = Bundle::of(&target, &store)?;
    if let Some(path) = &args.file {
        let reader = bundle.reader(&inspect::file(&bundle, path)?);
        print_file(reader.with_context(|| format!("cannot show {path:?}"))?)?;
    } else {
        let inspection = WithNested::of(&bundle)?;
        match (args.json, args.html) {
            (true, _) => print_json(&inspection)?,
            (_, true) => print(html::page(&inspection)?)?,
            _ => print(inspection.text())?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The exact bytes, except that a terminal gets control characters spelled out.
fn print_file(mut reader: impl Read) -> Result<()> {
    let on_terminal = io::stdout().is_terminal();
    let mut piece = Vec::new();
    while reader.by_ref().take(1 << 20).read_to_end(&mut piece)? > 0 {
        match on_terminal {
            true => print(printable_lines(&String::from_utf8_lossy(&piece)).as_bytes())?,
            false => print(&piece)?,
        }
        piece.clear();
    }
    Ok(())
}
