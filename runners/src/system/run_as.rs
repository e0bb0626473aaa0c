//! Who a program runs as, and where it starts.

use anyhow::Result;

use crate::disk::accounts::{Entry, GID, HOME, SHELL};
use crate::{Program, StepContext};

/// The default is root, in the program's own folder.
#[derive(Debug, Default)]
pub struct RunAs<'a> {
    account: Option<Entry>,
    folder: Option<&'a str>,
}

impl<'a> RunAs<'a> {
    pub fn find(user: Option<&str>, folder: Option<&'a str>) -> Result<Self> {
        Ok(Self { account: user.map(Entry::user).transpose()?, folder })
    }

    pub fn changes_user(&self) -> bool {
        self.account.is_some()
    }

    /// A script that cannot ask for a reboot still runs, since most never ask.
    pub fn may_ask_for_reboot(&self, step: &StepContext) {
        let user = self.account.as_ref().and_then(|account| account.number().parse().ok());
        if let Err(error) = step.workspace.take_requests_of(user) {
            step.supervisor.warn(&format!("the script cannot ask for a reboot: {error}"));
        }
    }

    pub fn wrap(&self, program: Program) -> Program {
        let program = self.as_user_would_start(program);
        let Some(account) = &self.account else { return program };
        // Unlike this static program, setpriv also finds the groups of OS Login, LDAP and sssd.
        let uid = format!("--reuid={}", account.number());
        let gid = format!("--regid={}", account.get(GID));
        program.through("/usr/bin/setpriv", [&uid, &gid, "--init-groups", "--"])
    }

    /// [`Self::wrap`] inside a PAM session, which gives the user's own limits as sudo's does.
    pub fn wrap_in_session(&self, program: Program) -> Program {
        let program = self.as_user_would_start(program);
        let Some(account) = &self.account else { return program };
        program.through("/sbin/runuser", ["--preserve-environment", "--user", account.name(), "--"])
    }

    /// The folder is entered after the user has changed, since root cannot enter a home on NFS.
    fn as_user_would_start(&self, mut program: Program) -> Program {
        if let Some(folder) = self.folder {
            let enter = r#"cd -- "$1" && shift && exec "$@""#;
            program = program.through("/bin/bash", ["-c", enter, "cwd", folder]);
        }
        let Some(account) = &self.account else { return program };
        for (variable, value) in [
            ("HOME", account.get(HOME)),
            ("USER", account.name()),
            ("LOGNAME", account.name()),
            ("SHELL", account.get(SHELL)),
        ] {
            program.env.entry(variable.into()).or_insert(value.into());
        }
        program
    }
}
