//! The whole product against other people's templates and programs.
#![cfg(test)]

mod boot_paths;
mod dashboard;
mod debian;
mod heatclient;
mod inputs;
mod ironic_clients;
mod metrics;
mod openapi;
mod os_collect_config;
mod overcloud;
mod package;
mod partition_image;
mod render;
mod template_sets;

use std::path::PathBuf;

fn under(variable: &str, path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).join(path)
}

fn corpus(path: &str) -> PathBuf {
    under("UNDERCROFT_CORPUS", path)
}

fn peer(program: &str) -> PathBuf {
    under("UNDERCROFT_PEERS", "bin").join(program)
}
