//! `publish --note`, and `verify` with several keys.

use bootpack_tests::Finished;
use serde_json::json;

use crate::{Audit, FOLDER, shell};

#[test]
fn a_note_is_signed_with_its_commit_and_changes_no_stub() {
    let audit = Audit::new();
    let plain = audit.publish(&json!({"runners": [shell("a.sh", "true")]}));
    let publish = |note: &str| {
        let args = ["publish", "spec.json", "--store", "gs://site", "--note", note];
        assert_eq!(audit.author.run(&args).success().stdout, plain.stub);
    };
    let sh =
        |script| Finished::of(audit.author.program("bash").args(["-ec", script])).success().stdout;
    publish("before git \x1b[2J");
    let commit = sh(
        "git init -q; git add spec.json; git -c user.name=a -c user.email=a@x.test commit -qm a; git rev-parse HEAD",
    );
    publish("clean");
    publish("clean");
    sh("echo >>spec.json");
    publish("edited");

    let notes =
        audit.view(&["history", FOLDER, "--json"]).success().json()["bundles"][0]["notes"].take();
    let note = |text, commit: Option<&str>, changes| json!({"text": text, "commit": commit, "uncommitted_changes": changes});
    let commit = Some(commit.trim());
    assert_eq!(
        notes,
        json!([
            note("before git \x1b[2J", None, false),
            note("clean", commit, false),
            note("edited", commit, true)
        ])
    );
    for command in ["history", "inspect"] {
        audit.view(&[command, &plain.url()]).success().says("edited (commit ").never_says("\x1b");
    }

    // Whoever can write to the bucket cannot make a note count for another bundle.
    let other = audit.publish(&json!({}));
    let stored = audit.cloud.list(FOLDER).into_iter().filter(|url| url.contains("/note-"));
    stored.for_each(|url| {
        audit.cloud.put(&url.replace(&plain.digest, &other.digest), audit.cloud.get(&url).unwrap())
    });
    audit
        .view(&["inspect", &other.url()])
        .success()
        .says("is about another bundle")
        .never_says("edited");

    audit.author.run(&["destroy", FOLDER, "--yes"]).success();
    assert!(audit.cloud.list(FOLDER).is_empty());
}

#[test]
fn any_of_several_keys_proves_the_signer() {
    let audit = Audit::new();
    let url = audit.publish(&json!({})).url();
    for name in ["old", "older"] {
        audit.viewer.run(&["key", "new", name]).success();
        audit
            .viewer
            .write(&format!("{name}.pub"), audit.view(&["key", "show", "--key", name]).stdout);
    }
    let verify =
        |second| audit.view(&["verify", &url, "--key", "old.pub", "--key", second, "--json"]);
    assert_eq!(verify("key.pub").success().json()["signer_proven"], true);
    assert_eq!(verify("older.pub").failure().json()["signer_proven"], false);
}

#[test]
fn a_note_that_version_0_2_stored_still_opens() {
    let store = bootpack_tests::tools::checkout().join("tests/fixtures/note-1");
    let history = bootpack_tests::author!().run(&["history", store.to_str().unwrap(), "--json"]);
    let note = history.success().json()["bundles"][0]["notes"][0].take();
    assert_eq!(note["text"], "Raise the limit");
    assert_eq!(note["commit"].as_str().unwrap().len(), 40);
}
