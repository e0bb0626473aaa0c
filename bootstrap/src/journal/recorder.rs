//! Writes a run's events as they happen.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::locked;
use bootpack_bundle::report::{Report, State};
use bootpack_runners::codes::STATE_UNUSABLE;

use super::event::{Began, Ended, Event};
use super::records;
use super::run::Run;
use crate::append_file::{AppendFile, FORMAT_LINE, to_line};
use crate::files::BootFile;
use crate::{clock, console, files, paths};

pub struct Recorder {
    /// As any local user may see it.
    run: Arc<Mutex<Run>>,
    start: Instant,
    /// The file that `status` reads.
    record: BootFile,
    /// `None` until the bundle is verified and its key is known.
    journal: Option<AppendFile>,
    has_committed: bool,
    has_warned: bool,
}

impl Recorder {
    /// Replaces the record of the same name.
    pub fn begin(began: Began, start: Instant, journal: Option<AppendFile>) -> Result<Self> {
        let path = paths::record(&began.name);
        let line = to_line(&Event::Began(Box::new(began.clone())));
        records::remove_log_tail(&began.name);
        let record = BootFile::create(path.clone(), [FORMAT_LINE, &line].concat(), 0o644)
            .with_code(STATE_UNUSABLE, || format!("cannot write {}", path.display()))?;
        let run = Arc::new(Mutex::new(Run::new(began)));
        let mut recorder =
            Self { run, start, record, journal, has_committed: false, has_warned: false };
        let written = recorder.with_journal(|journal| journal.append(&line));
        recorder.tolerate(written);
        Ok(recorder)
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        locked(&self.run)
    }

    pub fn elapsed_ms(&self) -> u64 {
        clock::millis(self.start.elapsed())
    }

    /// Gives the report as it stands whenever it is called, from any thread.
    pub fn watch(&self) -> impl Fn() -> Report + Send + use<> {
        let (run, start) = (self.run.clone(), self.start);
        move || {
            let mut report = locked(&run).clone().into_report();
            if report.state == State::Running {
                report.duration_ms = clock::millis(start.elapsed());
            }
            report
        }
    }

    /// Fails unless the event is on the disk.
    pub fn commit(&mut self, event: &Event) -> Result<()> {
        self.with_journal(|journal| journal.append(&to_line(event)).and_then(|()| journal.sync()))?;
        self.has_committed = true;
        self.show(event);
        Ok(())
    }

    /// Goes on without a journal, since the step that frees the disk may be yet to come.
    pub fn note(&mut self, event: &Event) {
        self.note_in_journal(event);
        self.show(event);
    }

    /// A step's output goes only where root alone can read it.
    pub fn end(&mut self, mut ended: Ended) {
        self.note_in_journal(&Event::Ended(ended.clone()));
        records::write_log_tail(self.run().name(), &std::mem::take(&mut ended.log_tail));
        // A plain success is not worth a boot's wait for the disk: no decision rests on the journal.
        let is_worth_syncing = ended.state != State::Succeeded || self.has_committed;
        self.show(&Event::Ended(ended));
        if is_worth_syncing {
            let synced = self.with_journal(AppendFile::sync);
            self.tolerate(synced);
        }
    }

    pub fn follow_journal_path(&mut self) -> Result<()> {
        self.with_journal(AppendFile::follow_path)
    }

    pub fn remove_record(self) {
        files::remove_for_this_boot(&self.record.path);
    }

    /// For trouble with a file that the run can do without. Only the first is shown.
    pub fn tolerate(&mut self, result: Result<()>) {
        if let Err(error) = result
            && !self.has_warned
        {
            self.has_warned = true;
            console::warn(format!("{error:#}"));
        }
    }

    fn note_in_journal(&mut self, event: &Event) {
        let written = self.with_journal(|journal| journal.append(&to_line(event)));
        self.tolerate(written);
    }

    fn show(&mut self, event: &Event) {
        self.run().apply(event);
        self.record.append(&to_line(event));
    }

    fn with_journal(&mut self, act: impl FnOnce(&mut AppendFile) -> Result<()>) -> Result<()> {
        self.journal.as_mut().map_or(Ok(()), act)
    }
}
