//! Encryption of stored values.

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use serde::Serialize;
use serde::de::DeserializeOwned;
use undercroft_model::nests_within;

use crate::Error;

/// Marks the format: XChaCha20-Poly1305, with the nonce before the ciphertext, in base64.
const PREFIX: &str = "1:";
/// Leaves room for the levels that an API answer adds.
const DEEPEST: usize = 100;

/// The site's one secret, from which the keys for each purpose are derived.
#[derive(Clone)]
pub struct SiteKey {
    cipher: XChaCha20Poly1305,
    signing: [u8; 32],
}

impl SiteKey {
    pub fn new(secret: &[u8]) -> Self {
        let sealing = blake3::derive_key("undercroft 2026 sealed columns", secret);
        let signing = blake3::derive_key("undercroft 2026 tokens", secret);
        Self { cipher: XChaCha20Poly1305::new(&sealing.into()), signing }
    }

    pub(crate) fn sign(&self, message: &str) -> String {
        blake3::keyed_hash(&self.signing, message.as_bytes()).to_string()
    }

    /// `row` names the value's place, so that it cannot be moved to another.
    pub(crate) fn seal(&self, row: &str, value: &impl Serialize) -> Result<String, Error> {
        self.encrypt(row, &serde_json::to_vec(value)?)
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, row: &str, sealed: &str) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.decrypt(row, sealed).ok_or_else(|| damaged(row))?)?)
    }

    // These two are not generic, so that the cipher is compiled once, here, where it is always optimised.
    fn encrypt(&self, row: &str, msg: &[u8]) -> Result<String, Error> {
        if !serde_json::from_slice(msg).is_ok_and(|value| nests_within(&value, DEEPEST)) {
            return Err(Error::Conflict(format!(
                "a value nests more than {DEEPEST} levels deep, and cannot be stored"
            )));
        }
        let mut nonce = [0; 24];
        getrandom::fill(&mut nonce).map_err(Error::Random)?;
        let payload = Payload { msg, aad: row.as_bytes() };
        let sealed = self.cipher.encrypt(&nonce.into(), payload).map_err(|_| damaged(row))?;
        Ok(format!("{PREFIX}{}", BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    fn decrypt(&self, row: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed.strip_prefix(PREFIX)?).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<24>()?;
        self.cipher.decrypt(&(*nonce).into(), Payload { msg, aad: row.as_bytes() }).ok()
    }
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
        assert!(key.open::<String>("node a", "1:AAAA").is_err());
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
