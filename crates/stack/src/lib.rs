//! Plans Heat stacks and carries the plans out.
