//! Which stub a node takes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::stub::Stub;

use super::visit::Greeting;
use crate::deadline::Deadline;
use crate::slurm_scripts::SlurmBucket;

/// Nodes are held meanwhile, so this is shorter than their lease.
const BUCKET_PATIENCE: Duration = Duration::from_secs(60);

/// The stubs that were given, or else those that Slurm has for the nodes that were asked so far.
pub struct Stubs {
    pub all: Vec<Stub>,
    are_given: bool,
    bucket: Option<SlurmBucket>,
    /// What was read from the bucket, by the path of the nodes' copy.
    deployed: HashMap<PathBuf, String>,
}

impl Stubs {
    pub fn new(given: Vec<Stub>, bucket: Option<SlurmBucket>) -> Self {
        Self { are_given: !given.is_empty(), all: given, bucket, deployed: HashMap::new() }
    }

    /// Replaces the node's copy of its script, which may be stale, with the one in Slurm's bucket.
    pub fn refresh(&mut self, node: &mut Greeting) -> Result<()> {
        let (Some(bucket), [copy]) = (&self.bucket, &node.script_paths[..]) else { return Ok(()) };
        if !self.deployed.contains_key(copy) {
            let script = bucket.script(copy, Deadline::after(BUCKET_PATIENCE))?;
            self.deployed.insert(copy.clone(), String::from_utf8_lossy(&script).into_owned());
        }
        node.script = self.deployed[copy].clone();
        Ok(())
    }

    /// The place of the node's stub, or why the node must be skipped.
    pub fn choose(&mut self, node: &Greeting) -> Result<usize, String> {
        if node.bundles.is_empty() {
            return Err("no bundle has run on it".to_owned());
        }
        if self.are_given { self.choose_given(node) } else { self.take_deployed(node) }
    }

    fn choose_given(&self, node: &Greeting) -> Result<usize, String> {
        let runs = node.bundles.join(" and ");
        let is_run = |place: &usize| node.has_run(self.all[*place].bundle());
        let has_needless_role =
            |stub: &Stub| stub.bundle().split_once('@').is_some_and(|(name, _)| node.has_run(name));
        match (0..self.all.len()).filter(is_run).collect::<Vec<_>>()[..] {
            [place] => Ok(place),
            [] if self.all.iter().any(has_needless_role) => {
                Err(format!("it runs {runs}, which has no role; give a stub made without --role"))
            }
            [] => Err(format!("it runs {runs}, and no stub was given for that")),
            _ => Err(format!("it runs {runs}; roll those out one at a time")),
        }
    }

    fn take_deployed(&mut self, node: &Greeting) -> Result<usize, String> {
        let stub = match node.script_paths.len() {
            0 => Err("Slurm keeps no start-up script on it"),
            1 => Stub::parse(node.script.as_bytes()).ok_or("its script from Slurm is no stub"),
            _ => Err("Slurm keeps the scripts of several nodesets on it"),
        };
        let stub = stub.map_err(|why| format!("{why}; give its stub with --stub FILE"))?;
        if !node.has_run(stub.bundle()) {
            let runs = node.bundles.join(" and ");
            return Err(format!(
                "it runs {runs}, and its stub from Slurm is for {}",
                stub.bundle()
            ));
        }
        // The whole text is compared, so that no node is sent what another node has said.
        Ok(self.all.iter().position(|known| *known == stub).unwrap_or_else(|| {
            self.all.push(stub);
            self.all.len() - 1
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STUB: &str = include_str!("../../../tests/fixtures/format-2/boot.sh");

    fn stub_for(bundle: &str) -> Stub {
        let own = Stub::parse(STUB.as_bytes()).unwrap();
        let text = STUB.replacen(&format!("for {}.", own.bundle()), &format!("for {bundle}."), 1);
        Stub::parse(text.as_bytes()).unwrap()
    }

    fn node(bundle: &str, scripts: &[&str]) -> Greeting {
        Greeting {
            bundles: vec![bundle.to_owned()],
            script_paths: vec![PathBuf::new(); scripts.len()],
            script: scripts.concat(),
            ..Greeting::default()
        }
    }

    #[test]
    fn with_no_stub_given_a_node_takes_its_own_from_slurm() {
        let [cpu, gpu] = ["hpc/cpu", "hpc/gpu"].map(|bundle| stub_for(bundle).text);
        let mut stubs = Stubs::new(Vec::new(), None);
        assert_eq!(stubs.choose(&node("hpc/cpu", &[&cpu])), Ok(0));
        assert_eq!(stubs.choose(&node("hpc/gpu", &[&gpu])), Ok(1));
        assert_eq!(stubs.choose(&node("hpc/cpu", &[&cpu])), Ok(0));
        for (scripts, why) in [
            (&[][..], "no start-up script"),
            (&["#!/bin/bash\n"], "is no stub"),
            (&[&cpu, &gpu], "several nodesets"),
            (&[&gpu], "is for hpc/gpu"),
        ] {
            assert!(stubs.choose(&node("hpc/cpu", scripts)).unwrap_err().contains(why), "{why}");
        }
    }

    #[test]
    fn a_given_stub_must_be_for_the_bundle_and_role_that_the_node_runs() {
        let mut stubs = Stubs::new(vec![stub_for("hpc/cpu@compute")], None);
        let deployed = stub_for("hpc/cpu").text;
        assert_eq!(stubs.choose(&node("hpc/cpu@compute", &[&deployed])), Ok(0));
        let refusal = stubs.choose(&node("hpc/cpu", &[&deployed])).unwrap_err();
        assert!(refusal.contains("without --role"), "{refusal}");
    }
}
