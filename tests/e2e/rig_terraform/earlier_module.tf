resource "random_id" "resource_name_suffix" {
  byte_length = 4
}

resource "google_storage_bucket" "configs_bucket" {
  count = 1

  name                        = format("hpc-startup-scripts-%s", random_id.resource_name_suffix.hex)
  project                     = "demo"
  location                    = "us-central1"
  storage_class               = "REGIONAL"
  uniform_bucket_level_access = true
}

resource "google_storage_bucket_iam_binding" "viewers" {
  bucket  = google_storage_bucket.configs_bucket[0].name
  members = ["user:old@example.com"]
  role    = "roles/storage.objectViewer"
}

resource "google_storage_bucket_object" "scripts" {
  for_each = toset(["old.sh"])

  bucket  = google_storage_bucket.configs_bucket[0].name
  name    = each.key
  content = "true"
}
