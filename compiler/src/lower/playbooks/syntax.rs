//! The plays and tasks of a playbook, before any template in them is evaluated.

use std::rc::Rc;

use anyhow::Result;

use super::needs_ansible::{at_line, leave};
use super::short_form;
use super::value::Value;
use super::yaml::Document;
use super::{files, system};
use crate::spec::playbook_yaml::{Entry, Node, Value as Raw};

const OWN_MODULES: [&str; 7] = ["assert", "command", "debug", "fail", "meta", "set_fact", "shell"];

#[derive(Default)]
pub struct Play {
    pub line: u32,
    pub scope: Rc<Scope>,
    pub hosts: Option<Value>,
    pub gather_facts: Option<Value>,
    /// Each list of tasks is followed by the handlers that it has notified.
    pub sections: Vec<Vec<Task>>,
    pub handlers: Vec<Task>,
}

/// The keywords that a play or a block passes on to its tasks.
#[derive(Default)]
pub struct Scope {
    pub vars: Vec<(String, Value)>,
    pub when: Vec<Value>,
    pub environment: Vec<Value>,
    pub becomes: Option<Value>,
    pub become_user: Option<Value>,
    pub ignore_errors: Option<Value>,
}

#[derive(Default)]
pub struct Task {
    pub line: u32,
    pub name: Option<String>,
    /// The short name.
    pub module: &'static str,
    pub arguments: Vec<(String, Value)>,
    /// From the play's to the task's own.
    pub scopes: Vec<Rc<Scope>>,
    pub items: Option<Items>,
    pub loop_var: Option<String>,
    pub index_var: Option<String>,
    pub label: Option<Value>,
    pub notify: Vec<Value>,
    pub listen: Vec<Value>,
    pub changed_when: Vec<Value>,
}

pub enum Items {
    Loop(Value),
    /// Lists in it are flattened by one level.
    WithItems(Value),
}

pub fn plays(document: &Document) -> Result<Vec<Play>> {
    let reader = Reader(document);
    let plays = reader.list(&document.root)?.iter();
    plays.map(|play| at_line(document.line(play.span), reader.play(play))).collect()
}

struct Reader<'a>(&'a Document);

impl Reader<'_> {
    fn play(&self, node: &Node) -> Result<Play> {
        let mut play = Play { line: self.0.line(node.span), ..Play::default() };
        let scope = self.keywords(node, |key, node| {
            match key {
                "hosts" => play.hosts = Some(self.0.value(node)?),
                "gather_facts" => play.gather_facts = Some(self.0.value(node)?),
                "name" | "pre_tasks" | "tasks" | "post_tasks" | "handlers" => {}
                _ => leave!("the keyword `{key}` of a play is not compiled"),
            }
            Ok(())
        })?;
        if node.get("when").is_some() {
            leave!("a play cannot have `when`");
        }
        play.scope = Rc::new(scope);
        let tasks = |key| {
            let list =
                node.get(key).map(|list| self.tasks(list, std::slice::from_ref(&play.scope)));
            list.transpose().map(Option::unwrap_or_default)
        };
        let mut sections = Vec::new();
        for key in ["pre_tasks", "tasks", "post_tasks"] {
            sections.push(Vec::new());
            for task in tasks(key)? {
                at_line(task.line, place(task, &mut sections))?;
            }
        }
        let handlers = tasks("handlers")?;
        if node.get("handlers").is_some_and(|it| it.items().iter().any(is_block)) {
            leave!("a `block` among the handlers is not compiled");
        }
        Ok(Play { sections, handlers, ..play })
    }

    /// Each block gives way to the tasks in it.
    fn tasks(&self, list: &Node, outer: &[Rc<Scope>]) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for node in self.list(list)? {
            let read = match node.get("block") {
                Some(inner) => self.block(node, inner, outer),
                None => self.task(node, outer).map(|task| vec![task]),
            };
            tasks.extend(at_line(self.0.line(node.span), read)?);
        }
        Ok(tasks)
    }

    fn block(&self, node: &Node, inner: &Node, outer: &[Rc<Scope>]) -> Result<Vec<Task>> {
        let scope = self.keywords(node, |key, _| match key {
            "name" | "block" => Ok(()),
            _ => leave!("the keyword `{key}` of a block is not compiled"),
        })?;
        self.tasks(inner, &[outer, &[Rc::new(scope)]].concat())
    }

    fn task(&self, node: &Node, outer: &[Rc<Scope>]) -> Result<Task> {
        let mut task = Task { line: self.0.line(node.span), ..Task::default() };
        let mut defaults = Vec::new();
        let scope = self.keywords(node, |key, node| {
            match (key, self.0.value(node)?) {
                ("name", name) => task.name = name.scalar_text().filter(|name| !name.is_empty()),
                ("args", Value::Map(arguments)) => defaults = arguments,
                ("loop", items) if task.items.is_none() => task.items = Some(Items::Loop(items)),
                ("with_items", items) if task.items.is_none() => {
                    task.items = Some(Items::WithItems(items));
                }
                ("loop_control", Value::Map(controls)) => task.control_loop(controls)?,
                ("notify", names) => task.notify = one_or_more(names),
                ("listen", names) => task.listen = one_or_more(names),
                ("changed_when", conditions) => task.changed_when = one_or_more(conditions),
                (_, arguments) => match module(key) {
                    Some(module) if task.module.is_empty() => task.call(module, arguments)?,
                    Some(_) => leave!("the task names two modules"),
                    None => leave!("the module or keyword `{key}` is not compiled"),
                },
            }
            Ok(())
        })?;
        if task.module.is_empty() {
            leave!("the task names no module");
        }
        defaults.retain(|(name, _)| task.arguments.iter().all(|(given, _)| given != name));
        task.arguments.extend(defaults);
        Ok(Task { scopes: [outer, &[Rc::new(scope)]].concat(), ..task })
    }

    /// Reads the keywords that plays, blocks and tasks share, and passes the others to `other`.
    fn keywords(
        &self,
        node: &Node,
        mut other: impl FnMut(&str, &Node) -> Result<()>,
    ) -> Result<Scope> {
        let Raw::Map(entries) = &node.value else { leave!("a play or a task must be a mapping") };
        let mut scope = Scope::default();
        for Entry { key, key_span, node } in entries {
            let value = || self.0.value(node);
            let mut read = || {
                match &**key {
                    "vars" => match value()? {
                        Value::Map(vars) => scope.vars = vars,
                        Value::Null => {}
                        _ => leave!("`vars` is compiled only if it is a mapping"),
                    },
                    "when" => scope.when = one_or_more(value()?),
                    "environment" => scope.environment = one_or_more(value()?),
                    "become" => scope.becomes = Some(value()?),
                    "become_user" => scope.become_user = Some(value()?),
                    "ignore_errors" => scope.ignore_errors = Some(value()?),
                    _ if has_no_effect(key, node) => {}
                    _ => other(key, node)?,
                }
                Ok(())
            };
            at_line(self.0.line(*key_span), read())?;
        }
        Ok(scope)
    }

    fn list<'n>(&self, node: &'n Node) -> Result<&'n [Node]> {
        if !matches!(node.value, Raw::List(_) | Raw::Null) {
            leave!("plays and tasks must be in a list");
        }
        Ok(node.items())
    }
}

impl Task {
    fn call(&mut self, module: &'static str, arguments: Value) -> Result<()> {
        self.module = module;
        self.arguments = match arguments {
            Value::Text(action) if module == "meta" && action == "flush_handlers" => Vec::new(),
            _ if module == "meta" => leave!("of `meta`, only `flush_handlers` is compiled"),
            Value::Map(arguments) if arguments.iter().all(|it| it.0 != short_form::FREE_FORM) => {
                arguments
            }
            Value::Text(text) => short_form::parse(&text, matches!(module, "command" | "shell"))?,
            Value::Null => Vec::new(),
            _ => leave!("the arguments of `{module}` are not in a form that is compiled"),
        };
        Ok(())
    }

    fn control_loop(&mut self, controls: Vec<(String, Value)>) -> Result<()> {
        for (key, value) in controls {
            match (key.as_str(), value) {
                ("loop_var", Value::Text(name)) => self.loop_var = Some(name),
                ("index_var", Value::Text(name)) => self.index_var = Some(name),
                ("label", label) => self.label = Some(label),
                _ => leave!("`{key}` of `loop_control` is not compiled"),
            }
        }
        Ok(())
    }
}

/// Adds a task to the last section, or starts the next section at `meta: flush_handlers`.
fn place(task: Task, sections: &mut Vec<Vec<Task>>) -> Result<()> {
    if !task.listen.is_empty() {
        leave!("only a handler can have `listen`");
    } else if task.module != "meta" {
        sections.last_mut().expect("a section was started").push(task);
    } else if task.items.is_some() || task.scopes.iter().any(|scope| !scope.when.is_empty()) {
        leave!("`meta` with a condition or a loop is not compiled");
    } else {
        sections.push(Vec::new());
    }
    Ok(())
}

fn is_block(node: &Node) -> bool {
    node.get("block").is_some()
}

/// Whether the keyword only asks for what happens anyway, in the way that a runner starts Ansible.
fn has_no_effect(key: &str, node: &Node) -> bool {
    let is_plain_tag =
        |tag: &Node| tag.scalar().is_some_and(|tag| !tag.contains("never") && !tag.contains('{'));
    match key {
        "connection" => node.scalar() == Some("local"),
        "become_method" => node.scalar() == Some("sudo"),
        "check_mode" => matches!(node.scalar(), Some("no" | "false" | "False")),
        "tags" => node.flattened().into_iter().all(is_plain_tag),
        _ => false,
    }
}

pub fn module(key: &str) -> Option<&'static str> {
    let short = match key.rsplit_once('.') {
        Some(("ansible.builtin" | "ansible.legacy", short)) => short,
        Some(("ansible.posix", short @ ("mount" | "sysctl"))) => short,
        _ => key,
    };
    let mut known = OWN_MODULES.iter().chain(files::MODULES).chain(system::MODULES);
    known.find(|name| **name == short).copied()
}

pub fn one_or_more(value: Value) -> Vec<Value> {
    match value {
        Value::List(values) => values,
        Value::Null => Vec::new(),
        value => vec![value],
    }
}
