"""From a dataset on disk to a manifest, an image store, a cohort and its splits."""
