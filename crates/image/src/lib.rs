//! Image import and the chunk store.

mod error;
mod format;
mod qcow2;
mod source;
mod store;

pub use error::Error;
pub use format::Format;
pub use store::{ChunkStore, Imported};
