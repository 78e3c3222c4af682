//! The section `[cluster]`.

use anyhow::{Context, Result};
use serde::Deserialize;
use undercroft_model::{check_group, check_name};
use undercroft_store::Member;
use uuid::Uuid;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cluster {
    name: Option<String>,
    groups: Option<Vec<String>>,
}

impl Cluster {
    pub(super) fn check(&self) -> Result<()> {
        self.name.iter().try_for_each(|name| check_name("server", name)).context("[cluster] name")?;
        self.groups.iter().flatten().try_for_each(|group| check_group(group)).context("[cluster] groups")
    }

    pub(crate) fn name(&self) -> String {
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(host).to_lowercase()
    }

    /// `id` is the data directory's.
    pub(crate) fn member(&self, id: Uuid) -> Member {
        Member { name: self.name(), id, groups: self.groups.clone().unwrap_or_else(|| vec![String::new()]) }
    }
}
