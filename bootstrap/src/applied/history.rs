//! The versions of a bundle that this instance has run, as far as a rollback needs them.

use bootpack_bundle::{Digest, Location, Pins, PublicKey};
use serde::{Deserialize, Serialize};

/// What a stub pinned, and how that went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub store: Location,
    pub manifest: Digest,
    pub key: PublicKey,
    /// In any run, not only the last.
    pub has_succeeded: bool,
    /// A rollback to it has begun and not finished.
    pub is_rolling_back: bool,
}

impl Version {
    pub fn pins(&self) -> Pins {
        Pins { manifest: self.manifest, key: self.key.clone() }
    }
}

/// The version that began last is last.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct History(Vec<Version>);

impl History {
    pub fn current(&self) -> Option<&Version> {
        self.0.last()
    }

    /// A rollback that was cut off goes on to the same version, instead of turning round.
    pub fn rollback_target(&self) -> Option<&Version> {
        let (current, earlier) = self.0.split_last()?;
        let succeeded = || earlier.iter().rfind(|version| version.has_succeeded);
        current.is_rolling_back.then_some(current).or_else(succeeded).or(earlier.last())
    }

    /// The versions that succeeded before the current one, so that no rollback starts from them.
    pub fn superseded(&self) -> Vec<Digest> {
        let earlier = self.0.iter().rev().skip(1);
        earlier.filter(|version| version.has_succeeded).map(|version| version.manifest).collect()
    }

    pub fn versions(&self) -> &[Version] {
        &self.0
    }

    /// Makes `version` the current one. Only the last two, and the last two that succeeded, stay.
    pub(super) fn add(&mut self, mut version: Version) {
        if let Some(at) = self.0.iter().position(|known| known.manifest == version.manifest) {
            version.has_succeeded |= self.0.remove(at).has_succeeded;
        }
        self.0.push(version);
        for at in (0..self.0.len().saturating_sub(2)).rev() {
            let later_successes = self.0[at + 1..].iter().filter(|it| it.has_succeeded).count();
            if !self.0[at].has_succeeded || later_successes >= 2 {
                self.0.remove(at);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a run: a version's letter, then `+` if it succeeded or `<` for a rollback that
    /// did not finish.
    fn target(runs: &str) -> Option<char> {
        let stub = include_bytes!("../../../tests/fixtures/format-1/boot.sh");
        let stub = bootpack_bundle::stub::Stub::parse(stub).unwrap();
        let mut history = History::default();
        for run in runs.split(' ') {
            history.add(Version {
                store: stub.store.clone(),
                manifest: Digest::of(&run[..1]),
                key: stub.pins.key.clone(),
                has_succeeded: run.ends_with('+'),
                is_rolling_back: run.ends_with('<'),
            });
            assert!(history.versions().len() <= 4);
        }
        let found = history.rollback_target()?.manifest;
        ('a'..='z').find(|letter| Digest::of(letter.to_string()) == found)
    }

    #[test]
    fn a_rollback_goes_to_the_last_other_version_that_succeeded() {
        for (runs, expected) in [
            ("a+", None),
            ("a+ a a+", None),
            ("a+ b+", Some('a')),
            ("a+ b c d e f", Some('a')),
            ("a+ b+ c+ d+ e+", Some('d')),
            ("a+ b+ a<", Some('a')),
            ("a+ b+ a< a+", Some('b')),
            ("z+ a+ b c a+", Some('z')),
            ("a+ a b", Some('a')),
            ("a b c+", Some('b')),
        ] {
            assert_eq!(target(runs), expected, "{runs}");
        }
    }
}
