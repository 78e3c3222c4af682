//! The API's wire types, and a typed client.

mod access;
mod calls;
mod hardware;
mod node_list;
mod patience;
mod ports;
mod stacks;
mod transport;
pub mod wire;

pub use patience::Patience;
pub use transport::{Client, Error, LOCAL_NAME};
