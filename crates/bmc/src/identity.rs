//! Telling a real serial number or UUID from what a factory leaves in the field.

use undercroft_model::Identity;
use uuid::{Uuid, uuid};

/// The default of AMI's firmware, shared by every board on which nobody changed it.
const FIRMWARE_DEFAULT: Uuid = uuid!("03000200-0400-0500-0006-000700080009");

const PLACEHOLDERS: [&str; 13] = [
    "0123456789",
    "123456789",
    "1234567890",
    "default string",
    "n/a",
    "na",
    "none",
    "not applicable",
    "not available",
    "not specified",
    "system serial number",
    "to be filled by o.e.m.",
    "unknown",
];

pub(crate) fn genuine(serial: Option<&str>, uuid: Option<Uuid>) -> Identity {
    let serial = serial.map(str::trim).filter(|serial| {
        let one_character_repeated = serial.chars().all(|c| serial.starts_with(c));
        !one_character_repeated && !PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(serial))
    });
    let uuid = uuid.filter(|uuid| ![Uuid::nil(), Uuid::max(), FIRMWARE_DEFAULT].contains(uuid));
    Identity { serial: serial.map(str::to_owned), uuid }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_identify_nothing() {
        for serial in ["", "    ", "0000000", "....", "To Be Filled By O.E.M. "] {
            for uuid in [Uuid::nil(), Uuid::max(), FIRMWARE_DEFAULT] {
                assert_eq!(genuine(Some(serial), Some(uuid)), Identity::default());
            }
        }
        let uuid = Some(Uuid::from_u128(0xac1f_6b18));
        assert_eq!(genuine(Some("J1059 "), uuid), Identity { serial: Some("J1059".into()), uuid });
    }
}
