//! YAML and JSON as a tree with positions.
