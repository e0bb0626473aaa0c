//! `bootpack migrate`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use serde::Serialize;

use crate::codes;
use crate::console::{note, print, print_json};
use crate::executables::ExecutableArgs;
use crate::migrate::{Copies, Migration, Offer, Toolkit, left_to_do};
use crate::spec::{SpecArgs, SpecChoices};
use crate::text::printable_lines;

#[derive(clap::Args)]
pub struct Args {
    /// The blueprint to switch; its edits are printed as a diff
    #[arg(value_name = "BLUEPRINT")]
    blueprint: PathBuf,
    /// Make the edits, and write the modules that they name
    #[arg(long)]
    write: bool,
    /// Also set `base` and `compile_playbooks` where the image is known
    #[arg(long)]
    accept_offers: bool,
    /// Where bootpack's module is [default: ./bootpack, which --write puts beside the blueprint]
    #[arg(long, value_name = "SOURCE")]
    source: Option<String>,
    /// Also switch the Toolkit's modules that make a script, from this checkout, which is only read
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Where the copies of those modules go [default: bootpack-modules, beside the blueprint]
    #[arg(long, value_name = "DIR", requires = "toolkit")]
    into: Option<PathBuf>,
    /// Set a blueprint's variable while it is read; repeat it, or separate with commas
    #[arg(long, value_name = "NAME=VALUE")]
    vars: Vec<String>,
    /// A file whose `vars` override the blueprint's
    #[arg(long, short = 'd', value_name = "FILE")]
    deployment_file: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    executables: ExecutableArgs,
}

#[derive(Serialize)]
struct Outcome {
    toolkit: Option<Copies>,
    /// Empty when the blueprint needs no edit.
    diff: String,
    written: Vec<PathBuf>,
    /// What --write would write beside the blueprint.
    unwritten: Vec<PathBuf>,
    /// Those that are not accepted.
    offers: Vec<Offer>,
    left_to_do: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = &args.blueprint;
    ensure_with!(
        !args.write || path.is_file() || !path.exists() && path != Path::new("-"),
        codes::WRONG_ARGUMENTS,
        "--write needs a blueprint that is a file"
    );
    let choices = SpecChoices {
        vars: args.vars.clone(),
        deployment_file: args.deployment_file.clone(),
        ..SpecChoices::default()
    };
    let blueprint = SpecArgs { spec: path.clone(), choices };
    let outcome = migrate(Migration::read(&blueprint)?, &args)?;
    if args.json { print_json(&outcome) } else { outcome.print(path) }?;
    Ok(ExitCode::SUCCESS)
}

fn migrate(mut migration: Migration, args: &Args) -> Result<Outcome> {
    let toolkit = args.toolkit.as_deref().map(Toolkit::open).transpose()?;
    migration.switch_own_modules(args.source.as_deref(), toolkit.is_some())?;
    let copies = toolkit.map(|toolkit| migration.switch_callers(&toolkit, args.into.as_deref()));
    let copies = copies.transpose()?;
    migration.add_settings();
    let mut offers = Offer::all(&migration)?;
    if args.accept_offers {
        Offer::accept_all(&std::mem::take(&mut offers), &mut migration);
    }
    migration.stage_pins_file()?;
    let report =
        migration.args.check_as(&migration.file.bytes(), crate::lower::remotes_of_tasks)?.report;
    let left_to_do = left_to_do(&migration, &report, copies.is_some(), &args.executables)?;
    let written = if args.write { migration.write()? } else { Vec::new() };
    let unwritten = if args.write { Vec::new() } else { migration.due_paths() };
    Ok(Outcome { toolkit: copies, diff: migration.diff(), written, unwritten, offers, left_to_do })
}

impl Outcome {
    fn print(&self, blueprint: &Path) -> Result<()> {
        match io::stdout().is_terminal() {
            true => print(printable_lines(&self.diff.replace("\r\n", "\n")).as_bytes()),
            false => print(&self.diff),
        }?;
        match (self.diff.is_empty(), self.written.is_empty()) {
            (true, _) => note!("{} needs no edit.", blueprint.display()),
            (false, true) => note!("Nothing was written: --write makes these edits."),
            (false, false) => {}
        }
        self.written.iter().for_each(|path| note!("Wrote {}", path.display()));
        self.unwritten.iter().for_each(|path| note!("--write also writes {}", path.display()));
        let offers: Vec<_> = self.offers.iter().map(Offer::sentence).collect();
        for (title, lines) in
            [("--accept-offers would add", &offers), ("Left to do", &self.left_to_do)]
        {
            if !lines.is_empty() {
                note!("\n{title}:\n- {}", lines.join("\n- "));
            }
        }
        Ok(())
    }
}
