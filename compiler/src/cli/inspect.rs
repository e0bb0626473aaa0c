//! `bootpack inspect`

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bootpack_bundle::bail_with;

use super::SUBJECT_HELP;
use crate::audit::gate::Level;
use crate::audit::nested::WithNested;
use crate::audit::subject::Subject;
use crate::audit::{html, inspect, sbom};
use crate::console::{note, print, print_json, print_json_for_each_module};
use crate::spec::SpecChoices;
use crate::text::{count, printable_lines};
use crate::{codes, sarif};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "REF|SPEC", help = SUBJECT_HELP)]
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
    /// Print the findings as SARIF
    #[arg(long, group = "form")]
    sarif: bool,
    /// List every file and finding of large trees, as JSON and SARIF always do
    #[arg(long, conflicts_with = "file")]
    all: bool,
    /// Print a bill of materials as CycloneDX JSON
    #[arg(long, group = "form")]
    sbom: bool,
    /// Exit 1 if a finding of this level or a higher one is not accepted
    #[arg(long, value_name = "LEVEL", conflicts_with = "file")]
    fail_on: Option<Level>,
    #[command(flatten)]
    choices: SpecChoices,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let subjects = Subject::all(&args.reference, &args.choices)?;
    if let Some(path) = &args.file {
        let [subject] = &subjects[..] else {
            bail_with!(
                codes::WRONG_ARGUMENTS,
                "--file needs --module, since the blueprint has several"
            )
        };
        let bundle = subject.open()?;
        let reader = bundle.reader(&inspect::file(&bundle, path)?);
        print_file(reader.with_context(|| format!("cannot show {path:?}"))?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut reports = subjects.iter().map(WithNested::of).collect::<Result<Vec<_>>>()?;
    let failing =
        args.fail_on.map_or(0, |level| reports.iter().map(|it| it.count_from(level)).sum());
    if !(args.all || args.json || args.sarif || args.sbom) {
        reports.iter_mut().for_each(WithNested::abridge);
    }
    if args.json {
        print_json_for_each_module(&reports)
    } else if args.html {
        print(html::page(&reports)?)
    } else if args.sbom {
        print_json(&sbom::document(&reports)?)
    } else if args.sarif {
        let results = reports.iter().zip(&subjects);
        let results =
            results.flat_map(|(report, it)| report.sarif_results(&args.reference, it.spec()));
        print_json(&sarif::log(&Vec::from_iter(results)))
    } else {
        print(Vec::from_iter(reports.iter().map(WithNested::text)).join("\n"))
    }?;
    if failing > 0 {
        note!(
            "--fail-on is met by {}: change the spec, or add to its `accepted_findings`",
            count(failing, "finding")
        );
    }
    Ok(if failing == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
