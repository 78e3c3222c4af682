//! PID 1 of the deploy ramdisk, and the builder of that ramdisk.

mod disks;
mod efi;
mod elf;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod hardware;
mod init;
pub mod kernel;
mod kexec;
mod lldp;
mod loaders;
mod log;
mod machine;
mod modules;
mod network;
mod orders;
mod packages;
mod pin;
pub mod ramdisk;
mod server;
mod sysfs;
pub mod system;
mod tasks;
mod tool;

pub use disks::scan as scan_disks;
pub use error::Error;
pub use init::pid1;
pub use machine::Machine;
pub use orders::run;
