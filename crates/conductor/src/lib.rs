//! Drives each node through its states.
//!
//! A request stores a [`job::Job`]; a worker claims it and carries out one step at a time. The agent's calls
//! write to the same row, so nothing that matters lives only in memory.

mod activity;
mod addresses;
mod admission;
mod agent;
mod bmc;
mod bonds;
mod config_drive;
mod deployment;
mod discovery;
mod error;
mod fake;
mod fleet;
mod groups;
mod hints;
mod identity;
mod inspection;
mod job;
mod life;
mod network_data;
mod pacing;
mod remote_image;
mod requests;
mod roster;
mod service;
mod settings;
mod sightings;
mod strangers;
mod why;
mod worker;

pub use activity::Activity;
pub use admission::{Request, Requester};
pub use bmc::{ConsoleInput, ConsoleOutput};
pub use config_drive::Instance;
pub use deployment::{Deployment, ImageSource, check_preserving, runs_new_system};
pub use error::Error;
pub use fleet::FleetChanges;
pub use job::PowerAction;
pub use remote_image::RemoteImage;
pub use service::Conductor;
pub use settings::Settings;
pub use why::{Duties, Stall, Trail};
