# Data sources compute and read. Only provisioners write to the cloud.

# Whoever shares the state shares the key.
resource "random_bytes" "key_seed" {
  length = 32
}

data "external" "check" {
  program = ["bootpack", "terraform", "check"]
  query   = { version = local.version, settings = local.settings }
}

check "settings" {
  assert {
    condition     = data.external.check.result.warnings == ""
    error_message = data.external.check.result.warnings
  }
}

locals {
  signing = { store = local.store, seed = random_bytes.key_seed.base64, module_id = local.module_id }
}

# When an input of data.external.stubs is unknown, Terraform reads it at apply, and a token from the
# plan may have expired by then. This input is always "", but it is unknown in just those plans, so
# the token is then read at apply too.
resource "terraform_data" "unknown_inputs" {
  input = substr(sha256(jsonencode([local.signing, local.settings])), 0, 0)
}

data "google_client_config" "plan" {
  depends_on = [terraform_data.unknown_inputs]
}

data "external" "stubs" {
  program = ["bootpack", "terraform", "stubs"]
  query   = merge(local.signing, { settings = local.settings, token = data.google_client_config.plan.access_token })

  depends_on = [data.external.check]
}

locals {
  reasons_to_publish = {
    folder     = data.external.stubs.result.folder
    bundles    = data.external.stubs.result.digests
    bucket     = google_storage_bucket.configs_bucket[*].self_link
    viewers    = [terraform_data.viewers.id, var.bucket_viewers]
    debug_file = var.debug_file
  }
}

# Does nothing but make a plan name the steps that change.
resource "terraform_data" "steps" {
  triggers_replace = jsondecode(data.external.stubs.result.steps)
}

# Holds the two data sources below back until apply whenever there is something to publish. A saved
# plan then works after its token has expired, and on another machine.
resource "terraform_data" "pending" {
  triggers_replace = local.reasons_to_publish
}

data "google_client_config" "apply" {
  depends_on = [terraform_data.pending]
}

data "external" "stage" {
  program = ["bootpack", "terraform", "stage"]
  query   = { settings = local.settings }

  depends_on = [terraform_data.pending]
}

locals {
  staged = merge(local.signing, { file = data.external.stage.result.file, token = data.google_client_config.apply.access_token })
}

resource "terraform_data" "publish" {
  triggers_replace = local.reasons_to_publish

  provisioner "local-exec" {
    interpreter = ["bootpack", "terraform"]
    command     = "publish"

    # Terraform never prints a provisioner's environment, but hides its errors if any of it is sensitive.
    environment = {
      BOOTPACK_TERRAFORM_QUERY = nonsensitive(jsonencode(merge(local.staged, { digests = data.external.stubs.result.digests })))
    }
  }

  depends_on = [google_storage_bucket.configs_bucket, google_storage_bucket_iam_member.own_bucket_viewer]
}

data "external" "audit" {
  program = ["bootpack", "terraform", "audit"]
  query   = local.staged

  depends_on = [terraform_data.publish]
}

check "objects" {
  assert {
    condition     = data.external.audit.result.lacking == ""
    error_message = <<-EOT
      New VMs cannot boot, because these were removed or changed:
      ${data.external.audit.result.lacking}

      To restore them, apply with this module's address in
      -replace=module.${var.bundle_name == "default" ? "NAME" : var.bundle_name}.terraform_data.publish
    EOT
  }
}

# Takes the module's bundles out of a bucket that is not its own, so that the bucket can be destroyed
# too. It is never replaced, only updated, so no change of a setting removes a bundle.
resource "terraform_data" "bundles" {
  input = merge(local.name, { store = local.store, module_id = local.module_id, signers = local.makes_bucket ? "" : data.external.stubs.result.signers })

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bootpack", "terraform"]
    command     = "remove-bundles"
    environment = { BOOTPACK_TERRAFORM_QUERY = jsonencode(self.input) }
  }

  depends_on = [terraform_data.publish]
}

# The first thing that a destroy reaches, so that a lock stops it with nothing of the module gone.
resource "terraform_data" "lock_guard" {
  triggers_replace = merge(local.name, { store = local.store })

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["bootpack", "terraform"]
    command     = "release"
    environment = { BOOTPACK_TERRAFORM_QUERY = jsonencode(self.triggers_replace) }
  }

  depends_on = [terraform_data.publish, terraform_data.bundles, terraform_data.steps]
}
