//! `bootpack-vm rollback`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::Machine;
use bootpack_runners::codes::NO_EARLIER_BUNDLE;

use super::installed::Installed;
use super::startup_script::NextBoot;
use super::transition::{self, Options};
use super::{WhichBundle, hand_over, require_root};
use crate::engine::{self, Session};
use crate::purpose::Purpose;
use crate::{console, paths};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    which: WhichBundle,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    require_root("rollback")?;
    console::reserve_stdout();
    let mut session = Session::start(None)?;
    let installed = Installed::find(&args.which)?;
    // So `update || rollback` ends on the last bundle that succeeded.
    let was_refused = Path::new(paths::REFUSED_UPDATE).exists() && installed.current.has_succeeded;
    if was_refused {
        console::say(
            "the last update failed before its first change, so this goes back to the bundle that it found",
        );
    }
    let target = was_refused.then_some(&installed.current).or(installed.history.rollback_target());
    let target = target.with_code(NO_EARLIER_BUNDLE, || {
        let only = installed.current.manifest.short();
        format!("this machine has run no other bundle than {only}; use `update --stub` with an older stub")
    })?;
    let fetched = installed.fetch(target)?;

    // An executable that is gone is not fetched, so that a rollback needs no network for it.
    let pinned = fetched.bundle.manifest().executables.get(&Machine::detect().arch);
    let other = pinned.filter(|pinned| !engine::is_running(pinned));
    if let Some(program) = other.and_then(hand_over::on_disk) {
        let mut words = args.options.command_line("rollback");
        words.extend(args.which.bundle.iter().flat_map(|name| ["--bundle", name]));
        session = hand_over::exec(session, &program, &words, b"")?;
    }

    let live = args.options.open(&fetched, Purpose::Rollback)?;
    installed.require_unchanged(&live)?;
    if !target.has_succeeded {
        console::warn(format!(
            "bundle {} never succeeded on this machine",
            target.manifest.short()
        ));
    }
    let next_boot = NextBoot::find(fetched.connections.platform.clone(), target.manifest);
    let exit = transition::carry_out(live, Purpose::Rollback, next_boot, &args.options)?;
    Ok(session.end(exit))
}
