//! Encryption of stored values.

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::Serialize;
use serde::de::DeserializeOwned;
use undercroft_memory::json_depth;

use crate::Error;

/// Marks the format: XChaCha20-Poly1305, with the nonce before the ciphertext, in base64. A colon and the
/// name of the row follow, so that a value can be sealed anew without knowing how its table names rows.
const PREFIX: &str = "1:";
/// Leaves room for the levels that an API answer adds.
const DEEPEST: usize = 100;

/// The key of the sealed values.
#[derive(Clone)]
pub struct SiteKey {
    cipher: XChaCha20Poly1305,
    /// These only open.
    former: Vec<XChaCha20Poly1305>,
}

impl SiteKey {
    /// While the key is being changed, `secret` has several lines, and the first is the new key.
    pub fn new(secret: &[u8]) -> Self {
        let cipher = |line: &[u8]| {
            XChaCha20Poly1305::new(&blake3::derive_key("undercroft 2026 sealed columns", line).into())
        };
        let mut lines =
            secret.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        Self { cipher: cipher(lines.next().unwrap_or_default()), former: lines.map(cipher).collect() }
    }

    /// `row` names the value's place, so that it cannot be moved to another.
    pub(crate) fn seal(&self, row: &str, value: &impl Serialize) -> Result<String, Error> {
        self.encrypt(row, &serde_json::to_vec(value)?)
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, row: &str, sealed: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.decrypt(row, sealed).ok_or_else(|| damaged(row))?)?)
    }

    /// The JSON of a value, in whichever row it says that it belongs.
    pub(crate) fn reveal(&self, sealed: &str) -> Result<Vec<u8>, Error> {
        let row = claimed_row(sealed);
        self.decrypt(row, sealed).ok_or_else(|| damaged(row))
    }

    pub(crate) fn reseal(&self, sealed: &str) -> Result<String, Error> {
        self.encrypt(claimed_row(sealed), &self.reveal(sealed)?)
    }

    // These two are not generic, so that the cipher is compiled once, here, where it is always optimised.
    fn encrypt(&self, row: &str, msg: &[u8]) -> Result<String, Error> {
        if json_depth(msg) > DEEPEST {
            return Err(Error::Conflict(format!(
                "a value nests more than {DEEPEST} levels deep, and cannot be stored"
            )));
        }
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce).map_err(Error::Random)?;
        let payload = Payload { msg, aad: row.as_bytes() };
        let sealed = self.cipher.encrypt(&nonce.into(), payload).map_err(|_| damaged(row))?;
        Ok(format!("{PREFIX}{}:{row}", BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    fn decrypt(&self, row: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed.strip_prefix(PREFIX)?.split_once(':')?.0).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<24>()?;
        let mut ciphers = std::iter::once(&self.cipher).chain(&self.former);
        ciphers.find_map(|cipher| cipher.decrypt(&(*nonce).into(), Payload { msg, aad: row.as_bytes() }).ok())
    }
}

fn claimed_row(sealed: &str) -> &str {
    sealed.splitn(3, ':').nth(2).unwrap_or("of no row")
}

fn damaged(row: &str) -> Error {
    Error::Damaged(format!("encrypted value ({row})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_in_its_row() {
        let key = SiteKey::new(b"one");
        let sealed = key.seal("node a", &"hunter2").unwrap();
        assert_eq!(key.open::<String>("node a", &sealed).unwrap(), "hunter2");
        assert!(key.open::<String>("node b", &sealed).is_err());
        assert!(SiteKey::new(b"two").open::<String>("node a", &sealed).is_err());
        assert!(key.open::<String>("node a", "1:AAAA:node a").is_err());
    }

    #[test]
    fn what_could_not_be_read_back_is_not_sealed() {
        let nested =
            |levels| (0..levels).fold(serde_json::Value::Null, |inner, _| serde_json::json!([inner]));
        let key = SiteKey::new(b"one");
        assert!(key.seal("row", &nested(DEEPEST)).is_ok());
        assert!(matches!(key.seal("row", &nested(200)), Err(Error::Conflict(_))));
    }
}
