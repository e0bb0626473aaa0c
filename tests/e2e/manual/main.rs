//! The manual's examples are run, compiled or parsed, and its links are followed.

mod commands;
mod error_codes;
mod import_circles;
mod recordings;
mod secrets;

use std::fs;
use std::path::{Path, PathBuf};

use bootpack_tests::cloud::Cloud;
use bootpack_tests::{Finished, Machine, author, tools};
use clap::Parser;
use regex::Regex;

fn pages() -> Vec<(PathBuf, String)> {
    let top = tools::checkout();
    let walk = walkdir::WalkDir::new(&top).max_depth(3).into_iter();
    let files =
        walk.filter_entry(|entry| entry.file_name() != "target").map(|it| it.unwrap().into_path());
    let pages = files.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    let pages: Vec<_> =
        pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect();
    assert!(pages.len() > 10);
    pages
}

/// The fenced blocks in one language, without the indentation of a list that holds them.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let fence = Regex::new(&format!(r"(?ms)^( *)```{language}\n(.*?)^ *```")).unwrap();
    let unindent = |block: regex::Captures| {
        block[2]
            .lines()
            .map(|line| format!("{}\n", line.strip_prefix(&block[1]).unwrap_or(line)))
            .collect()
    };
    fence.captures_iter(page).map(unindent).collect()
}

fn commands(page: &str) -> Vec<String> {
    blocks(page, "sh").concat().replace("\\\n", " ").lines().map(str::to_owned).collect()
}

#[test]
fn the_first_cluster_comes_up_as_its_page_says() {
    let page = fs::read_to_string(tools::checkout().join("docs/guides/first-cluster.md")).unwrap();
    let cloud = Cloud::start();
    // Only the page's own bucket_viewers may let the VMs in.
    cloud.set_project_roles(bootpack_tests::cloud::VM_ACCOUNT, &[]);
    let author = author!(cloud.author_env());
    author.write("cluster.yaml", &blocks(&page, "yaml")[0]);
    let bin = Path::new(env!("CARGO_BIN_EXE_bootpack")).parent().unwrap();

    for command in commands(&page) {
        if command.starts_with("gcloud compute instances create node-1 node-2") {
            for vm in ["node-1", "node-2"].map(|name| cloud.add_vm(name)) {
                vm.set_label("ghpc_deployment", "first");
                vm.enable_guest_attributes();
                let stub = fs::read_to_string(author.path("stub.sh")).unwrap();
                Machine::start(vm.env()).boot(&stub).success().says("Scratch space is ready");
            }
        } else {
            let script = format!("PATH={bin:?}:$PATH; {command}");
            Finished::of(author.program("bash").args(["-c", &script])).success();
        }
    }

    assert_eq!(
        cloud.requests().iter().filter(|it| it.mentions("node-2/getGuestAttributes")).count(),
        1
    );
    assert_eq!(cloud.bucket_names(), [""; 0]);
}

#[test]
fn every_command_line_is_one_that_bootpack_accepts() {
    let word = Regex::new(r#"(?:'[^']*'|"[^"]*"|[^\s'"])+"#).unwrap();
    let mut parsed = 0;
    for (path, page) in pages() {
        for command in commands(&page).iter().filter(|line| line.starts_with("bootpack ")) {
            let words = word.find_iter(command).map(|word| word.as_str().replace(['"', '\''], ""));
            let words = words.take_while(|word| !word.starts_with(['#', '>', '|', '&']));
            if let Err(error) = bootpack::cli::Cli::try_parse_from(words) {
                panic!("{}: {command}\n{error}", path.display());
            }
            parsed += 1;
        }
    }
    assert!(parsed > 20);
}

#[test]
fn every_spec_in_the_manual_compiles() {
    let author = author!();
    let source = Regex::new(r"\bsource: ([\w./-]+)").unwrap();
    let mut compiled = 0;
    for (path, page) in pages() {
        for block in blocks(&page, "yaml") {
            let spec = match block.lines().find(|line| !line.starts_with('#')).unwrap() {
                // A part of a blueprint, whose other modules and variables the page leaves out.
                first if first.trim_start().starts_with("- id:") => continue,
                first if first.starts_with("- ") => format!("runners:\n{block}"),
                _ => block,
            };
            for file in source.captures_iter(&spec).filter(|file| !file[1].starts_with('/')) {
                author.write(&format!("a/b/{}", &file[1]), "- hosts: localhost\n");
            }
            author.write("a/b/spec.yaml", &spec);
            println!("{}:\n{spec}", path.display());
            author.run(&["plan", "a/b/spec.yaml"]).success();
            compiled += 1;
        }
    }
    assert!(compiled > 3);
}

#[test]
fn the_format_page_s_step_is_a_step() {
    let page =
        fs::read_to_string(tools::checkout().join("docs/reference/bundle-format.md")).unwrap();
    let step: bootpack_bundle::Step = serde_json::from_str(&blocks(&page, "json")[0]).unwrap();
    assert!(step.is_runner());
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        for link in link.captures_iter(&page) {
            let target =
                if link[1].is_empty() { path.clone() } else { path.with_file_name(&link[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !link.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", path.display(), &link[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
