//! Image downloads, conversion and import, and the chunk store.

mod allow_list;
pub mod boot;
pub mod checksum;
mod collect;
mod copy;
pub mod download;
mod error;
mod filesystem;
mod format;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod partition;
mod qcow2;
mod source;
mod store;
mod unpack;

pub use allow_list::AllowList;
pub use collect::{Collected, Collector, Hold};
pub use copy::Export;
pub use error::Error;
pub use format::{Expected, Format};
pub use partition::whole_disk;
pub use store::{ChunkStore, Imported};
