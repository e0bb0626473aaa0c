//! `bootpack migrate`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use serde::Serialize;

use crate::codes;
use crate::console::{note, print, print_json};
use crate::migrate::{
    Destination, LOCAL_SOURCE, LocalModule, Migration, Offer, ToolkitCopy, left_to_do,
};
use crate::spec::{SpecArgs, SpecChoices};
use crate::text::{count, printable, printable_lines};

#[derive(clap::Args)]
pub struct Args {
    /// The blueprint to switch; its edits are printed as a diff
    #[arg(value_name = "BLUEPRINT", required_unless_present = "toolkit")]
    blueprint: Option<PathBuf>,
    /// Make the edits
    #[arg(long, requires = "blueprint")]
    write: bool,
    /// Also set `base` and `compile_playbooks` where the image is known
    #[arg(long, requires = "blueprint")]
    accept_offers: bool,
    /// Where bootpack's module is [default: ./bootpack, which --write puts beside the blueprint]
    #[arg(long, value_name = "SOURCE", requires = "blueprint", conflicts_with = "toolkit")]
    source: Option<String>,
    /// Your checkout of the Cluster Toolkit, which is only read
    #[arg(long, value_name = "DIR", requires = "into")]
    toolkit: Option<PathBuf>,
    /// Where to make the copy of its modules that calls bootpack, as a git repository
    #[arg(long, value_name = "DIR", requires = "toolkit")]
    into: Option<PathBuf>,
    /// Set a blueprint's variable while it is read; repeat it, or separate with commas
    #[arg(long, value_name = "NAME=VALUE", requires = "blueprint")]
    vars: Vec<String>,
    /// A file whose `vars` override the blueprint's
    #[arg(long, short = 'd', value_name = "FILE", requires = "blueprint")]
    deployment_file: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Outcome {
    toolkit: Option<ToolkitCopy>,
    /// Empty when the blueprint needs no edit.
    diff: String,
    written: Vec<PathBuf>,
    /// Those that are not accepted.
    offers: Vec<Offer>,
    left_to_do: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (vars, deployment_file) = (args.vars.clone(), args.deployment_file.clone());
    let choices = SpecChoices { vars, deployment_file, ..SpecChoices::default() };
    let spec = args.blueprint.clone().map(|spec| SpecArgs { spec, choices });
    ensure_with!(
        !args.write
            || args
                .blueprint
                .as_deref()
                .is_some_and(|it| it.is_file() || !it.exists() && it != Path::new("-")),
        codes::WRONG_ARGUMENTS,
        "--write needs a blueprint that is a file"
    );
    // First, so that a blueprint which cannot be read leaves no copy behind.
    let migration = spec.as_ref().map(Migration::read).transpose()?;
    let folders = args.toolkit.as_deref().zip(args.into.as_deref());
    let toolkit = folders.map(|(checkout, into)| ToolkitCopy::make(checkout, into)).transpose()?;
    let outcome = match migration {
        Some(migration) => migrate(migration, toolkit, &args)?,
        None => Outcome { toolkit, ..Outcome::default() },
    };
    if args.json { print_json(&outcome) } else { outcome.print(args.blueprint.as_deref()) }?;
    Ok(ExitCode::SUCCESS)
}

fn migrate(mut migration: Migration, toolkit: Option<ToolkitCopy>, args: &Args) -> Result<Outcome> {
    let source = Destination::Source(args.source.as_deref().unwrap_or(LOCAL_SOURCE));
    migration.switch(&toolkit.as_ref().map_or(source, Destination::Copy));
    let mut offers = Offer::all(&migration)?;
    if args.accept_offers {
        // An alias comes after its anchor, and must have its own value before the anchor gets one.
        offers.drain(..).rev().for_each(|offer| offer.accept(&mut migration));
    }
    let uses_local = args.source.is_none() && migration.has_source(LOCAL_SOURCE)?;
    let folder = migration.args.folder()?;
    let mut local = uses_local.then(|| LocalModule::beside(&folder)).transpose()?;
    let (diff, mut written) = (migration.diff(), Vec::new());
    if args.write {
        if let Some(made) = local.as_ref().map(LocalModule::create).transpose()?.flatten() {
            written.push(made.to_owned());
            local = Some(LocalModule::Current);
        }
        if !diff.is_empty() {
            migration.write()?;
            written.push(migration.args.spec.clone());
        }
    }
    let left_to_do = left_to_do(&migration, local.as_ref())?;
    Ok(Outcome { toolkit, diff, written, offers, left_to_do })
}

impl Outcome {
    fn print(&self, blueprint: Option<&Path>) -> Result<()> {
        if let Some(ToolkitCopy { folder, url, version, callers }) = &self.toolkit {
            let modules = count(callers.len(), "other module");
            note!(
                "In {}, the startup-script module is bootpack's, also for {modules}:",
                folder.display()
            );
            for caller in callers {
                let buckets = match caller.force_destroyed.is_empty() {
                    true => "",
                    false => "; `terraform destroy` removes its bucket with all that it holds",
                };
                note!("  {}{buckets}", printable(&caller.module.to_string_lossy()));
            }
            if blueprint.is_none() {
                note!(
                    "Add these lines at the top of a blueprint, or run this again with the blueprint:"
                );
                let url = serde_json::Value::from(url.as_str());
                print(format!("toolkit_modules_url: {url}\ntoolkit_modules_version: {version}\n"))?;
            }
        }
        let Some(blueprint) = blueprint else { return Ok(()) };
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
