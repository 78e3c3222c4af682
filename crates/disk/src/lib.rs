//! Image manifests, the disk writer, partition tables, config drives and wiping.
