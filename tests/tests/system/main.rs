//! The server, the command line and the lab together.
#![cfg(test)]

mod access;
mod api;
mod backup;
mod cluster;
mod crashes;
mod dashboard;
mod faults;
mod formats;
mod hardware;
mod hot;
mod images;
mod ironic;
mod ironic_lab;
mod limits;
mod manners;
mod metadata;
mod node_lists;
mod nodes;
mod one_boot;
#[path = "../../../crates/store/tests/store/postgres.rs"]
mod postgres;
mod qemu;
mod refusals;
mod rolls;
mod running;
mod secrets;
mod stacks;
mod tls;
mod updates;
mod why;
mod writing;

use serde_json::Value;
use undercroft_tests::{Site, project};

/// Puts the demo's templates in the site's directory, with `edit` applied to their text.
fn write_overcloud(site: &Site, edit: impl Fn(String) -> String) {
    for file in ["overcloud.yaml", "compute.yaml"] {
        site.write(
            file,
            edit(std::fs::read_to_string(project(&format!("config/overcloud/{file}"))).unwrap()),
        );
    }
}

/// `-t FILE`, for one of these tests' own templates.
fn template(file: &str) -> String {
    format!("-t {}", project(&format!("tests/templates/{file}")))
}

/// Creates the stack `s` of that many polling servers, and gives their nodes in order.
fn create_computes(site: &Site, count: usize, options: &str) -> Vec<String> {
    let computes = template("computes.yaml");
    site.run(&format!("stack create s {computes} --scale NovaCompute={count} --wait {options}")).succeeded();
    site.servers("s").into_values().collect()
}

/// One resource of a plan.
#[track_caller]
fn planned<'p>(plan: &'p Value, name: &str) -> &'p Value {
    let found = plan["resources"].as_array().unwrap().iter().find(|resource| resource["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {plan:#}"))
}

/// The nodes that a plan erases, sorted.
fn erased(plan: &Value) -> Vec<&str> {
    let mut nodes =
        Vec::from_iter(plan["resources"].as_array().unwrap().iter().filter_map(|r| r["erases"].as_str()));
    nodes.sort_unstable();
    nodes
}

const NO_NODES: [&str; 0] = [];
