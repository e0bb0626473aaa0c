use bootpack_bundle::Digest;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn done(id: &str) -> Done {
    Done {
        instance_id: "7".to_owned(),
        id: id.to_owned(),
        fingerprint: Digest::of(id),
        rebooted: false,
    }
}

fn lines_of(ids: &[String]) -> Vec<Vec<u8>> {
    let events = ids.iter().map(|id| Event::Done(done(id)));
    [Event::Format(FORMAT)].into_iter().chain(events).map(|event| event.to_line()).collect()
}

/// Opens a journal that holds `bytes`, finishes one more step, and reads it again.
fn reopened(bytes: &[u8]) -> (History, u64) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    fs::write(&path, bytes).unwrap();
    let (mut journal, _) = Journal::open(path.clone(), "7").unwrap();
    journal.append(&Event::Done(done("the next step")).to_line()).unwrap();
    let history = Journal::open(path.clone(), "7").unwrap().1;
    assert_eq!(history.done("the next step"), [done("the next step")]);
    (history, fs::metadata(path).unwrap().len())
}

fn ids() -> impl Strategy<Value = Vec<String>> {
    let numbered =
        |ids: Vec<String>| ids.iter().enumerate().map(|(n, id)| format!("{n}:{id}")).collect();
    vec("(?s).{0,12}", 1..12).prop_map(numbered)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_torn_journal_keeps_exactly_its_whole_lines(ids in ids(), cut: prop::sample::Index, zeros in 0..50_usize) {
        let lines = lines_of(&ids);
        let mut bytes = lines.concat();
        let cut = cut.index(bytes.len());
        bytes.truncate(cut);
        bytes.extend(vec![0; zeros]);
        let (history, _) = reopened(&bytes);
        let mut end = lines[0].len();
        for (id, line) in ids.iter().zip(&lines[1..]) {
            end += line.len();
            prop_assert_eq!(!history.done(id).is_empty(), end - 1 <= cut);
        }
    }

    #[test]
    fn damage_to_one_line_loses_no_other(ids in ids(), hit: prop::sample::Index, noise in vec(any::<u8>(), 0..200)) {
        let mut lines = lines_of(&ids);
        let hit = hit.index(ids.len());
        lines[hit + 1].splice(5..10, noise);
        let (history, _) = reopened(&lines.concat());
        for (_, id) in ids.iter().enumerate().filter(|(number, _)| *number != hit) {
            prop_assert_eq!(history.done(id), [done(id)]);
        }
    }

    #[test]
    fn noise_marks_nothing_as_done(noise in vec(any::<u8>(), 0..2000)) {
        prop_assert_eq!(reopened(&noise).0.done.len(), 1);
    }
}

#[test]
fn compaction_keeps_what_is_done() {
    let mut bytes = lines_of(&["once".to_owned()]).concat();
    let filler = Event::StepBegan { id: "always".to_owned(), start_ms: 1 }.to_line();
    bytes.extend(filler.repeat(COMPACT_AT_BYTES / filler.len() + 1));
    let (history, size) = reopened(&bytes);
    assert_eq!(history.done("once"), [done("once")]);
    assert!(size < 1000, "{size}");
}

#[test]
fn another_instance_has_no_history() {
    assert!(History::of(&[Event::Done(done("once"))], "8").done("once").is_empty());
}

#[test]
fn a_newer_format_is_refused() {
    let error = event::parse(b"{\"format\":2}\n").unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}
