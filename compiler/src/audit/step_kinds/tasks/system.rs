//! How `plan` and `inspect` show the modules for packages, services and accounts.

use bootpack_bundle::task::system::{
    Apt, AptKey, AptRepository, Dnf, Group, InputFile, PackageState, SystemOperation, Unit,
    UnitState, User, YumRepository,
};

use crate::audit::step_kinds::{GivenMode, StepFacts, content};

pub fn facts(operation: &SystemOperation) -> StepFacts {
    match operation {
        SystemOperation::Apt(it) => apt(it, "apt"),
        SystemOperation::AptOrDnf(it, _) => apt(it, "apt or dnf"),
        SystemOperation::Dnf(it) => dnf(it),
        SystemOperation::AptRepository(it) => apt_repository(it),
        SystemOperation::AptKey(it) => apt_key(it),
        SystemOperation::DpkgSelection(it) => {
            shown(format!("set dpkg's selection of {} to {}", it.name, it.selection), [])
        }
        SystemOperation::YumRepository(it) => yum_repository(it),
        SystemOperation::Unit(it) => unit(it),
        SystemOperation::User(it) => user(it),
        SystemOperation::Group(it) => group(it),
    }
}

fn shown(summary: String, details: impl IntoIterator<Item = Option<String>>) -> StepFacts {
    StepFacts { summary, details: details.into_iter().flatten().collect(), ..StepFacts::default() }
}

fn note(holds: bool, text: &str) -> Option<String> {
    holds.then(|| text.to_owned())
}

fn labelled(label: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("{label}: {value}"))
}

fn input(file: &InputFile) -> String {
    match &file.content {
        Some(carried) => format!("{} ({})", file.name, content(carried)),
        None => file.name.clone(),
    }
}

fn packages(state: PackageState, names: &[String], files: &[InputFile], with: &str) -> String {
    let verb = match state {
        PackageState::Present => "install",
        PackageState::Latest => "install the newest",
        PackageState::Absent => "remove",
    };
    let all: Vec<_> = names.iter().cloned().chain(files.iter().map(input)).collect();
    match all.is_empty() {
        true => format!("have {with} refresh its package lists when they are next needed"),
        false => format!("{verb} {} with {with}", all.join(", ")),
    }
}

fn options(options: &[String]) -> Option<String> {
    labelled("options", (!options.is_empty()).then(|| options.join(" ")))
}

fn apt(apt: &Apt, with: &str) -> StepFacts {
    let summary = match &apt.command {
        Some(command) => format!("run apt-get {command}"),
        None => packages(apt.state, &apt.names, apt.deb.as_slice(), with),
    };
    let refresh = apt.refresh_after.map(|seconds| match seconds {
        0 => "asks for fresh package lists".to_owned(),
        _ => format!("asks for package lists that are at most {seconds} s old"),
    });
    shown(summary, [options(&apt.options), refresh])
}

fn dnf(dnf: &Dnf) -> StepFacts {
    let details = [options(&dnf.options), note(dnf.allow_downgrade, "may downgrade")];
    shown(packages(dnf.state, &dnf.names, &dnf.files, "dnf"), details)
}

fn apt_repository(it: &AptRepository) -> StepFacts {
    if it.absent {
        return shown(format!("remove the apt source {}", it.line), []);
    }
    let path = it.path.clone();
    let details = [labelled("file", Some(&path)), labelled("mode", it.attributes.mode)];
    let mode = it.attributes.mode.map(|mode| GivenMode { path, mode, is_folder: false });
    let summary = format!("add the apt source {}", it.line);
    StepFacts { modes: Vec::from_iter(mode), ..shown(summary, details) }
}

fn apt_key(key: &AptKey) -> StepFacts {
    let name = key.file.as_ref().map(input).or(key.id.clone()).unwrap_or_default();
    let verb = if key.absent { "remove" } else { "trust" };
    let details = [labelled("id", key.id.as_ref()), labelled("keyring", key.keyring.as_ref())];
    shown(format!("{verb} the apt key {name}"), details)
}

fn yum_repository(it: &YumRepository) -> StepFacts {
    let summary = match it.settings.is_empty() {
        true => format!("remove the dnf repository {} from {}", it.id, it.path),
        false => format!("add the dnf repository {} to {}", it.id, it.path),
    };
    let settings =
        it.settings.iter().map(|(name, value)| labelled(name, Some(value.replace('\n', " "))));
    let attributes = [
        labelled("mode", it.attributes.mode),
        labelled("owner", it.attributes.owner.as_ref()),
        labelled("group", it.attributes.group.as_ref()),
    ];
    let mode =
        it.attributes.mode.map(|mode| GivenMode { path: it.path.clone(), mode, is_folder: false });
    StepFacts { modes: Vec::from_iter(mode), ..shown(summary, settings.chain(attributes)) }
}

fn unit(unit: &Unit) -> StepFacts {
    let verbs = [
        unit.masked.map(|masked| if masked { "mask" } else { "unmask" }),
        unit.enabled.map(|enabled| if enabled { "enable" } else { "disable" }),
        unit.state.map(|state| match state {
            UnitState::Started => "start",
            UnitState::Stopped => "stop",
            UnitState::Restarted => "restart",
            UnitState::Reloaded => "reload",
        }),
    ];
    let verbs = Vec::from_iter(verbs.into_iter().flatten()).join(" and ");
    let parts = [
        note(unit.daemon_reload, "reload systemd"),
        note(unit.daemon_reexec, "execute systemd again"),
        unit.name.as_ref().map(|name| format!("{verbs} {name}")),
    ];
    let summary = Vec::from_iter(parts.into_iter().flatten()).join(", then ");
    shown(summary, [note(unit.no_block, "does not wait for the unit")])
}

fn user(user: &User) -> StepFacts {
    if user.absent {
        let details =
            [note(user.remove_home, "removes the home folder"), note(user.force, "even if in use")];
        return shown(format!("remove the user {}", user.name), details);
    }
    let groups = user.groups.as_ref().map(|groups| groups.join(", "));
    let details = [
        note(user.system, "a system account"),
        labelled("uid", user.uid),
        note(user.non_unique, "may share its uid"),
        labelled("group", user.group.as_ref()),
        labelled(if user.append { "also in" } else { "other groups" }, groups),
        labelled("comment", user.comment.as_ref()),
        labelled("home", user.home.as_ref()),
        note(!user.create_home, "does not create the home folder"),
        note(user.move_home, "moves the home folder"),
        labelled("shell", user.shell.as_ref()),
        note(user.password.is_some(), "sets a password"),
        labelled("password locked", user.password_lock),
    ];
    shown(format!("create or update the user {}", user.name), details)
}

fn group(group: &Group) -> StepFacts {
    let verb = if group.absent { "remove" } else { "create or update" };
    let details = [
        note(group.system, "a system group"),
        labelled("gid", group.gid),
        note(group.non_unique, "may share its gid"),
    ];
    shown(format!("{verb} the group {}", group.name), details)
}
