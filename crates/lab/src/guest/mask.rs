//! Takes secrets out of metadata before it goes to the console.

use reqwest::Url;
use serde_json::Value;
use undercroft_model::MASK;

const SECRET_ANYWHERE: [&str; 6] = ["password", "passwd", "secret", "token", "credential", "private"];
/// Only at the end, so that `keystone` and `access_key_id` stay readable.
const SECRET_AT_END: [&str; 5] = ["key", "keys", "handle", "hash", "cert"];

/// The JSON parser has bounded the depth.
pub(super) fn masked(value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            let entry = |(key, value): (&String, _)| {
                (key.clone(), if looks_secret(key) { MASK.into() } else { masked(value) })
            };
            Value::Object(map.iter().map(entry).collect())
        }
        Value::Array(items) => items.iter().map(masked).collect(),
        Value::String(text) => without_password(text).unwrap_or_else(|| text.clone()).into(),
        other => other.clone(),
    }
}

fn looks_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    SECRET_ANYWHERE.iter().any(|word| key.contains(word))
        || SECRET_AT_END.iter().any(|word| key.ends_with(word))
}

/// For a URL with a password, such as a database's.
fn without_password(text: &str) -> Option<String> {
    let mut url = Url::parse(text).ok().filter(|url| url.password().is_some())?;
    url.set_password(Some(MASK)).ok()?;
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_and_addresses_stay() {
        let metadata = json!({
            "completion-handle": "http://198.18.0.1:8080/v1/waitcondition/hunter2",
            "keystone": {"host": "198.18.0.10", "db": "mysql://keystone:hunter2@198.18.0.10/keystone"},
            "users": [{"name": "guest", "AdminPassword": "hunter2"}],
            "ssl": {"key": {"pem": "hunter2"}, "port": 443},
        });
        let expected = json!({
            "completion-handle": MASK,
            "keystone": {"host": "198.18.0.10", "db": "mysql://keystone:******@198.18.0.10/keystone"},
            "users": [{"name": "guest", "AdminPassword": MASK}],
            "ssl": {"key": MASK, "port": 443},
        });
        assert_eq!(masked(&metadata), expected);
    }
}
