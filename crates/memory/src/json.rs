//! What JSON text will take once it is parsed, found without parsing it.

/// `serde_json` gives each value 72 bytes, a list room for four from the start, and a mapping room for three.
const LIST: usize = 304;
const MAPPING: usize = 400;
/// A value and its text's block, in a container that doubles as it grows.
const ITEM: usize = 160;
const KEY: usize = 96;

/// About the most that the lists and mappings in `text` take as a `serde_json::Value`, beside their strings' bytes.
pub fn json_bytes(text: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut escaped) = (0, false, false);
    for byte in text {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' => bytes += LIST,
            b'{' => bytes += MAPPING,
            b',' => bytes += ITEM,
            b':' => bytes += KEY,
            _ => {}
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mark;

    #[test]
    fn the_estimate_is_near_what_parsing_takes() {
        for item in
            ["0", "\"a\"", "[[[0]]]", r#"{"a":{"a":{"a":0}}}"#, r#"{"a":"b","c":"d","e":"f","g":[1,2]}"#]
        {
            let text = format!("[{}0]", format!("{item},").repeat(1500));
            let began = Mark::now();
            let _parsed: serde_json::Value = serde_json::from_str(&text).unwrap();
            let (real, estimate) = (began.growth(), json_bytes(text.as_bytes()));
            assert!(real <= estimate && estimate <= 2 * real, "{item}: {estimate} for {real}");
        }
        assert_eq!(json_bytes(br#""[{,:\"[{,:\\""#), 0);
    }
}
