//! Node lists that pass a limit.

use super::{Oversized, each};

const HEADINGS: &str = "name,bmc_address,user,password,mac";

pub fn node_lists() -> Vec<Oversized> {
    let case = Oversized::node_list;
    let doubling = each(1..40, |n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    vec![
        case("a large list", "#".repeat(17 << 20), &["larger than 16 MiB; split it"]),
        case("a list's aliases", format!("a0: &a0 x\n{doubling}"), &["aliases written out", "64 MiB"]),
        case("many nodes", format!("[{}{{}}]", "{},".repeat(50_000)), &["more than 50000 nodes; split it"]),
    ]
}

pub fn slow_node_lists() -> Vec<Oversized> {
    let case = Oversized::node_list;
    let wide = format!("{HEADINGS}{}\n{}", ",x".repeat(100_000), "n,,,\n".repeat(1000));
    vec![
        case("many cells", format!("{HEADINGS}\n{}", ",".repeat(15 << 20)), &["more than 2000000 cells"]),
        case("many rows", format!("{HEADINGS}\n{}", "n\n".repeat(7 << 20)), &["336 MiB of memory; split it"]),
        case("many columns", wide, &["336 MiB of memory; split it"]),
        case("many mistakes", format!("[{}0]", "0,".repeat(1_000_000)), &["only 1000 problems are shown"]),
    ]
}
