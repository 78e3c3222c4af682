//! Node lists, matching flavors to nodes, and address allocation.
