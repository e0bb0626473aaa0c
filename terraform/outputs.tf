# All but `steps` wait for the upload and for IAM, so that no VM starts before it can fetch its bundle.
#
# `format` tells a first plan that a script will not be null. Modules such as the Toolkit's remote
# desktop ask that to decide on a `for_each`.

output "startup_script" {
  description = "Startup script for the role and stage that bundle_role and bundle_stage choose."
  value       = format("%s", data.external.stubs.result.startup_script)
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "compute_startup_script" {
  description = "Startup script with the runners of the role compute, and those without a role."
  value       = format("%s", jsondecode(data.external.stubs.result.by_role).compute)
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "controller_startup_script" {
  description = "Startup script with the runners of the role controller, and those without a role."
  value       = format("%s", jsondecode(data.external.stubs.result.by_role).controller)
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "startup_scripts_by_role" {
  description = "Startup scripts for compute, controller and every other role that a runner names."
  value       = jsondecode(data.external.stubs.result.by_role)
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "public_key" {
  description = "PEM of the key that signs the bundles, for bootpack verify --key."
  value       = data.external.stubs.result.public_key
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "bundle_folder" {
  description = "gs:// folder of the bundles, for bootpack history, lock and unlock."
  value       = data.external.stubs.result.folder
  depends_on  = [terraform_data.publish, terraform_data.lock_guard]
}

output "steps" {
  description = "A short digest of each step, by its id. A plan shows those that change."
  value       = jsondecode(data.external.stubs.result.steps)
}
