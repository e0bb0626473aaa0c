//! The built-in options, each lowered to steps.

use anyhow::{Result, bail};
use bootpack_bundle::Step;

use crate::lower::Packer;
use crate::spec::Spec;

pub fn steps(spec: &Spec, _packer: &mut Packer) -> Result<Vec<Step>> {
    let options = &spec.options;
    let unbuilt = [
        ("http_proxy", options.proxy.is_some()),
        ("set_ofi_cloud_rdma_tunables", options.ofi_cloud_rdma_tunables),
        ("install_cloud_rdma_drivers", options.cloud_rdma_drivers),
        ("a monitoring agent", options.monitoring_agent.is_some()),
        ("install_ansible", options.ansible.install == Some(true)),
        ("local_ssd_filesystem", options.local_ssd.is_some()),
        ("managed_lustre", options.lustre_port.is_some()),
        ("configure_ssh_host_patterns", !options.ssh_host_patterns.is_empty()),
        ("docker", options.docker.is_some()),
        ("enable_gpu_network_wait_online", options.gpu_network_wait_online),
        ("compute_endpoint_version", options.compute_endpoint_version.is_some()),
        ("gcloud_path_override", options.gcloud_path_override.is_some()),
    ];
    match unbuilt.iter().find(|(_, set)| *set) {
        Some((name, _)) => bail!("{name} is not supported yet"),
        None => Ok(Vec::new()),
    }
}
