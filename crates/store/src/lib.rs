//! All SQL, for SQLite and PostgreSQL, and secrets at rest.
//!
//! Write transactions run one at a time on either database, so what one reads stays true until it commits.

mod access;
mod audit;
mod blocking;
mod catalog;
mod changes;
mod connect;
mod console;
mod error;
mod events;
mod health;
mod meters;
mod node_changes;
mod nodes;
mod operations;
mod peers;
mod ports;
mod query;
mod records;
mod reseal;
mod restore;
mod retention;
mod row;
mod schema;
mod seal;
mod servers;
mod session;
mod site;
mod snapshot;
mod sqlite;
mod stacks;
mod term;

pub use blocking::apart;
pub use catalog::{Entry, Reservation};
pub use changes::{NodeObserver, Watch};
pub use connect::FORMAT;
pub use error::Error;
pub use events::Recorder;
pub use health::Condition;
pub use nodes::NodeStanding;
pub use operations::{Lease, Operation, Work};
pub use peers::Teller;
pub use records::RecordBody;
pub use restore::Restore;
pub use seal::SiteKey;
pub use servers::Member;
pub use session::{Reader, Store, Writer};
pub use snapshot::{Page, Snapshot};
pub use term::Term;
