//! Image manifests, the disk writer, partition tables, config drives and wiping.

mod body;
mod config_drive;
mod copy;
mod device;
mod erase;
mod error;
mod esp;
mod fetch;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gpt;
mod manifest;
mod mark;
mod partition;
mod places;
mod table;
mod wipe;
mod writer;

pub use config_drive::read_config_drive;
pub use device::Device;
pub use erase::CommandSet;
pub use error::{Error, TableError};
pub use esp::{Esp, Loader};
pub use fetch::ChunkSource;
pub use manifest::{CHUNK_BYTES, MAX_CHUNK_BYTES, MAX_IMAGE_BYTES, Manifest};
pub use mark::read_mark;
pub use places::{check_preserved, check_root, room};
pub use table::check_image_table;
pub use writer::{Cleared, Prepared, Reuse};

const MIB: u64 = 1 << 20;
