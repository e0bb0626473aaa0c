//! A playbook that is written as a table, with the results that each task must have.

use std::ops::{Deref, DerefMut};

use crate::comparison::{Agreed, Comparison};

const HEAD: &str = "- hosts: all\n  gather_facts: false\n  vars: {word: hello}\n  tasks:\n";
const HANDLERS: &str = "  handlers:\n  - {name: count, shell: echo ran >>/t/handler-runs}\n";

/// Each row is `FIRST SECOND | TASK`: the results of two runs, and the task's keys in flow style.
/// A result is `changed`, `ok`, `fails` or `skipped`. A task may notify the handler `count`.
pub struct Table {
    comparison: Comparison,
    rows: Vec<String>,
}

impl Table {
    pub fn new(rows: &str) -> Option<Self> {
        let rows: Vec<_> = rows.trim().lines().map(|row| row.trim().to_owned()).collect();
        let task = |row: &String| {
            let (results, task) = row.split_once(" | ").unwrap();
            format!("  - {{{task}, ignore_errors: {}}}\n", results.contains("fails"))
        };
        let tasks: String = rows.iter().map(task).collect();
        Some(Self { comparison: Comparison::new(&format!("{HEAD}{tasks}{HANDLERS}"))?, rows })
    }

    /// Requires that all machines agree with each other and with the table, in two runs.
    #[track_caller]
    pub fn compare(&self) -> Agreed {
        self.compare_run(0);
        self.compare_run(1)
    }

    #[track_caller]
    pub fn compare_run(&self, run: usize) -> Agreed {
        let agreed = self.comparison.run();
        for (line, row) in (HEAD.lines().count() + 1..).zip(&self.rows) {
            let start = format!("line {line}: ");
            let found = agreed.results.iter().find_map(|result| result.strip_prefix(&start));
            let found = found.unwrap_or("skipped").replace("ignored", "fails");
            assert_eq!(Some(&*found), row.split_whitespace().nth(run), "run {run} of {row}");
        }
        assert!(agreed.succeeded);
        agreed
    }
}

impl Deref for Table {
    type Target = Comparison;

    fn deref(&self) -> &Comparison {
        &self.comparison
    }
}

impl DerefMut for Table {
    fn deref_mut(&mut self) -> &mut Comparison {
        &mut self.comparison
    }
}
