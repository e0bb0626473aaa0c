//! Seeded sequences of publishing, booting, killing, rebooting and going back.

use std::time::Duration;

use bootpack_bundle::report::State;
use serde_json::{Value, json};

use crate::site::*;

const SEEDS: u64 = 6;
const ACTS: usize = 25;
const PATHS: usize = 4;
/// Prints each file, and `none` for one that is missing.
const SHOW_FILES: &str = "for n in 0 1 2 3; do cat /srv/f$n/file 2>/dev/null || echo none; done";

struct Bundle {
    stub: String,
    /// What each path must hold after a success. `None` where the bundle does not write it.
    files: Vec<Option<String>>,
}

/// Each path keeps one way of being written, and varies in its version, its `run` and whether it is there.
fn publish(site: &Site, random: &mut fastrand::Rng) -> Bundle {
    let files: Vec<_> = (0..PATHS)
        .map(|_| (random.u8(..6) > 0).then(|| format!("v{}\n", random.u8(..3))))
        .collect();
    let runner = |(number, text): (usize, &Option<String>)| -> Option<Value> {
        let (text, folder) = (text.as_deref()?, format!("/srv/f{number}"));
        let script = format!(
            "mkdir -p {folder}; echo half >{folder}/file; sleep 0.01; printf '{text}' >{folder}/file"
        );
        let runner = match number {
            0 => data(&format!("{folder}/file"), text),
            1 | 2 => shell(&format!("script-{number}"), &script),
            _ => {
                site.author.write(&format!("{}/file", text.trim()), text);
                json!({"type": "data", "destination": folder, "source": text.trim()})
            }
        };
        Some(if random.u8(..4) > 0 { once(runner) } else { runner })
    };
    Bundle {
        stub: site.publish(&files.iter().enumerate().filter_map(runner).collect::<Vec<_>>()),
        files,
    }
}

/// Stops the run once it has printed some lines, by a kill or by the machine going down.
fn interrupt(site: &mut Site, stub: &str, random: &mut fastrand::Rng) {
    use std::io::{BufRead, BufReader};

    let mut boot = site.start(stub);
    BufReader::new(boot.stdout.as_mut().unwrap())
        .lines()
        .take(random.usize(1..=PATHS + 1))
        .for_each(drop);
    std::thread::sleep(Duration::from_micros(random.u64(..12_000)));
    match random.bool() {
        true => drop(site.machine.sh("pkill -KILL -f 'boot [-]-store'")),
        false => site.machine.reboot(),
    }
    finish(boot);
}

#[test]
fn whenever_a_boot_reports_success_the_files_are_those_of_the_bundle_that_it_names() {
    let mut checked = 0;
    for seed in 0..SEEDS {
        let (mut site, mut random) = (Site::new(), fastrand::Rng::with_seed(seed));
        let (mut bundles, mut current, mut story) =
            (vec![publish(&site, &mut random)], 0, Vec::new());
        for _ in 0..ACTS {
            let act = ["publish", "roll back", "roll back", "reboot", "boot"][random.usize(..5)];
            match act {
                "publish" => {
                    bundles.push(publish(&site, &mut random));
                    current = bundles.len() - 1;
                }
                "roll back" => current = random.usize(..bundles.len()),
                "reboot" => site.machine.reboot(),
                _ => {}
            }
            let is_interrupted = random.u8(..3) == 0;
            story.push((act, current, is_interrupted));
            if is_interrupted {
                interrupt(&mut site, &bundles[current].stub, &mut random);
            } else {
                site.machine.boot(&bundles[current].stub).success();
            }
            let status = site.status();
            if status.state != State::Succeeded {
                assert!(is_interrupted, "seed {seed}: {story:?}: {status:?}");
                continue;
            }
            let named = bundles
                .iter()
                .find(|it| it.stub.contains(&status.runs[0].digest.to_string()))
                .unwrap();
            let found = site.machine.sh(SHOW_FILES).stdout;
            let is_right = |(found, wanted): (&str, &Option<String>)| {
                wanted.as_ref().is_none_or(|it| it == found)
            };
            assert!(
                found.split_inclusive('\n').zip(&named.files).all(is_right),
                "seed {seed}: {story:?}: {found} for {:?}",
                named.files
            );
            checked += 1;
        }
    }
    assert!(checked >= SEEDS as usize * ACTS / 2, "only {checked} successes");
}
