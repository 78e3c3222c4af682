//! Plans Heat stacks and carries the plans out.
//!
//! [`plan`] settles every node, address and credential before anything is touched. The engine then stores
//! the plan and, round by round, applies what [`create`] or [`delete`] decides.

mod cfn;
mod create;
mod definition;
mod delete;
mod engine;
mod error;
mod kinds;
mod plan;
mod properties;
mod record;
mod run;
mod service;
mod signature;
mod spec;
#[cfg(test)]
mod tests;
mod user_data;
mod wait;

pub use cfn::{Poll, Polled};
pub use definition::Sources;
pub use error::Error;
pub use record::{Placement, Record};
pub use service::{Details, NewStack, Output, Stacks};
