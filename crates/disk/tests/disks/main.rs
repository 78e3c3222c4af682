//! Writes and wipes disk files, and has other people's tools judge the results.
#![cfg(test)]

mod esp;
mod fixtures;
mod memory;
mod reuse;
mod volumes;
mod wipe;
mod write;
