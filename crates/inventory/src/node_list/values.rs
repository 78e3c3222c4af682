//! MACs and numbers as people write them, and as spreadsheets spoil them.

use serde_json::Value;
use undercroft_model::MacAddr;
use undercroft_yaml::{Kind, Node};

use super::keys::UNITS;

/// What people put in a cell that has no value.
pub(super) fn is_placeholder(text: &str) -> bool {
    ["-", "--", "–", "—", "?", "n/a", "na", "none", "null", "tbd"].contains(&text.to_lowercase().as_str())
}

/// What a spreadsheet saves for a formula that has failed.
pub(super) fn is_formula_error(text: &str) -> bool {
    let errors = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!", "#ERROR!"];
    errors.contains(&text)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such as `5.254E+11`.
pub(super) fn is_scientific(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['E', 'e']) else { return false };
    is_digits(&mantissa.replacen(['.', ','], "", 1))
        && is_digits(exponent.trim_start_matches('+'))
        && (exponent.starts_with('+') || !is_digits(mantissa))
}

/// Whether `text` is a MAC, or was surely meant as one.
pub(super) fn resembles_mac(text: &str) -> bool {
    let text = text.trim();
    let groups = || text.split([':', '-']);
    mac(text).is_some()
        || is_scientific(text)
        || (groups().count() >= 5 && groups().all(|group| group.len() <= 3))
}

fn mac(text: &str) -> Option<MacAddr> {
    let groups = Vec::from_iter(text.trim_start_matches('\'').split([':', '-', ' ']));
    let usual = match groups[..] {
        // BSD and macOS leave out leading zeros.
        [_, _, _, _, _, _] if !groups.contains(&"") => {
            Vec::from_iter(groups.iter().map(|group| format!("{group:0>2}"))).join(":")
        }
        [maker, device] if maker.len() == device.len() => groups.concat(),
        _ => groups.join(":"),
    };
    usual.parse().ok()
}

/// One MAC, or several with spaces, commas or semicolons between them.
pub(super) fn macs(text: &str) -> Result<Vec<MacAddr>, String> {
    let text = text.trim();
    if let Some(mac) = mac(text) {
        return Ok(vec![mac]);
    }
    if is_scientific(text) {
        return Err(bad_mac(text));
    }
    let words = text.split(|c: char| c.is_whitespace() || ",;|/".contains(c)).filter(|word| !word.is_empty());
    words.map(|word| mac(word).ok_or_else(|| bad_mac(word))).collect()
}

fn bad_mac(text: &str) -> String {
    const REMEDY: &str = "format the column as text and enter the MAC again, with colons";
    const USUAL: &str = "write six pairs of hex digits, such as 52:54:00:ab:cd:ef";
    let whole = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
    if is_scientific(text) {
        format!("a spreadsheet has turned the MAC into a number in scientific notation, {text}; {REMEDY}")
    } else if is_digits(whole) && whole.len() <= 12 {
        format!("the MAC is a number, and a spreadsheet may have dropped its leading zeros; {REMEDY}")
    } else if resembles_mac(text) {
        format!("{text:?} is not a MAC address; {USUAL}")
    } else {
        // In a row whose cells have slipped, this may be the password.
        format!("this is not a MAC address; {USUAL}")
    }
}

/// Also reads a spreadsheet's `8.0` and `16,384`.
pub(super) fn whole_number(text: &str) -> Option<u64> {
    let text = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    let groups = Vec::from_iter(text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']));
    let is_grouped =
        groups.iter().all(|group| is_digits(group)) && groups.iter().skip(1).all(|group| group.len() == 3);
    is_grouped.then(|| groups.concat().parse().ok())?
}

/// A size in `wanted` units. `unit` counts unless the text has its own; all are in MiB.
pub(super) fn size(text: &str, unit: u64, wanted: u64) -> Option<u64> {
    let text = text.to_lowercase();
    // As lsblk writes them, the units may be one letter.
    let without = |name: &str| text.strip_suffix(name).or_else(|| text.strip_suffix(name.get(..1)?));
    let own = UNITS.into_iter().find_map(|(name, unit)| Some((without(name)?.trim_end(), unit)));
    let (number, unit) = own.unwrap_or((&text, unit));
    if let Some((whole, fraction)) = number.split_once(['.', ','])
        && (own.is_some() || unit > wanted)
        && is_digits(whole)
        && is_digits(fraction)
        && fraction.len() <= 2
    {
        let hundredths: u64 = format!("{whole}{fraction:0<2}").parse().ok()?;
        return hundredths.checked_mul(unit).map(|scaled| scaled / 100 / wanted);
    }
    let whole = whole_number(number)?;
    // In a larger unit, 1.920 is as likely a fraction.
    let is_ambiguous = unit > wanted && whole >= 1000 && !is_digits(number);
    whole.checked_mul(unit).filter(|_| !is_ambiguous).map(|mib| mib / wanted)
}

/// As JSON, in which `0123` and `no` stay the text that was written.
pub(super) fn as_written(node: &Node) -> Value {
    match node.kind() {
        Kind::List(items) => items.iter().map(as_written).collect(),
        Kind::Map(fields) => {
            fields.iter().map(|field| (field.key.to_string(), as_written(&field.value))).collect()
        }
        _ => {
            let value = node.to_json();
            let rendered = value.to_string();
            node.text().filter(|text| **text != rendered).map_or(value, Value::from)
        }
    }
}
