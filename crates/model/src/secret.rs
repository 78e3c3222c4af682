//! Text that must not reach a log.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a secret reads back as.
pub const MASK: &str = "******";

/// Whether a key's name says that its value must never read back.
pub fn is_secret(key: &str) -> bool {
    let words = ["password", "passwd", "secret", "token", "_key", "community", "configdrive", "image_url"];
    let key = key.to_lowercase();
    words.iter().any(|word| key.contains(word))
}

/// Serialises as itself, for the sealed store and for requests, but never prints.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(MASK)
    }
}
