//! Writes a run's events as they happen.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use bootpack_bundle::report::{Report, State};

use super::event::FORMAT;
use super::records::record_path;
use super::{Began, Done, Ended, Event, Journal, Run};
use crate::process::Tail;
use crate::{clock, console, paths};

pub struct Recorder {
    run: Arc<Mutex<Run>>,
    start: Instant,
    path: PathBuf,
    record: File,
    /// `None` until the bundle is verified and its key is known.
    journal: Option<Journal>,
    has_warned: bool,
}

impl Recorder {
    /// Replaces the record of the same name.
    pub fn begin(began: Began, start: Instant, journal: Option<Journal>) -> Result<Self> {
        let path = record_path(&began.name);
        let line = Event::Began(Box::new(began.clone())).to_line();
        let create = || {
            fs::create_dir_all(paths::RECORDS)?;
            let draft = path.with_extension("new");
            let mut record = File::create(&draft)?;
            record.write_all(&[&Event::Format(FORMAT).to_line()[..], &line].concat())?;
            fs::rename(draft, &path).map(|()| record)
        };
        let record = create().with_context(|| format!("cannot write {}", path.display()))?;
        let run = Arc::new(Mutex::new(Run(began)));
        let mut recorder = Self { run, start, path, record, journal, has_warned: false };
        let written = recorder.with_journal(|journal| journal.append(&line));
        recorder.tolerate(written);
        Ok(recorder)
    }

    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn elapsed_ms(&self) -> u64 {
        clock::millis(self.start.elapsed())
    }

    /// Gives the report as it stands whenever it is called, from any thread.
    pub fn watch(&self, tail: Tail) -> impl Fn() -> Report + Send + use<> {
        let (run, start) = (self.run.clone(), self.start);
        move || {
            let mut report = run.lock().unwrap_or_else(PoisonError::into_inner).report().clone();
            if report.state == State::Running {
                (report.duration_ms, report.log_tail) =
                    (clock::millis(start.elapsed()), tail.lines());
            }
            report
        }
    }

    /// Fails unless the event is on the disk.
    pub fn commit(&mut self, event: &Event) -> Result<()> {
        let line = event.to_line();
        self.with_journal(|journal| journal.append(&line).and_then(|()| journal.sync()))?;
        self.show(event, &line);
        Ok(())
    }

    /// Comes after the journal, so that `status` never calls a step finished that would run again.
    fn show(&mut self, event: &Event, line: &[u8]) {
        self.run().apply(event);
        // A record that stops short reads as a failure, never as a success.
        let _ = self.record.write_all(line);
    }

    /// Goes on without a journal, since the step that frees the disk may be yet to come.
    pub fn note(&mut self, event: &Event) {
        let line = event.to_line();
        let written = self.with_journal(|journal| journal.append(&line));
        self.tolerate(written);
        self.show(event, &line);
    }

    /// `has_unsynced_work` is for a program's writes, which a power cut must not undo once the
    /// journal says that they need not be repeated.
    pub fn mark_done(&mut self, done: Done, has_unsynced_work: bool) -> Result<()> {
        if has_unsynced_work {
            self.sync_filesystem()?;
        }
        self.commit(&Event::Done(done))
    }

    pub fn sync_filesystem(&mut self) -> Result<()> {
        self.with_journal(|journal| journal.sync_filesystem())
    }

    pub fn end(&mut self, ended: Ended) {
        self.note(&Event::Ended(ended));
    }

    pub fn sync(&mut self) {
        let synced = self.with_journal(Journal::sync);
        self.tolerate(synced);
    }

    pub fn remove_record(self) {
        let _ = fs::remove_file(self.path);
    }

    fn with_journal(&mut self, act: impl FnOnce(&mut Journal) -> Result<()>) -> Result<()> {
        self.journal.as_mut().map_or(Ok(()), act)
    }

    fn tolerate(&mut self, result: Result<()>) {
        if let Err(error) = result
            && !self.has_warned
        {
            self.has_warned = true;
            console::warn(format!("{error:#}"));
        }
    }
}
