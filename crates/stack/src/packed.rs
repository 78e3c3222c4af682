//! JSON that is kept as text, which takes a tenth of the memory of a [`Value`].

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// It is stored and sent as the JSON that it holds. The default is null.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Packed(Box<RawValue>);

impl Packed {
    /// For data whose keys are strings, which cannot fail to be written.
    pub(crate) fn of(data: &impl Serialize) -> Self {
        Self(to_raw_value(data).unwrap_or_default())
    }

    pub(crate) fn text(&self) -> &str {
        self.0.get()
    }

    pub(crate) fn unpack(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

/// The order of a mapping's keys does not count.
impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text() || self.unpack() == other.unpack()
    }
}
