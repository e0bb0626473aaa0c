//! Who a program runs as, and where it starts.

use anyhow::Result;

use crate::Program;
use crate::disk::accounts::{self, Account};

/// The default is root, in the program's own folder.
#[derive(Debug, Default)]
pub struct RunAs<'a> {
    account: Option<Account>,
    folder: Option<&'a str>,
}

impl<'a> RunAs<'a> {
    pub fn find(user: Option<&str>, folder: Option<&'a str>) -> Result<Self> {
        Ok(Self { account: user.map(accounts::account).transpose()?, folder })
    }

    pub fn changes_user(&self) -> bool {
        self.account.is_some()
    }

    pub fn wrap(&self, program: Program) -> Program {
        let program = self.as_user_would_start(program);
        let Some(Account { uid, gid, .. }) = &self.account else { return program };
        // Unlike this static program, setpriv also finds the groups of OS Login, LDAP and sssd.
        let uid = format!("--reuid={uid}");
        let gid = format!("--regid={gid}");
        program.through("/usr/bin/setpriv", [&uid, &gid, "--init-groups", "--"])
    }

    /// [`Self::wrap`] inside a PAM session, which gives the user's own limits as sudo's does.
    pub fn wrap_in_session(&self, program: Program) -> Program {
        let program = self.as_user_would_start(program);
        let Some(Account { name, .. }) = &self.account else { return program };
        program.through("/sbin/runuser", ["--preserve-environment", "--user", name, "--"])
    }

    /// The folder is entered after the user has changed, since root cannot enter a home on NFS.
    fn as_user_would_start(&self, mut program: Program) -> Program {
        if let Some(folder) = self.folder {
            let enter = r#"cd -- "$1" && shift && exec "$@""#;
            program = program.through("/bin/bash", ["-c", enter, "cwd", folder]);
        }
        let Some(Account { name, home, shell, .. }) = &self.account else { return program };
        for (variable, value) in
            [("HOME", home), ("USER", name), ("LOGNAME", name), ("SHELL", shell)]
        {
            program.env.entry(variable.into()).or_insert(value.into());
        }
        program
    }
}
