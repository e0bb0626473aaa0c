---
spec:
  requirements:
    services:
    - storage.googleapis.com
ghpc:
  inject_module_id: bundle_name
