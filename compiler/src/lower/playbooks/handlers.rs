//! Which handlers of a play a `notify` reaches.

use anyhow::Result;

use super::needs_ansible::leave;

#[derive(Default)]
pub struct Handlers(Vec<Handler>);

struct Handler {
    name: Option<String>,
    topics: Vec<String>,
    /// What the VM knows the handler by. It stays the same when the playbook is edited elsewhere,
    /// so that a handler is still owed after the fault that stopped the playbook is put right.
    key: String,
}

impl Handlers {
    /// `play` counts from 0, and `topics` are those of `listen`.
    pub fn add(&mut self, play: usize, name: Option<String>, topics: Vec<String>) -> Result<()> {
        if let Some(name) = name.as_ref().filter(|_| self.0.iter().any(|it| it.name == name)) {
            leave!("two handlers have the name `{name}`");
        }
        let unnamed = self.0.iter().filter(|handler| handler.name.is_none()).count();
        let key = name.clone().unwrap_or(format!("unnamed handler {}", unnamed + 1));
        let key = if play == 0 { key } else { format!("{key} (play {})", play + 1) };
        self.0.push(Handler { name, topics, key });
        Ok(())
    }

    pub fn key(&self, index: usize) -> &str {
        &self.0[index].key
    }

    /// The indices of the handlers with this name or topic.
    pub fn notified_by(&self, word: &String) -> Result<Vec<usize>> {
        let hears = |it: &Handler| it.name.as_ref() == Some(word) || it.topics.contains(word);
        let found: Vec<_> = (0..self.0.len()).filter(|&index| hears(&self.0[index])).collect();
        if found.is_empty() {
            leave!("no handler is named `{word}`, or listens to that");
        }
        Ok(found)
    }
}
