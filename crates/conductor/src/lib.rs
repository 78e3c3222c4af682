//! Drives each node through its states.
