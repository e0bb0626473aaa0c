//! The two ways in which the releases of Ansible that nodes get evaluate a playbook.
//!
//! A playbook is evaluated in the new dialect. If a value would have been another in the old one,
//! it is evaluated in that too, and is compiled only if its tasks come out the same.

use std::cell::Cell;

use anyhow::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Up to ansible-core 2.18, a template yields text, and some texts are then converted.
    Old,
    /// From 2.19 on, values keep their types.
    New,
}

/// One evaluation of a playbook.
pub struct Reading {
    dialect: Dialect,
    /// Whether the dialects have differed on any value so far.
    pub has_differed: Cell<bool>,
}

impl Reading {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, has_differed: Cell::new(false) }
    }

    /// Whatever depends on the dialect must come through here.
    pub fn choose<T: PartialEq>(&self, old: Result<T>, new: T) -> Result<T> {
        if old.as_ref().ok() != Some(&new) {
            self.has_differed.set(true);
        }
        if self.dialect == Dialect::Old { old } else { Ok(new) }
    }
}
