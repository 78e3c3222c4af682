//! Capabilities, which a node has as `key:value` pairs with commas between them.

use crate::hint::has_operator;
use crate::{BootMode, Invalid, Properties, parse_flag};

/// Checks that a node could have this capability.
pub fn check_capability(key: &str, value: &str) -> Result<(), Invalid> {
    let plain = |text: &str| !text.is_empty() && text == text.trim() && !text.contains(',');
    let why = if !plain(key) || key.contains(':') {
        "needs a name without commas, colons or spaces around it"
    } else if has_operator(value) {
        "uses an operator; only exact values are supported"
    } else if !plain(value) {
        "needs a value without commas or spaces around it"
    } else {
        return Ok(());
    };
    Err(Invalid::new(format!("the capability {key:?} = {value:?} {why}")))
}

impl Properties {
    pub fn capability_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.capabilities.iter().flat_map(|all| all.split(','));
        pairs.filter_map(|pair| pair.split_once(':')).map(|(key, value)| (key.trim(), value.trim()))
    }

    pub fn capability(&self, key: &str) -> Option<&str> {
        self.capability_pairs().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn secure_boot(&self) -> bool {
        self.capability("secure_boot").and_then(parse_flag) == Some(true)
    }

    /// Whether a deploy may start its system without a reboot, if the node says.
    pub fn kexec(&self) -> Option<bool> {
        self.capability("kexec").map(|value| parse_flag(value) == Some(true))
    }

    /// The mode that the `boot_mode` and `secure_boot` capabilities ask for.
    pub fn boot_mode(&self) -> Result<Option<BootMode>, Invalid> {
        let bad = |key, values, value: &str| {
            Invalid::new(format!("the capability {key} is {values}, not {value:?}"))
        };
        for key in ["secure_boot", "kexec"] {
            if let Some(value) = self.capability(key).filter(|value| parse_flag(value).is_none()) {
                return Err(bad(key, "true or false", value));
            }
        }
        let mode = self.capability("boot_mode");
        let mode = mode.map(|mode| mode.parse().map_err(|_| bad("boot_mode", "bios or uefi", mode)));
        match (mode.transpose()?, self.secure_boot()) {
            (Some(BootMode::Bios), true) => Err(Invalid::new("Secure Boot needs boot_mode:uefi, not bios")),
            (_, true) => Ok(Some(BootMode::Uefi)),
            (mode, false) => Ok(mode),
        }
    }
}
