//! Node lists, inspection rules, matching flavors to nodes, and address allocation. No IO.

mod addresses;
mod disks;
mod extra_specs;
mod fit;
mod hints;
mod inspection;
mod matching;
mod node_list;
mod rules;

pub use addresses::{Allocator, NodeAddresses, PoolExhausted};
pub use disks::{reported_choice, root_disk};
pub use extra_specs::flavor_from_extra_specs;
pub use fit::Demand;
pub use hints::Hints;
pub use inspection::learn;
pub use matching::{Shortage, assign};
pub use node_list::{Import, NodeList, export_nodes};
pub use rules::Rule;
