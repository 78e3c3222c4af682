//! What JSON text will take once it is parsed, found without parsing it.

/// `serde_json` gives each value 72 bytes, a list room for four from the start, and a mapping room for three.
const LIST: usize = 304;
const MAPPING: usize = 400;
/// A value and its text's block, in a container that doubles as it grows.
const ITEM: usize = 160;
const KEY: usize = 96;

/// About the most that the lists and mappings in `text` take as a `serde_json::Value`, beside their strings' bytes.
pub fn json_bytes(text: &[u8]) -> usize {
    let cost = |byte| match byte {
        b'[' => LIST,
        b'{' => MAPPING,
        b',' => ITEM,
        b':' => KEY,
        _ => 0,
    };
    outside_strings(text).map(cost).sum()
}

/// How many lists and mappings lie within one another at most.
pub fn json_depth(text: &[u8]) -> usize {
    let step = |(depth, deepest): (usize, usize), byte| match byte {
        b'[' | b'{' => (depth + 1, deepest.max(depth + 1)),
        b']' | b'}' => (depth.saturating_sub(1), deepest),
        _ => (depth, deepest),
    };
    outside_strings(text).fold((0, 0), step).1
}

fn outside_strings(text: &[u8]) -> impl Iterator<Item = u8> {
    let (mut in_string, mut escaped) = (false, false);
    text.iter().copied().filter(move |byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ => return !in_string,
        }
        false
    })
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
        assert_eq!(json_depth(br#"[[], {"[\"[": [0]}, "]"]"#), 3);
    }
}
