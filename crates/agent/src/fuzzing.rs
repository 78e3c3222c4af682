//! Entry points for the targets in `fuzz/`.

pub use crate::efi::fuzz as boot_entry;
pub use crate::elf::fuzz as program;
pub use crate::kexec::entry::fuzz as loader_config;
pub use crate::lldp::fuzz as lldp;
