//! All that a run knows of its bundle's past, and its one list of what is owed.

use std::cell::{Ref, RefCell};

use anyhow::Result;
use bootpack_runners::owed::{Debt, Owed};

use super::file::StateFile;
use super::state::{AppliedState, Update};
use super::this_boot::{Note, ThisBoot};

pub struct RunState {
    pub file: RefCell<StateFile>,
    pub boot: RefCell<ThisBoot>,
}

impl RunState {
    pub fn new(file: StateFile, boot: ThisBoot) -> Self {
        Self { file: file.into(), boot: boot.into() }
    }

    pub fn applied(&self) -> Ref<'_, AppliedState> {
        Ref::map(self.file.borrow(), StateFile::state)
    }

    /// A power cut can lose the update until [`Self::sync`].
    pub fn write(&self, update: Update) -> Result<()> {
        self.file.borrow_mut().write(update)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.borrow_mut().sync()
    }

    pub fn note(&self, note: Note) {
        self.boot.borrow_mut().note(note);
    }
}

impl Owed for RunState {
    fn add(&self, debts: &[Debt]) -> Result<()> {
        let mut must_sync = false;
        for debt in debts.iter().filter(|debt| !self.has(debt)) {
            must_sync |= debt.outlasts_reboots();
            match debt.outlasts_reboots() {
                true => self.write(Update::Owed(debt.clone()))?,
                false => self.note(Note::Owed(debt.clone())),
            }
        }
        if must_sync { self.sync() } else { Ok(()) }
    }

    fn has(&self, debt: &Debt) -> bool {
        self.applied().owes(debt) || self.boot.borrow().debts.contains(debt)
    }

    fn pay(&self, debt: &Debt) -> Result<()> {
        match debt.outlasts_reboots() {
            _ if !self.has(debt) => {}
            true => self.write(Update::Paid(debt.clone()))?,
            false => self.note(Note::Paid(debt.clone())),
        }
        Ok(())
    }

    fn restarts(&self) -> Vec<String> {
        let unit =
            |debt: &Debt| if let Debt::Restart(unit) = debt { Some(unit.clone()) } else { None };
        self.boot.borrow().debts.iter().filter_map(unit).collect()
    }
}
