//! The whole product against other people's templates and programs.
#![cfg(test)]

mod boot_paths;
mod crashes;
mod dashboard;
mod debian;
mod failures;
mod heatclient;
mod inputs;
mod ironic_clients;
mod kexec;
mod limits;
mod metrics;
mod openapi;
mod os_collect_config;
mod overcloud;
mod package;
mod partition_image;
#[path = "../../../crates/store/tests/store/postgres.rs"]
mod postgres;
mod render;
mod template_sets;

use std::path::PathBuf;

use undercroft_tests::project;

/// The command that creates the stack `s` of servers that poll and signal.
fn create_computes(count: usize, image: &str) -> String {
    let template = project("tests/templates/computes.yaml");
    format!("stack create s -t {template} --scale NovaCompute={count} -P Image={image}")
}

fn under(variable: &str, path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).join(path)
}

fn corpus(path: &str) -> PathBuf {
    under("UNDERCROFT_CORPUS", path)
}

fn peer(program: &str) -> PathBuf {
    under("UNDERCROFT_PEERS", "bin").join(program)
}
