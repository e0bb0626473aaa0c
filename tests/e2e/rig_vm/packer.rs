//! The Packer example, as far as it goes without the googlecompute plugin.

use bootpack_tests::{Finished, author, tools};

#[test]
fn packer_reads_the_example_and_its_spec_plans_a_bake_for_each_role() {
    let Some(packer) = tools::find("packer") else { return };
    let (author, example) = (author!(), tools::checkout().join("examples/packer"));
    let packer = |args: &[&str]| {
        let mut command = author.program(&packer);
        Finished::of(command.env("CHECKPOINT_DISABLE", "1").args(args).arg(&example)).success()
    };
    packer(&["fmt", "-check", "-diff"]);
    packer(&["validate", "-syntax-only"]);
    packer(&["inspect"]).says("var.stub").says("googlecompute.node");

    let spec = example.join("cluster.yaml");
    let bake = |role| {
        let plan = ["plan", spec.to_str().unwrap(), "--stage", "image", "--role", role];
        author.run(&plan).success().says("install-tools.sh").never_says("local-ssd.filesystem")
    };
    bake("controller").says("install-database.sh");
    bake("compute").never_says("install-database.sh").never_says("make-scratch.sh");
}
