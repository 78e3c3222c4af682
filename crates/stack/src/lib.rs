//! Plans Heat stacks and their updates, and carries the plans out.
//!
//! [`plan`] settles every node, address and credential before anything is touched. The engine then stores
//! the plan and, round by round, applies what [`run`] decides.

mod attributes;
mod cfn;
mod claims;
mod definition;
mod engine;
mod error;
mod fabric;
mod given;
mod kinds;
mod mime;
mod packed;
mod plan;
mod policies;
mod proposal;
mod record;
mod run;
mod service;
mod signal;
mod signature;
#[cfg(test)]
mod tests;
mod types;
mod user_data;
mod view;
mod why;

pub use cfn::{Poll, Polled};
pub use definition::{Details, Output, Sources};
pub use error::Error;
pub use packed::Packed;
pub use proposal::{NewStack, Rendered, Update, render};
pub use service::{Settings, Stacks, halt};
pub use view::{Placed, Placement, Resource};
