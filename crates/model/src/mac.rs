//! Ethernet addresses.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An Ethernet address, shown in lower case with colons.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MacAddr(pub [u8; 6]);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a MAC address; write six pairs of hex digits, such as 52:54:00:ab:cd:ef")]
pub struct BadMac(String);

impl FromStr for MacAddr {
    type Err = BadMac;

    /// Reads `aa:bb:cc:dd:ee:ff`, `AA-BB-CC-DD-EE-FF`, `aabb.ccdd.eeff` and `aabbccddeeff`.
    fn from_str(text: &str) -> Result<Self, BadMac> {
        let groups: Vec<&str> = text.trim().split([':', '-', '.']).collect();
        let even = matches!(groups.len(), 1 | 3 | 6) && groups.iter().all(|g| g.len() == 12 / groups.len());
        let mut bytes = [0; 6];
        match hex::decode_to_slice(groups.concat(), &mut bytes) {
            Ok(()) if even => Ok(Self(bytes)),
            _ => Err(BadMac(text.to_owned())),
        }
    }
}

impl fmt::Display for MacAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for MacAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

text_form!(MacAddr);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_are_one_address() {
        for text in ["52:54:00:ab:cd:ef", "52-54-00-AB-CD-EF", "5254.00ab.cdef", " 525400ABCDEF "] {
            assert_eq!(text.parse::<MacAddr>().unwrap().to_string(), "52:54:00:ab:cd:ef");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "52:54:00:ab:cd", "5:254:00:ab:cd:ef", "52:54:00:ab:cd:eg", "é2:54:00:ab:cd:e"] {
            assert!(text.parse::<MacAddr>().is_err(), "{text}");
        }
    }
}
