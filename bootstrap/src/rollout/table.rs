//! The table that stays on the terminal during a rollout.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use super::node::{Node, State};
use crate::console::{self, plain};

const ROWS: usize = 16;
/// A line that wraps would throw off the count of lines to redraw.
const COLUMNS: usize = 79;

/// Without a terminal it prints a line whenever a node's state changes.
pub struct Table {
    is_terminal: bool,
    drawn: Vec<String>,
    told: Vec<State>,
}

impl Table {
    pub fn new() -> Self {
        let is_dumb = std::env::var("TERM").is_ok_and(|terminal| terminal == "dumb");
        Self {
            is_terminal: io::stderr().is_terminal() && !is_dumb,
            drawn: Vec::new(),
            told: Vec::new(),
        }
    }

    pub fn show(&mut self, nodes: &[Node]) {
        if self.is_terminal {
            return self.draw(lines(nodes));
        }
        self.told.resize(nodes.len(), State::Pending);
        for (node, told) in nodes.iter().zip(&mut self.told) {
            let is_news = !matches!(node.state, State::Pending | State::PoweredDown);
            if std::mem::replace(told, node.state) != node.state && is_news {
                let line = format!("{}: {}; {}", node.name, node.state.word(), node.detail());
                console::say(plain(line.trim_end_matches("; ")));
            }
        }
    }

    pub fn clear(&mut self) {
        self.draw(Vec::new());
    }

    fn draw(&mut self, lines: Vec<String>) {
        if lines == self.drawn {
            return;
        }
        // Each line that is printed ends with a newline, so the cursor goes up by one more.
        let erase = format!("\r\x1b[{}A\x1b[J\x1b[A", self.drawn.len());
        console::print(Some(erase).filter(|_| !self.drawn.is_empty()).as_slice());
        console::print(&lines);
        self.drawn = lines;
    }
}

pub fn counts(nodes: &[Node]) -> BTreeMap<State, usize> {
    let mut counts = BTreeMap::new();
    nodes.iter().for_each(|node| *counts.entry(node.state).or_default() += 1);
    counts
}

/// "5 nodes: 1 failed, 4 pending"
pub fn headline(nodes: &[Node]) -> String {
    let counts: Vec<_> =
        counts(nodes).iter().map(|(state, number)| format!("{number} {}", state.word())).collect();
    format!(
        "{} node{}: {}",
        nodes.len(),
        if nodes.len() == 1 { "" } else { "s" },
        counts.join(", ")
    )
}

fn lines(nodes: &[Node]) -> Vec<String> {
    let mut shown: Vec<_> = nodes.iter().collect();
    shown.sort_by_key(|node| node.state);
    shown.truncate(ROWS);
    let width = shown.iter().map(|node| node.name.len()).fold("NODE".len(), usize::max);
    let row =
        |name: &str, state: &str, detail: &str| format!("{name:width$}  {state:15}  {detail}");
    let mut lines = vec![headline(nodes), row("NODE", "STATE", "")];
    lines.extend(shown.iter().map(|node| row(&node.name, node.state.word(), &node.detail())));
    lines.extend((nodes.len() > ROWS).then(|| format!("and {} more", nodes.len() - ROWS)));
    lines.iter().map(|line| plain(format!("{line:.COLUMNS$}").trim_end())).collect()
}
