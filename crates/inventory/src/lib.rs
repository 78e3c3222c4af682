//! Node lists, matching flavors to nodes, and address allocation. No IO.

mod addresses;
mod fit;
mod matching;
mod node_list;

pub use addresses::{Allocator, PoolExhausted};
pub use fit::Demand;
pub use matching::{Shortage, assign};
pub use node_list::{ListedNode, NodeList, Problem, read_node_list};
