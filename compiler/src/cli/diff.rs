//! `bootpack diff`

use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;

use super::SUBJECT_HELP;
use crate::audit::diff::{Diff, diff};
use crate::audit::subject::Subject;
use crate::codes;
use crate::console::{print, print_json_for_each_module};
use crate::spec::SpecChoices;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "OLD", help = SUBJECT_HELP)]
    from: String,
    /// The same, for the other side
    #[arg(value_name = "NEW")]
    to: String,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    /// Print the changes as Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Exit 1 if the two differ
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    choices: SpecChoices,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let sides = Subject::sides([&args.from, &args.to], &args.choices)?;
    let diffs = compare(&sides.from, &sides.to)?;
    if args.json {
        print_json_for_each_module(&diffs)
    } else if args.markdown {
        print(Diff::markdown(&diffs))
    } else {
        print(Vec::from_iter(diffs.iter().map(Diff::text)).join("\n"))
    }?;
    let differs = sides.may_differ_elsewhere || diffs.iter().any(|diff| !diff.identical);
    Ok(if args.exit_code && differs { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A blueprint's modules are paired by their bundles' names.
fn compare(from: &[Subject], to: &[Subject]) -> Result<Vec<Diff>> {
    if let ([from], [to]) = (from, to) {
        return Ok(vec![diff(from, to)?]);
    }
    let name = |it: &Subject| anyhow::Ok(it.open()?.manifest().bundle.name.clone());
    let [old_names, new_names] =
        [from, to].map(|side| side.iter().map(name).collect::<Result<Vec<_>>>());
    let (old, new): (Vec<_>, Vec<_>) =
        (old_names?.into_iter().zip(from).collect(), new_names?.into_iter().zip(to).collect());
    let find = |side: &[(String, &'_ Subject)], name: &str| side.iter().position(|it| it.0 == name);
    let published = old.iter().chain(&new).find(|(_, it)| !it.is_module());
    let mut names: Vec<_> =
        new.iter().chain(old.iter().filter(|it| find(&new, &it.0).is_none())).collect();
    if let Some(only) = published {
        let has_it = find(&old, &only.0).and(find(&new, &only.0));
        has_it.with_code(codes::WRONG_ARGUMENTS, || {
            format!(
                "no module of the blueprint has the bundle name {:?}: pick one with --module",
                only.0
            )
        })?;
        names = vec![only];
    }
    let pair = |(name, present): &(String, &Subject)| {
        let sides = [&old, &new].map(|side| find(side, name).map(|at| side[at].1));
        let empty =
            sides.iter().any(Option::is_none).then(|| present.without_steps()).transpose()?;
        let [from, to] = sides.map(|side| side.or(empty.as_ref()).expect("one stands in"));
        diff(from, to)
    };
    names.into_iter().map(pair).collect()
}
