//! Refuses `apt_key` on a system without `apt-key`, where it fails whether it is compiled or not.

use anyhow::{Context, Result};
use bootpack_bundle::{Base, bail_with};

use super::data_files::text_of;
use super::syntax;
use super::yaml::Document;
use crate::spec::Runner;
use crate::spec::codes::NO_APT_KEY;
use crate::spec::playbook_yaml::Node;

/// The first release of each distribution that has apt 3.
const FIRST_WITHOUT: [(&str, u32); 2] = [("debian", 13), ("ubuntu", 25)];
/// With one of these, a task may not run, or its failure may not count.
const WAYS_AROUND: [&str; 5] = ["when", "ignore_errors", "failed_when", "rescue", "tags"];

pub fn is_missing_from(base: &Base) -> bool {
    let major = base.version.as_deref().and_then(|version| version.split('.').next()?.parse().ok());
    FIRST_WITHOUT.iter().any(|&(id, first)| base.id == id && major >= Some(first))
}

/// For a task that runs on `base`, and whose failure counts.
pub fn check_task(base: &Base, line: u32) -> Result<()> {
    if is_missing_from(base) {
        bail_with!(
            NO_APT_KEY,
            "line {line}: `apt_key` needs the program apt-key, which {base} does not have"
        );
    }
    Ok(())
}

/// Looks at the tasks that always run, which it can tell without compiling the playbook.
pub fn check_playbook(playbook: &Runner, bases: &[Base]) -> Result<()> {
    let document = text_of(&playbook.body).and_then(|text| Document::parse(&text).ok());
    let Some(line) =
        document.and_then(|document| Some(document.line(first_use(&document.root)?.span)))
    else {
        return Ok(());
    };
    let checked = bases.iter().try_for_each(|base| check_task(base, line));
    checked.with_context(|| format!("runner {:?}", playbook.destination.as_str()))
}

/// `list` holds plays or tasks.
fn first_use(list: &Node) -> Option<&Node> {
    let may_end_play = |node: &Node| module(node) == Some("meta");
    let always_counts =
        |node: &&Node| WAYS_AROUND.iter().all(|keyword| node.get(keyword).is_none());
    let reached = list.items().iter().take_while(|node| !may_end_play(node));
    reached.filter(always_counts).find_map(|node| {
        let mut inner = ["pre_tasks", "tasks", "post_tasks", "block"]
            .into_iter()
            .filter_map(|key| node.get(key));
        if module(node) == Some("apt_key") { Some(node) } else { inner.find_map(first_use) }
    })
}

fn module(task: &Node) -> Option<&'static str> {
    task.entries().iter().find_map(|entry| syntax::module(&entry.key))
}
