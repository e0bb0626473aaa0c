//! The reason to leave a playbook to Ansible. Any other error fails the whole command.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct NeedsAnsible {
    /// A clause in lower case, such as "`copy` has the argument `backup`, which is not compiled".
    pub reason: String,
    /// The innermost part of the playbook that knows its line sets this.
    pub line: Option<u32>,
}

pub fn needs_ansible(reason: impl Into<String>) -> anyhow::Error {
    NeedsAnsible { reason: reason.into(), line: None }.into()
}

/// Like [`anyhow::bail!`], with a reason to leave the playbook to Ansible.
macro_rules! leave {
    ($($reason:tt)+) => {
        return Err($crate::lower::playbooks::needs_ansible::needs_ansible(format!($($reason)+)))
    };
}
pub(crate) use leave;

/// Gives a reason that has no line yet this one.
pub fn at_line<T>(line: u32, result: anyhow::Result<T>) -> anyhow::Result<T> {
    result.map_err(|mut error| {
        if let Some(needs) = error.downcast_mut::<NeedsAnsible>() {
            needs.line.get_or_insert(line);
        }
        error
    })
}

pub fn reworded<T>(
    result: anyhow::Result<T>,
    reword: impl Fn(&str) -> String,
) -> anyhow::Result<T> {
    result.map_err(|mut error| {
        if let Some(needs) = error.downcast_mut::<NeedsAnsible>() {
            needs.reason = reword(&needs.reason);
        }
        error
    })
}
