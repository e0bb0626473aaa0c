//! What a bundle runs as root, gathered in one report.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use anyhow::Result;
use bootpack_bundle::{
    Action, Arch, Base, Blob, BundleKey, BundleStage, Constraints, Content, Digest, Manifest, Step,
    bail_with, layout,
};
use serde::Serialize;

use super::describe::{self, Description};
use super::downloads::{PinnedDownload, ScriptDownload};
use super::findings::{self, Finding, Kind};
use super::large_trees::LargeTrees;
use super::notes::{self, Note};
use super::recorded::coverage::{self, Coverage, Overview};
use super::search::{self, CarriedStub, Searched};
use super::step_kinds::{self, StepFacts};
use super::{Bundle, NO_SIGNER_CHECKED, SignerInfo, playbooks, spec_findings};
use crate::codes;
use crate::parallel;
use crate::text::{count, printable};

const THREADS: usize = 8;

#[derive(Serialize)]
pub struct Inspection {
    /// False for a spec. Its `digest`, `folder`, `signer` and `executables` are then stand-ins.
    pub published: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<String>,
    pub notes: Vec<Note>,
    pub bundle: BundleKey,
    pub digest: Digest,
    pub folder: String,
    pub stage: BundleStage,
    /// The signer that the bundle itself names.
    pub signer: SignerInfo,
    /// Always false: only `verify --key` checks who signed.
    pub signer_checked: bool,
    pub built_with: String,
    pub executables: BTreeMap<Arch, Blob>,
    pub base: Vec<Base>,
    pub constraints: Constraints,
    pub proxy: Option<String>,
    pub prune_removed: bool,
    pub findings: Vec<Finding>,
    pub steps: Vec<Description>,
    pub files: Vec<FileInfo>,
    /// Those that built-in steps install, and those that commands in scripts name.
    pub packages: BTreeSet<String>,
    /// Those that built-in steps fetch from, and those that appear in scripts and files.
    pub urls: BTreeSet<String>,
    /// The downloads that the signature covers.
    pub pinned: Vec<PinnedDownload>,
    /// The commands in scripts and files that download by themselves.
    pub unpinned: Vec<ScriptDownload>,
    /// The commands whose downloads a recording covers. They are not among `unpinned`.
    pub recorded: Vec<ScriptDownload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_downloads: Option<Overview>,
    #[serde(skip)]
    pub(super) manifest: Manifest,
    #[serde(skip)]
    pub(super) stubs: Vec<CarriedStub>,
    #[serde(skip)]
    pub(super) large_trees: LargeTrees,
    /// What abridging has taken from the report.
    #[serde(skip)]
    pub(super) left_out: Vec<String>,
}

#[derive(Serialize)]
pub struct FileInfo {
    pub step: String,
    pub path: String,
    /// Whether the file is run, and not only written.
    pub script: bool,
    pub size: Option<u64>,
    pub sha256: Option<Digest>,
    pub secret: Option<String>,
    #[serde(skip)]
    pub text: Option<String>,
    #[serde(skip)]
    pub summary: String,
}

/// `main` is the bundle of another role. What it has too is left out.
pub fn inspect(bundle: &Bundle, main: Option<&Manifest>) -> Result<Inspection> {
    let manifest = bundle.manifest();
    let known: HashMap<_, _> =
        main.iter().flat_map(|main| &main.steps).map(|step| (&step.id, step)).collect();
    let steps: Vec<_> =
        manifest.steps.iter().filter(|step| known.get(&step.id) != Some(step)).collect();
    let listed = parallel::try_map(&steps, THREADS, |step| bundle.listed(step))?;
    let contents = listed.iter().flat_map(|listed| {
        let is_script = StepFacts::of_step(&listed.step).argv.is_some();
        listed.contents().into_iter().map(move |(path, content)| (listed, is_script, path, content))
    });
    let contents: Vec<_> = contents.collect();
    let read = parallel::try_map(&contents, THREADS, |(listed, is_script, path, content)| {
        let (mut file, searched) = read_file(bundle, &listed.step, *is_script, path, content)?;
        // Thousands of files would bury the rest of the page.
        file.text.take_if(|_| listed.is_packed && searched.findings.is_empty());
        Ok((file, searched))
    })?;
    let mut searched = Searched::default();
    let mut files = Vec::with_capacity(read.len());
    let found = read.iter().map(|(file, found)| (file.step.as_str(), file.text.as_deref(), found));
    let mut large_trees = LargeTrees::among(&steps, found);
    for (file, mut found) in read {
        large_trees.take_from(&file.step, &mut found);
        files.push(file);
        searched.extend(found);
    }
    for (step, listed) in steps.iter().zip(&listed) {
        searched.extend(search::definition(step)?);
        for given in listed.actions().flat_map(|action| StepFacts::of(action).modes) {
            let finding = |kind| Finding::new(kind, &step.id, Some(&given.path), None);
            searched.findings.extend(findings::of_mode(&given).map(finding));
        }
        if step.action.task().is_some() && !step.action.packages().is_empty() {
            searched.findings.push(Finding::new(Kind::PackageInstall, &step.id, None, None));
        }
    }
    let Searched { mut findings, urls, packages, unpinned, stubs } = searched;
    playbooks::drop_accounted_for(&mut findings, &manifest.steps);
    let task_lines: HashMap<_, _> =
        steps.iter().filter_map(|step| Some((&step.id, step.action.task()?.line))).collect();
    for finding in &mut findings {
        let line = finding.step.as_ref().and_then(|id| task_lines.get(id));
        finding.task_line = line.map(|line| *line as usize);
    }
    let has_password = manifest.proxy.as_ref().is_some_and(|proxy| proxy.password().is_some());
    if has_password && main.is_none() {
        findings.insert(0, Finding::of_setting(Kind::Credential, "http_proxy"));
    }
    if let Some(spec) = bundle.spec {
        findings.extend(spec_findings::of(spec, &steps, main.is_none()));
    }
    findings.extend(manifest.script_downloads.iter().flat_map(coverage::private_replies));
    findings.sort_by_key(|finding| finding.kind);
    findings.dedup();
    let actions = || steps.iter().map(|step| &step.action);
    let mut urls = actions().flat_map(Action::urls).flat_map(findings::urls).chain(urls).collect();
    let mut packages =
        actions().flat_map(Action::packages).map(Into::into).chain(packages).collect();
    large_trees.add_to(&mut urls, &mut packages);

    Ok(Inspection {
        published: bundle.spec.is_none(),
        module: bundle.spec.and_then(|spec| spec.review.module.clone()),
        placeholders: if main.is_none() { bundle.placeholders() } else { Vec::new() },
        notes: notes::read(bundle, &bundle.store.list(&layout::bundle(&bundle.digest()))?),
        bundle: manifest.bundle.clone(),
        digest: bundle.digest(),
        folder: bundle.store.show(""),
        stage: manifest.stage,
        signer: (&manifest.signer).into(),
        signer_checked: false,
        built_with: manifest.built_with.bootpack.clone(),
        executables: manifest.executables.clone(),
        base: manifest.base.clone(),
        constraints: manifest.constraints.clone(),
        prune_removed: manifest.prune_removed,
        proxy: manifest.proxy.as_ref().map(|proxy| proxy.redacted_url()),
        findings,
        steps: steps.iter().copied().map(describe::step).collect(),
        files,
        packages,
        urls,
        pinned: steps.iter().copied().flat_map(PinnedDownload::of).collect(),
        unpinned,
        recorded: Vec::new(),
        script_downloads: manifest.script_downloads.as_ref().map(Overview::of),
        manifest: manifest.clone(),
        stubs,
        large_trees,
        left_out: Vec::new(),
    })
}

fn read_file(
    bundle: &Bundle,
    step: &Step,
    script: bool,
    path: &str,
    content: &Content,
) -> Result<(FileInfo, Searched)> {
    let secret = if let Content::Secret(version) = content { Some(version.clone()) } else { None };
    let (mut searched, text) = search::file(bundle, step, script, path, content)?;
    // A compiled playbook's text is never run. What it fetches and installs is found in its tasks.
    if step.is_compiled {
        searched = Searched { findings: searched.findings, ..Searched::default() };
    }
    let (sha256, size) = content.measure().unzip();
    let text = text.map(|text| bundle.without_passwords(&text));
    let (step, path, summary) = (step.id.clone(), path.to_owned(), step_kinds::content(content));
    Ok((FileInfo { step, path, script, size, sha256, secret, text, summary }, searched))
}

/// The content that is written to `path`. `STEP:PATH` picks among steps that write the same one.
pub fn file(bundle: &Bundle, wanted: &str) -> Result<Content> {
    let mut found = Vec::new();
    for step in &bundle.manifest().steps {
        for (path, content) in bundle.listed(step)?.contents() {
            let exact = format!("{}:{path}", step.id);
            if [&path, &exact].contains(&&wanted.to_owned()) {
                found.push((exact, content.clone()));
            }
        }
    }
    match &found[..] {
        [] => bail_with!(
            codes::NO_SUCH_FILE,
            "the bundle has no file {wanted:?}: `bootpack inspect` lists its files"
        ),
        [(_, content), others @ ..] if others.iter().all(|(_, other)| other == content) => {
            Ok(content.clone())
        }
        _ => {
            let names: Vec<_> = found.iter().map(|(name, _)| name).collect();
            bail_with!(codes::NO_SUCH_FILE, "several steps write {wanted:?}: pass one of {names:?}")
        }
    }
}

impl Inspection {
    /// Takes what the recordings cover out of the findings and the unpinned downloads.
    pub(super) fn account_for(&mut self, coverage: &Coverage) {
        let steps = self.manifest.steps.iter();
        let installers =
            steps.filter(|step| matches!(step.action, Action::Ensure(_)) || step.is_compiled);
        let installers: HashSet<_> = installers.map(|step| &step.id).collect();
        let run = self.files.iter().filter(|file| file.script || installers.contains(&file.step));
        let run: HashSet<_> = run.map(|file| (Some(&file.step), &file.path)).collect();
        let checks = self.manifest.steps.iter().filter(|step| step.is_check());
        let checks: HashSet<_> = checks.map(|step| Some(&step.id)).collect();
        let is_run = |finding: &Finding| {
            !checks.contains(&finding.step.as_ref())
                && finding
                    .file
                    .as_ref()
                    .is_none_or(|file| run.contains(&(finding.step.as_ref(), file)))
        };
        self.findings.retain_mut(|finding| {
            let is_run = is_run(finding);
            !coverage.settles(finding, is_run)
        });
        for download in &mut self.unpinned {
            download.reason = coverage.doubt(&download.finding, is_run(&download.finding));
        }
        self.recorded =
            self.unpinned.extract_if(.., |download| download.reason.is_none()).collect();
    }

    /// The head of the report, as labels and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let Self { signer, constraints, .. } = self;
        let mut facts = vec![
            ("Bundle", self.digest.to_string()),
            ("Store", self.folder.clone()),
            ("Signer", format!("{} key {}", signer.algorithm, signer.fingerprint)),
            ("Built with", format!("bootpack {}", self.built_with)),
        ];
        facts.extend(
            self.executables
                .iter()
                .map(|(arch, vm)| ("bootpack-vm", format!("{arch} {}", vm.sha256))),
        );
        if !self.published {
            facts = vec![("Bundle", "not published: this is what the spec gives".to_owned())];
        }
        facts.extend(self.notes.iter().map(|note| ("Note", note.to_string())));
        facts.extend(
            (self.stage == BundleStage::Image).then(|| ("Stage", "image build".to_owned())),
        );
        facts.extend(self.base.iter().map(|base| ("Base", base.to_string())));
        if *constraints != Constraints::default() {
            facts.push(("Constraints", serde_json::json!(constraints).to_string()));
        }
        facts.extend(self.proxy.clone().map(|proxy| ("Proxy", proxy)));
        facts.extend(self.prune_removed.then(|| ("Removed runners", "are undone".to_owned())));
        facts.extend(self.script_downloads.iter().flat_map(Overview::facts));
        facts
    }

    pub fn text(&self) -> String {
        let mut text = format!("{}: {}\n", self.bundle, count(self.steps.len(), "step"));
        for (label, value) in self.facts() {
            let _ = writeln!(text, "  {label:<12} {}", printable(&value));
        }
        text.extend(self.published.then_some(NO_SIGNER_CHECKED));
        text += &describe::placeholders(&self.placeholders);
        let findings = self.findings.iter().map(|it| {
            let level = format!("{:?}", it.level).to_lowercase();
            format!("{} ({}). {} [{level}: {}]", it.title, it.place(), it.comment(), it.kind.name())
        });
        section(&mut text, "Findings", findings);
        if !self.left_out.is_empty() {
            let title = "Left out of large trees, and shown by --all";
            section(&mut text, title, self.left_out.iter().cloned());
        }
        text += &format!("\nSteps\n{}", describe::list(&self.steps));
        for (title, script) in [("Scripts", true), ("Files", false)] {
            let files = self.files.iter().filter(|file| file.script == script);
            let digest =
                |file: &FileInfo| file.sha256.map(|sha256| sha256.short()).unwrap_or_default();
            section(
                &mut text,
                title,
                files.map(|it| format!("{:12}  {} ({})", digest(it), it.path, it.summary)),
            );
        }
        section(&mut text, "Packages", self.packages.iter().cloned());
        section(
            &mut text,
            "Pinned downloads, which the signature covers",
            self.pinned.iter().map(PinnedDownload::line),
        );
        if !self.recorded.is_empty() {
            section(
                &mut text,
                "Recorded downloads, which it covers too",
                self.recorded.iter().map(ScriptDownload::line),
            );
        }
        section(
            &mut text,
            "Downloads by scripts, which it does not cover",
            self.unpinned.iter().map(ScriptDownload::line),
        );
        section(&mut text, "Outside URLs", self.urls.iter().cloned());
        text
    }
}

fn section(text: &mut String, title: &str, lines: impl Iterator<Item = String>) {
    let lines: String = lines.map(|line| format!("  {}\n", printable(&line))).collect();
    *text += &format!("\n{title}\n{}", if lines.is_empty() { "  none\n" } else { &lines });
}
