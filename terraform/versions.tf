terraform {
  required_version = ">= 1.10"

  required_providers {
    external = {
      source  = "hashicorp/external"
      version = ">= 2.3"
    }
    google = {
      source  = "hashicorp/google"
      version = ">= 6.41"
    }
    random = {
      source  = "hashicorp/random"
      version = ">= 3.6"
    }
  }
}

locals {
  # The bootpack on PATH must have the same first two numbers.
  version = "0.3.0"
}
