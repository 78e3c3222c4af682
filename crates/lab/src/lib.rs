//! A rack on one computer: virtual or simulated machines, virtual BMCs, demo images and a server.
//!
//! Two processes make a lab. The caller's has a [`Lab`], and stays in the caller's network namespace. Its
//! child, the holder ([`hold`]), owns everything else, and takes it down when the caller goes away.

mod addresses;
mod chassis;
mod console;
mod directory;
mod faults;
pub mod guest;
mod holder;
mod images;
mod json;
mod machine;
mod old_data;
mod options;
mod packages;
mod programs;
mod qemu;
mod rack;
mod session;
mod signals;
mod sim;
mod spec;
mod steps;
pub mod vbmc;

pub use faults::{Fault, set_fault};
pub use holder::{hold, join};
pub use images::{cache_dir, write_image};
pub use options::{ImageOptions, Options};
pub use session::Lab;
pub use signals::Interrupted;

/// Tells the user how the lab is getting on. Unlike `eprintln!`, it survives a closed terminal.
fn say(message: impl std::fmt::Display) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("lab: {message}\n").as_bytes());
}
