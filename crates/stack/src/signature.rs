//! AWS signature version 2, with which os-collect-config signs its polls.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::Sha256;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Whether the query's `Signature` was made with `secret`. `host` includes the port.
pub(crate) fn verify(secret: &str, host: &str, path: &str, query: &BTreeMap<String, String>) -> bool {
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    let signed = query.iter().filter(|(key, _)| *key != "Signature");
    let signed: Vec<String> =
        signed.map(|(key, value)| format!("{}={}", escape(key), escape(value))).collect();
    let text = format!("GET\n{}\n{path}\n{}", host.to_lowercase(), signed.join("&"));
    let given = query.get("Signature").and_then(|signature| BASE64_STANDARD.decode(signature).ok());
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok();
    mac.zip(given).is_some_and(|(mac, given)| mac.chain_update(text).verify_slice(&given).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_what_os_collect_config_signed_and_nothing_else() {
        let query = [
            ("AWSAccessKeyId", "TESTACCESS"),
            ("Action", "DescribeStackResource"),
            ("LogicalResourceId", "NovaCompute0Config"),
            ("SignatureMethod", "HmacSHA256"),
            ("SignatureVersion", "2"),
            ("StackName", "overcloud"),
            ("Signature", "XCD1XHYJplv/Rzs20kOEdfC+g5/3k73I6oHq37RxeLE="),
        ];
        let mut query = BTreeMap::from(query.map(|(key, value)| (key.to_owned(), value.to_owned())));
        assert!(verify("TESTSECRET", "127.0.0.1:46765", "/v1/", &query));
        assert!(!verify("OTHER", "127.0.0.1:46765", "/v1/", &query));
        query.insert("LogicalResourceId".into(), "notCompute0Config".into());
        assert!(!verify("TESTSECRET", "127.0.0.1:46765", "/v1/", &query));
    }
}
