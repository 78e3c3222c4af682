//! RMCP+ (IPMI 2.0 over LAN) messages and sessions, for both ends, without sockets or clocks.
//!
//! A client drives a [`Login`] and then a [`Session`]: it sends their `packet`, feeds what arrives to their
//! `receive`, and asks for `packet` again when nothing comes. A BMC feeds every datagram to a [`Responder`].
//! Each end of a serial console is a [`Sol`], whose payloads travel in the same session.
//! Section numbers are those of the IPMI specification, version 2.0.

mod boot_flags;
mod channel;
mod code;
mod command;
mod crypto;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod handshake;
mod login;
mod responder;
mod session;
mod sol;
#[cfg(test)]
mod tests;
mod wire;

pub use boot_flags::BootFlags;
pub use code::Code;
pub use command::{Control, Request, power_is_on};
pub use crypto::Suite;
pub use handshake::{BadCredentials, Credentials, Status};
pub use ipmi_rs_core::app::DeviceId;
pub use login::{Login, LoginError, Progress};
pub use responder::{Device, Manners, Responder};
pub use session::Session;
pub use sol::{Arrival, Sol};
pub use wire::is_serial;

/// A receive buffer of this size holds any packet that either end acts on.
pub const MAX_PACKET: usize = 1024;
