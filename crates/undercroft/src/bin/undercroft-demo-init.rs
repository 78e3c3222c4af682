//! The init of the lab's demo images.

fn main() {
    undercroft_lab::guest::pid1()
}
