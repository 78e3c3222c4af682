//! Checks that the machine whose agent called is the one that we mean to erase.

use undercroft_model::Identity;
use uuid::Uuid;

/// What vendors leave in a serial number that they did not set.
const PLACEHOLDERS: [&str; 9] = [
    "",
    "0123456789",
    "123456789",
    "1234567890",
    "default string",
    "none",
    "not specified",
    "system serial number",
    "to be filled by o.e.m.",
];

/// The UUID decides where both sides have one, since the nodes of one enclosure can share a serial number.
pub(crate) fn check(reported: &Identity, expected: &Identity, source: &str) -> Result<(), String> {
    let serials = serial(reported).zip(serial(expected)).map(|(a, b)| a == b);
    let uuids = uuid(reported).zip(uuid(expected)).map(|(a, b)| byte_orders(a).contains(&b));
    if uuids.or(serials) != Some(false) {
        return Ok(());
    }
    Err(format!(
        "the machine that booted has {}, but {source} has {}; nothing was written. Check that the node's MACs and \
         BMC belong to one machine; if they do, set driver_info verify_identity to false",
        describe(reported),
        describe(expected)
    ))
}

fn serial(identity: &Identity) -> Option<String> {
    let serial = identity.serial.as_ref()?.trim().to_lowercase();
    (!PLACEHOLDERS.contains(&serial.as_str())).then_some(serial)
}

fn uuid(identity: &Identity) -> Option<Uuid> {
    identity.uuid.filter(|uuid| !uuid.is_nil() && !uuid.is_max())
}

/// BMCs variously follow the byte order of RFC 4122, of SMBIOS and of IPMI.
fn byte_orders(uuid: Uuid) -> [Uuid; 5] {
    let swapped = |uuid: Uuid| Uuid::from_bytes(uuid.to_bytes_le());
    let reversed = |uuid: Uuid| Uuid::from_u128(uuid.to_u128_le());
    [uuid, swapped(uuid), reversed(uuid), swapped(reversed(uuid)), reversed(swapped(uuid))]
}

fn describe(identity: &Identity) -> String {
    let serial = identity.serial.iter().map(|serial| format!("serial number {serial:?}"));
    serial.chain(identity.uuid.map(|uuid| format!("UUID {uuid}"))).collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str = "00112233-4455-6677-8899-aabbccddeeff";
    const OTHER: &str = "00112233-4455-6677-8899-aabbccddffee";

    fn same(a: (&str, &str), b: (&str, &str)) -> bool {
        let identity =
            |(serial, uuid): (&str, &str)| Identity { serial: Some(serial.into()), uuid: uuid.parse().ok() };
        check(&identity(a), &identity(b), "its BMC").is_ok()
    }

    #[test]
    fn one_machine_is_recognised_in_any_spelling() {
        assert!(same(("", ONE), ("", "33221100-5544-7766-8899-aabbccddeeff")));
        assert!(same(("", ONE), ("", "ffeeddcc-bbaa-9988-7766-554433221100")));
        assert!(same(("abc1 ", ONE), ("ABC1", "")));
        assert!(same(("abc1", ONE), ("board", ONE)));
        assert!(same(("abc1", ""), ("Default string", ONE)));
        assert!(same(("abc1", ONE), ("", "")));
    }

    #[test]
    fn another_machine_is_refused_even_in_the_same_enclosure() {
        assert!(!same(("abc1", ""), ("abc2", ONE)));
        assert!(!same(("abc1", ONE), ("abc1", OTHER)));
    }
}
