//! Undercroft beside its peers, on the same work in one run. `docs/performance.md` gives the methods.
//!
//! `cargo xtask bench` starts this in network and process namespaces of its own, so no peer can reach out, or outlive it.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that goes wrong has no figure to give")]

mod api;
mod boot;
mod dhcp;
mod http;
mod images;
mod ironic;
mod measure;
mod network;
mod stacks;
mod tftp;

use std::path::PathBuf;

const BENCHMARKS: [(&str, fn()); 11] = [
    ("write", images::write),
    ("memory", images::memory),
    ("share", images::share),
    ("boot", boot::run),
    ("dhcp", dhcp::run),
    ("tftp", tftp::run),
    ("api", api::run),
    ("plan", stacks::plan),
    ("chain", stacks::chain),
    ("deploy", || stacks::deploy(&[1000])),
    ("scale", || stacks::deploy(&[1000, 10_000])),
];

fn main() {
    let interfaces = measure::sh("ip -oneline link");
    assert_eq!(interfaces.lines().filter(|line| line.contains(",UP")).count(), 0, "use `cargo xtask bench`");
    measure::sh("ip link set lo up");

    let asked = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument != "--bench"));
    let known = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = asked.iter().find(|name| !known.contains(&name.as_str())) {
        panic!("there is no benchmark {unknown}; choose from {}", known.join(", "));
    }
    for (name, run) in BENCHMARKS {
        // `scale` includes `deploy`.
        if asked.iter().any(|asked| asked == name) || (asked.is_empty() && name != "deploy") {
            println!("\n{name}");
            run();
        }
    }
}

fn under(variable: &str, path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"))).join(path)
}

fn corpus(path: &str) -> PathBuf {
    under("UNDERCROFT_CORPUS", path)
}

/// A program of Ironic's or Heat's virtualenv.
fn python_peer(program: &str) -> PathBuf {
    under("UNDERCROFT_PEERS", "bin").join(program)
}
