//! The built-in options, each lowered to steps.

mod agents;
mod ansible;
mod builders;
mod docker;
mod gcloud;
mod gpu_network;
mod local_ssd;
mod lustre;
mod proxy;
mod rdma;
mod ssh;
mod vendor;

use anyhow::{Context, Result};
use bootpack_bundle::{BundleStage, Step};
pub use docker::WORLD_WRITABLE_DOCKER_STEP;
pub use ssh::UNCHECKED_HOST_KEYS_STEP;

use crate::lower::packer::Packer;
use crate::spec::Spec;

/// The steps of every option that is set, in the Cluster Toolkit's order, which runners and the
/// options themselves rely on. `needs_ansible` says whether the bundle's runners do.
pub fn steps(spec: &Spec, needs_ansible: bool, packer: &mut Packer) -> Result<Vec<Step>> {
    let options = &spec.options;
    let lowered = [
        ("http_proxy", proxy::steps(options)),
        ("set_ofi_cloud_rdma_tunables", rdma::tunables(options)),
        ("install_cloud_rdma_drivers", rdma::drivers(options)),
        ("the monitoring agent", Ok(agents::steps(options))),
        ("install_ansible", ansible::steps(options, needs_ansible, packer)),
        ("local_ssd_filesystem", local_ssd::steps(spec)),
        ("managed_lustre", lustre::steps(options)),
        ("configure_ssh_host_patterns", ssh::steps(spec)),
        ("docker", docker::steps(options)),
        ("enable_gpu_network_wait_online", gpu_network::steps(options)),
        ("the gcloud wrapper", gcloud::steps(options)),
    ];
    let mut steps = Vec::new();
    for (setting, lowered) in lowered {
        steps.extend(lowered.context(setting)?);
    }
    Ok(steps)
}

/// The steps that follow the author's runners. They remove from an image what belongs only to the
/// VM that built it.
pub fn closing_steps(spec: &Spec) -> Result<Vec<Step>> {
    let baked = spec.options.docker.iter().filter(|_| spec.stage == BundleStage::Image);
    baked.map(docker::remove_identity).collect()
}

#[cfg(test)]
mod tests;
