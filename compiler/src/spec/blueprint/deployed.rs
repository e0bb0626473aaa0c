//! Works out the outputs of a deployment's modules, for a later version of its blueprint.
//!
//! Terraform's state keeps only the outputs of root modules, but it has the evaluated settings of
//! ours. So the deployed blueprint is evaluated with a mark for each output, and the result is laid
//! over those settings to see what each mark stood for.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value as Json;

use super::module::{Module, modules};
use super::outputs::{KnownOutputs, MARK_END, MARK_START, Outputs};
use super::scope::Blueprint;
use crate::spec::model::DeployedValues;
use crate::spec::value::{Entry, Node, Value};

/// Settings that `gcluster` adds to a module, or adds to.
const ADDED_BY_GCLUSTER: [&str; 2] = ["labels", "machine_configs"];

impl Blueprint<'_> {
    /// The ids of those of `current` that are as they were deployed, and their outputs.
    /// `earlier` is the deployed blueprint.
    pub(super) fn as_deployed(
        &self,
        current: &[Module],
        earlier: &Node,
        deployed: &DeployedValues,
    ) -> (Vec<String>, KnownOutputs) {
        let earlier_modules = modules(earlier, &mut self.report.with_sources_only());
        let variables = earlier.get("vars").map(Node::entries).unwrap_or_default();
        let variables = variables.iter().map(|entry| (&*entry.key, entry)).collect();
        let before = self.marked_settings(&earlier_modules, variables, |_| Vec::new());
        let filled = |id: &str| before.get(id).map(|then| then.keys().cloned().collect());
        let now = self
            .marked_settings(current, self.variables.clone(), |id| filled(id).unwrap_or_default());

        let mut known = KnownOutputs::new();
        for (id, settings) in &deployed.settings {
            for (name, marked) in before.get(id).into_iter().flatten() {
                learn(marked, &settings[name], &mut known);
            }
        }
        for module in current {
            for (name, value) in &deployed.outputs {
                let output = name.strip_suffix(module.id).and_then(|rest| rest.strip_suffix('_'));
                known.extend(
                    output.map(|output| (format!("{}.{output}", module.id), value.clone())),
                );
            }
        }
        let is_as_deployed = |module: &&Module| {
            let then = earlier_modules.iter().find(|then| then.id == module.id);
            then.is_some_and(|then| is_same(then, &before[then.id], module, &now[module.id]))
        };
        let unchanged = without_dependents(current.iter().filter(is_as_deployed).collect(), &now);
        known.retain(|reference, _| unchanged.contains(module_of(reference)));
        (unchanged.into_iter().map(str::to_owned).collect(), known)
    }

    /// Each module's own settings, and the variables that fill those of its `inputs` that it leaves out.
    fn marked_settings(
        &self,
        modules: &[Module],
        variables: HashMap<&str, &Entry>,
        inputs: impl Fn(&str) -> Vec<String>,
    ) -> HashMap<String, Settings> {
        let mut report = self.report.with_sources_only();
        let mut blueprint = Blueprint {
            report: &mut report,
            folder: self.folder,
            module_ids: Vec::new(),
            variables,
            outputs: &[],
            state: Default::default(),
        };
        blueprint.state.outputs = Outputs::Marked;
        let settings_of = |module: &Module| {
            let own = module.node.get("settings").map(Node::entries).unwrap_or_default();
            let names = own.iter().map(|entry| entry.key.to_string()).chain(inputs(module.id));
            let settings = names.filter_map(|name| Some((blueprint.input(module, &name)?, name)));
            (module.id.to_owned(), settings.map(|(node, name)| (name, node)).collect())
        };
        modules.iter().map(settings_of).collect()
    }
}

type Settings = BTreeMap<String, Node>;

fn module_of(reference: &str) -> &str {
    reference.split('.').next().unwrap_or_default()
}

fn is_same(then: &Module, before: &Settings, module: &Module, now: &Settings) -> bool {
    let used = |module: &Module| {
        Vec::from_iter(module.uses().into_iter().filter_map(Node::scalar).map(str::to_owned))
    };
    // The deployed blueprint also spells out what `use` wires in, and the module's id.
    let was_filled_in = |node: &Node| {
        let is_wired = |item: &&Node| {
            let reference = item.scalar().and_then(whole_mark);
            reference
                .is_some_and(|reference| used(module).iter().any(|id| id == module_of(reference)))
        };
        let items = node.flattened();
        node.scalar() == Some(module.id) || !items.is_empty() && items.iter().all(is_wired)
    };
    let mut names = before.keys().chain(now.keys());
    (then.kind(), then.source.starts_with('.')) == (module.kind(), module.source.starts_with('.'))
        && used(then) == used(module)
        && names.all(|name| match (before.get(name), now.get(name)) {
            _ if ADDED_BY_GCLUSTER.contains(&name.as_str()) => true,
            (Some(before), Some(now)) if are_equal(before, now) => true,
            (Some(before), _) => module.setting(name).is_none() && was_filled_in(before),
            (None, _) => false,
        })
}

/// A value that is not known may have changed.
fn are_equal(left: &Node, right: &Node) -> bool {
    match (&left.value, &right.value) {
        (Value::Null, Value::Null) => true,
        (Value::List(left), Value::List(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(l, r)| are_equal(l, r))
        }
        (Value::Map(left), Value::Map(right)) => {
            let has_equal = |entry: &Entry| {
                right
                    .iter()
                    .any(|other| other.key == entry.key && are_equal(&entry.node, &other.node))
            };
            left.len() == right.len() && left.iter().all(has_equal)
        }
        _ => left.scalar().is_some() && left.scalar() == right.scalar(),
    }
}

/// The ids of those of `unchanged` that take nothing from a module which has changed.
fn without_dependents<'a>(
    mut unchanged: Vec<&Module<'a>>,
    settings: &HashMap<String, Settings>,
) -> HashSet<&'a str> {
    loop {
        let ids = HashSet::from_iter(unchanged.iter().map(|module| module.id));
        unchanged.retain(|module| {
            let used = module.uses().into_iter().filter_map(Node::scalar);
            let named = settings[module.id].values().flat_map(references).map(module_of);
            used.chain(named).all(|id| ids.contains(id))
        });
        if unchanged.len() == ids.len() {
            return ids;
        }
    }
}

fn references(node: &Node) -> Vec<&str> {
    let (_, own) = cut_at_marks(node.scalar().unwrap_or_default());
    own.into_iter().chain(node.children().flat_map(references)).collect()
}

/// The text around the marks, and what each mark refers to. There is one more of the former.
fn cut_at_marks(text: &str) -> (Vec<&str>, Vec<&str>) {
    let mut parts = text.split(MARK_START);
    let first = parts.next();
    let (references, rest): (Vec<_>, Vec<_>) =
        parts.map(|part| part.split_once(MARK_END).unwrap_or((part, ""))).unzip();
    (first.into_iter().chain(rest).collect(), references)
}

fn whole_mark(text: &str) -> Option<&str> {
    let (around, references) = cut_at_marks(text);
    (around == ["", ""]).then(|| references[0])
}

/// Notes what the marks in `marked` stand for, wherever `real` leaves only one answer.
fn learn(marked: &Node, real: &Json, known: &mut KnownOutputs) {
    if real.is_null() {
        return;
    }
    if let Some(reference) = marked.scalar().and_then(whole_mark) {
        known.insert(reference.to_owned(), real.clone());
    } else if let (Some(text), Some(real)) = (marked.scalar(), real.as_str()) {
        let (around, references) = cut_at_marks(text);
        for (reference, value) in
            references.into_iter().zip(gaps(&around, real).unwrap_or_default())
        {
            known.entry(reference.to_owned()).or_insert_with(|| value.into());
        }
    } else if let Some(real) = real.as_array() {
        learn_from_list(marked.items(), real, known);
    } else {
        marked.entries().iter().for_each(|entry| learn(&entry.node, &real[&*entry.key], known));
    }
}

/// In a flattened list, one mark can stand for any number of items.
fn learn_from_list(marked: &[Node], real: &[Json], known: &mut KnownOutputs) {
    let is_mark = |item: &Node| item.scalar().and_then(whole_mark).is_some();
    let stays_in_place = |(item, real): (&Node, &Json)| {
        let destination = item.get("destination").and_then(Node::scalar);
        destination.is_none_or(|text| text.contains(MARK_START) || real["destination"] == text)
    };
    if marked.len() == real.len() && marked.iter().zip(real).all(stays_in_place) {
        marked.iter().zip(real).for_each(|(item, real)| learn(item, real, known));
    } else if let Some(first) = marked.iter().position(is_mark)
        && marked.iter().rposition(is_mark) == Some(first)
        && let Some(taken) = (real.len() + 1).checked_sub(marked.len())
    {
        learn_from_list(&marked[..first], &real[..first], known);
        learn(&marked[first], &real[first..first + taken].into(), known);
        learn_from_list(&marked[first + 1..], &real[first + taken..], known);
    }
}

/// What lies between the pieces of `around` in `text`. `None` unless there is exactly one way to cut it.
fn gaps<'a>(around: &[&str], text: &'a str) -> Option<Vec<&'a str>> {
    let [first, between @ .., last] = around else { return None };
    let inner = text.strip_prefix(first)?.strip_suffix(last)?;
    let mut from_left = vec![inner];
    for piece in between {
        let (gap, rest) = from_left.pop()?.split_once(piece)?;
        from_left.extend([gap, rest]);
    }
    let mut from_right = vec![inner];
    for piece in between.iter().rev() {
        let (rest, gap) = from_right.pop()?.rsplit_once(piece)?;
        from_right.extend([gap, rest]);
    }
    from_right.reverse();
    (from_left == from_right).then_some(from_left)
}

#[cfg(test)]
mod tests {
    use super::gaps;

    #[test]
    fn text_is_cut_only_where_there_is_one_way_to_cut_it() {
        assert_eq!(gaps(&["mount ", ":", " /x"], "mount a:/b /x"), Some(vec!["a", "/b"]));
        assert_eq!(gaps(&["mount ", ":", " /x"], "mount a:b:c /x"), None);
        assert_eq!(gaps(&["", "", ""], "ab"), None);
        assert_eq!(gaps(&["mount ", ""], "umount a"), None);
    }
}
