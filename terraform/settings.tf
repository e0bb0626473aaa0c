# Generated from compiler/src/spec/keys. To change it, see docs/contributors/contributing.md.
locals {
  # Sensitive only to keep megabytes of content, and any proxy password, out of the plan.
  settings = sensitive(jsonencode({
    project_id                     = var.project_id
    deployment_name                = var.deployment_name
    region                         = var.region
    labels                         = var.labels
    gcs_bucket_path                = var.gcs_bucket_path
    bucket_viewers                 = var.bucket_viewers
    debug_file                     = var.debug_file
    signing_key                    = var.signing_key
    bundle_name                    = var.bundle_name
    bundle_role                    = var.bundle_role
    bundle_stage                   = var.bundle_stage
    accepted_findings              = var.accepted_findings
    base                           = var.base
    constraints                    = var.constraints
    http_proxy                     = var.http_proxy
    http_no_proxy                  = var.http_no_proxy
    set_ofi_cloud_rdma_tunables    = var.set_ofi_cloud_rdma_tunables
    install_cloud_rdma_drivers     = var.install_cloud_rdma_drivers
    install_cloud_ops_agent        = var.install_cloud_ops_agent
    install_stackdriver_agent      = var.install_stackdriver_agent
    install_ansible                = var.install_ansible
    compile_playbooks              = var.compile_playbooks
    ansible_virtualenv_path        = var.ansible_virtualenv_path
    ansible_version                = var.ansible_version
    ansible_wheels                 = var.ansible_wheels
    local_ssd_filesystem           = var.local_ssd_filesystem
    managed_lustre                 = var.managed_lustre
    configure_ssh_host_patterns    = var.configure_ssh_host_patterns
    docker                         = var.docker
    enable_gpu_network_wait_online = var.enable_gpu_network_wait_online
    compute_endpoint_version       = var.compute_endpoint_version
    gcloud_path_override           = var.gcloud_path_override
    package_mirrors                = var.package_mirrors
    prune_removed                  = var.prune_removed
    script_downloads               = var.script_downloads
    live_hosts                     = var.live_hosts
    record_to                      = var.record_to
    pins_file                      = var.pins_file
    runners                        = var.runners
    enable_docker_world_writable   = var.enable_docker_world_writable
    install_docker                 = var.install_docker
    prepend_ansible_installer      = var.prepend_ansible_installer
  }))
}
