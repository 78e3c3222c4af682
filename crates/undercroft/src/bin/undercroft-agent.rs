//! PID 1 of the deploy ramdisk.

fn main() {
    undercroft_agent::pid1()
}
