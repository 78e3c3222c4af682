//! The section `[limits]`, which is about each client's connections.

use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    connections_per_operator: Option<NonZeroU32>,
    connections_per_node: Option<NonZeroU32>,
    idle_seconds: Option<NonZeroU16>,
}

/// What one address may hold of one listener.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub(crate) connections: u32,
    /// The key that sets `connections`.
    pub(crate) key: &'static str,
    pub(crate) idle: Duration,
}

impl Limits {
    /// A command on many nodes uses 256, and a few more.
    pub(crate) fn operator(&self) -> Share {
        self.share(self.connections_per_operator.map_or(1024, NonZeroU32::get), "connections_per_operator")
    }

    /// An agent uses about ten, and those of its last boot linger until they have been idle.
    pub(crate) fn node(&self) -> Share {
        self.share(self.connections_per_node.map_or(64, NonZeroU32::get), "connections_per_node")
    }

    fn share(&self, connections: u32, key: &'static str) -> Share {
        // Longer than our clients keep a connection, so that we close none just as they use it again.
        let seconds = self.idle_seconds.map_or(120, NonZeroU16::get);
        Share { connections, key, idle: Duration::from_secs(seconds.into()) }
    }
}
