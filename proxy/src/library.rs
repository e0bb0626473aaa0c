//! The replies that a run knows, and what has gone wrong with its requests.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::recording::Reply;
use bootpack_bundle::{Blob, Digest, locked};
use rustls::ClientConfig;

use crate::tools::{self, Rule};
use crate::upstream::{self, Upstream};

/// Of one step. A client that retries could otherwise fill the memory.
const MOST_PROBLEMS: usize = 100;
/// A daemon that stalls in a handshake must not hold up every step for long.
const WAIT_FOR_HANDSHAKES: Duration = Duration::from_secs(2);

/// What the program around the proxy provides.
pub trait Store: Send + Sync {
    /// A file that only root can change, with exactly the blob's bytes.
    fn body(&self, blob: &Blob) -> Result<PathBuf>;

    /// The text with the secrets that the run knows covered.
    fn mask(&self, text: &str) -> String;
}

/// Each fails the step during which it happened.
#[derive(Debug)]
pub enum Problem {
    /// With the URL.
    NotRecorded(String),
    /// With the method and the URL. Only `GET` and `HEAD` have replies that can be kept.
    Unrecordable(String),
    /// A client refused the authority for this origin.
    Distrusted(String),
    /// Says why a request could not be read.
    Unreadable(String),
    Failed(anyhow::Error),
}

pub struct Library {
    pub(crate) store: Arc<dyn Store>,
    /// Takes git repositories. Anyone can enter it.
    pub(crate) work_folder: PathBuf,
    /// Unset in a run that only replays.
    pub(crate) recorder: Option<Recorder>,
    state: Mutex<State>,
    handshake_ended: Condvar,
}

pub(crate) struct Recorder {
    pub upstream: Upstream,
    /// Takes each new body, under its SHA-256.
    pub folder: PathBuf,
}

#[derive(Default)]
pub(crate) struct State {
    step: String,
    known: BTreeMap<String, Reply>,
    /// The keys that the present step has asked for.
    asked: Vec<String>,
    problems: Vec<Problem>,
    /// How many are under way.
    handshakes: usize,
    /// Each is held while its reply is fetched or unpacked.
    turns: HashMap<String, Arc<Mutex<()>>>,
    trust: Option<Arc<ClientConfig>>,
    /// For a key that has lost a credential, the digest of the first whole URL that had it.
    pub first_urls: HashMap<String, Digest>,
    /// What the tag in a redirect stands for: the real query, and whether it is private.
    pub redirects: HashMap<String, (Option<String>, bool)>,
}

impl Library {
    pub fn replaying(
        known: BTreeMap<String, Reply>,
        store: Arc<dyn Store>,
        work_folder: PathBuf,
    ) -> Self {
        let state = Mutex::new(State { known, ..State::default() });
        Self { store, work_folder, recorder: None, state, handshake_ended: Condvar::new() }
    }

    /// Fetches what it does not know, and keeps the bodies in `folder`.
    pub fn recording(self, upstream: Upstream, folder: PathBuf) -> Self {
        Self { recorder: Some(Recorder { upstream, folder }), ..self }
    }

    pub fn begin_step(&self, id: &str) {
        let mut state = self.state();
        state.step = id.to_owned();
        // An earlier step may have added an authority.
        state.trust = None;
    }

    /// Whether a reply is on its way, which can outlast the client that asked for it.
    pub fn is_busy(&self) -> bool {
        self.state().turns.values().any(|turn| Arc::strong_count(turn) > 1)
    }

    /// What was asked for since the last call, each as a reply to the present step.
    pub fn take_asked(&self) -> BTreeMap<String, Reply> {
        let mut state = self.state();
        let asked = std::mem::take(&mut state.asked);
        let reply = |key: String| {
            let reply = Reply { step: state.step.clone(), ..state.known.get(&key)?.clone() };
            Some((key, reply))
        };
        asked.into_iter().filter_map(reply).collect()
    }

    /// A client that refuses the certificate can end before its refusal is read, so this waits for that.
    pub fn take_problems(&self) -> Vec<Problem> {
        let is_under_way = |state: &mut State| state.handshakes > 0;
        let waited = self.handshake_ended.wait_timeout_while(
            self.state(),
            WAIT_FOR_HANDSHAKES,
            is_under_way,
        );
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut state.problems)
    }

    /// Does a TLS handshake, whose problem [`Self::take_problems`] waits for.
    pub(crate) fn in_handshake<T>(&self, work: impl FnOnce() -> T) -> T {
        self.state().handshakes += 1;
        let result = work();
        self.state().handshakes -= 1;
        self.handshake_ended.notify_all();
        result
    }

    pub(crate) fn note(&self, problem: Problem) {
        let mut state = self.state();
        if state.problems.len() < MOST_PROBLEMS {
            state.problems.push(problem);
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Does `work` while nothing else works on this key.
    pub(crate) fn in_turn<T>(&self, key: &str, work: impl FnOnce() -> T) -> T {
        let turn = self.state().turns.entry(key.to_owned()).or_default().clone();
        let _held = locked(&turn);
        work()
    }

    /// While recording, a refusal counts as unknown, since another try may not meet it.
    pub(crate) fn find(&self, key: &str) -> Option<Reply> {
        let mut state = self.state();
        if self.recorder.is_none() {
            return state.known.get(key).or_else(|| state.on_another_mirror(key)).cloned();
        }
        state.asked.push(key.to_owned());
        state.known.get(key).filter(|reply| reply.status < 400).cloned()
    }

    pub(crate) fn keep(&self, key: &str, reply: &Reply) {
        self.state().known.insert(key.to_owned(), reply.clone());
    }

    pub(crate) fn trust(&self) -> Result<Arc<ClientConfig>> {
        let mut state = self.state();
        let trust = state.trust.clone().map_or_else(upstream::system_trust, Ok)?;
        Ok(state.trust.insert(trust).clone())
    }
}

impl State {
    /// dnf spreads its downloads over the mirrors of a list, in no fixed way.
    fn on_another_mirror(&self, key: &str) -> Option<&Reply> {
        let has_list = || self.known.keys().any(|key| tools::follows(key, Rule::MirrorList));
        let (_, name) = key.rsplit_once("/Packages/")?;
        let is_same_file = |(other, reply): &(&String, &Reply)| {
            reply.body.is_some()
                && other.rsplit_once("/Packages/").is_some_and(|(_, end)| end == name)
        };
        let found = self.known.iter().find(is_same_file).map(|(_, reply)| reply);
        found.filter(|_| tools::follows(key, Rule::OnAnyMirror) && has_list())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    struct EmptyStore;

    impl Store for EmptyStore {
        fn body(&self, _: &Blob) -> Result<PathBuf> {
            anyhow::bail!("the store is empty")
        }

        fn mask(&self, text: &str) -> String {
            text.to_owned()
        }
    }

    #[test]
    fn a_refusal_that_is_read_after_its_client_has_ended_counts_for_that_step() {
        let library = Library::replaying(BTreeMap::new(), Arc::new(EmptyStore), PathBuf::new());
        let begun = Barrier::new(2);
        let slow_handshake = || {
            begun.wait();
            thread::sleep(Duration::from_millis(50));
            library.note(Problem::Distrusted("https://files.test".to_owned()));
        };
        thread::scope(|scope| {
            scope.spawn(|| library.in_handshake(slow_handshake));
            begun.wait();
            assert!(matches!(library.take_problems()[..], [Problem::Distrusted(_)]));
        });
    }
}
