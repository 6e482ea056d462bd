"""Task manifests, snapshots and environments."""
