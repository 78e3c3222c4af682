//! Finds the keys of a configuration file that mean nothing where they stand, and says what was likely meant.

use toml::de::{DeTable, DeValue};
use undercroft_template::nearest;

use super::{Config, line_at};

/// Each table's dotted name, empty for the top, with its keys.
struct Schema(Vec<(String, Vec<String>)>);

/// A sentence for each stray key, in the file's order.
pub(super) fn explain(text: &str) -> Vec<String> {
    let Ok(document) = DeTable::parse(text) else { return Vec::new() };
    let mut schema = Schema(Vec::new());
    schema.learn("", "");
    let mut strays = schema.strays("", document.get_ref());
    strays.sort();
    strays.iter().map(|(offset, sentence)| format!("line {}: {sentence}", line_at(text, *offset))).collect()
}

fn within(table: &str, key: &str) -> String {
    if table.is_empty() { key.into() } else { format!("{table}.{key}") }
}

fn place(table: &str) -> String {
    if table.is_empty() { "at the top, before any [table]".into() } else { format!("in [{table}]") }
}

impl Schema {
    /// Learns the table that `headers` open, and those within it, if it is one. Serde lists a table's keys
    /// when it refuses another, so there is no second list to keep true.
    fn learn(&mut self, table: &str, headers: &str) -> bool {
        let Err(refusal) = toml::from_str::<Config>(&format!("{headers}'?' = 0")) else { return false };
        let Some(expected) = refusal.message().strip_prefix("unknown field `?`") else { return false };
        let keys = Vec::from_iter(expected.split('`').skip(1).step_by(2).map(str::to_owned));
        self.0.push((table.into(), keys.clone()));
        for inner in keys.iter().map(|key| within(table, key)) {
            if !self.learn(&inner, &format!("{headers}[{inner}]\n")) {
                self.learn(&inner, &format!("{headers}[[{inner}]]\n"));
            }
        }
        true
    }

    /// Each with its offset in the text.
    fn strays(&self, table: &str, entries: &DeTable<'_>) -> Vec<(usize, String)> {
        let Some((_, keys)) = self.0.iter().find(|(name, _)| name == table) else { return Vec::new() };
        let mut found = Vec::new();
        for (key, value) in entries {
            let name: &str = key.get_ref();
            if keys.iter().all(|known| known != name) {
                let here = if table.is_empty() { String::new() } else { format!(" {}", place(table)) };
                found.push((
                    key.span().start,
                    format!("unknown key `{name}`{here}; {}", self.advice(name, keys)),
                ));
                continue;
            }
            let values = match value.get_ref() {
                DeValue::Array(items) => &items[..],
                _ => std::slice::from_ref(value),
            };
            for inner in values.iter().filter_map(|value| value.get_ref().as_table()) {
                found.extend(self.strays(&within(table, name), inner));
            }
        }
        found
    }

    /// `beside` are the keys of the table in which `stray` stands.
    fn advice(&self, stray: &str, beside: &[String]) -> String {
        let homes = |key: &str| {
            let tables = self.0.iter().filter(|(_, keys)| keys.iter().any(|known| known == key));
            Vec::from_iter(tables.map(|(table, _)| place(table))).join(", or ")
        };
        if !homes(stray).is_empty() {
            return format!("it belongs {}", homes(stray));
        }
        if let Some(key) = nearest(stray, beside) {
            return format!("did you mean `{key}`?");
        }
        let mut keys = beside.to_vec();
        keys.sort_by(|a, b| strsim::jaro_winkler(stray, b).total_cmp(&strsim::jaro_winkler(stray, a)));
        let listed = format!("the keys here, nearest first, are {}", keys.join(", "));
        match nearest(stray, self.0.iter().flat_map(|(_, keys)| keys)) {
            Some(key) => format!("did you mean `{key}`, which belongs {}? Else {listed}", homes(key)),
            None => listed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::explain;

    #[test]
    fn every_stray_key_is_named_with_its_line_at_any_depth() {
        let text = "\
Data-Dir = '/d'
[ctlplane]
pool = { strat = '198.18.0.2', end = '198.18.0.9' }
[[ctlplane.racks]]
pool.ende = 1
[conducter]
[inspection]
rules = [{ when = { cpus = 1 } },
         { trait = [] }]";
        let expected = [
            "line 1: unknown key `Data-Dir`; did you mean `data_dir`?",
            "line 3: unknown key `strat` in [ctlplane.pool]; did you mean `start`?",
            "line 5: unknown key `ende` in [ctlplane.racks.pool]; did you mean `end`?",
            "line 6: unknown key `conducter`; did you mean `conductor`?",
            "line 9: unknown key `trait` in [inspection.rules]; did you mean `traits`?",
        ];
        assert_eq!(explain(text), expected);
        assert_eq!(explain(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), expected);
    }

    #[test]
    fn a_key_in_the_wrong_table_is_sent_to_its_own() {
        let advice = |text: &str| explain(text).concat().split_once("; ").unwrap().1.to_owned();
        assert_eq!(advice("boot_timeout = 1"), "it belongs in [conductor]");
        assert_eq!(advice("[stacks]\ndatabase = ''"), "it belongs at the top, before any [table]");
        assert_eq!(advice("[[racks]]"), "it belongs in [ctlplane]");
        assert!(
            advice("boot_timout = 1")
                .starts_with("did you mean `boot_timeout`, which belongs in [conductor]?")
        );
        assert!(advice("[stacks]\nprobe = 1").starts_with("the keys here, nearest first, are probe_port, "));
    }
}
