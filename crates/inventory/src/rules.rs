//! The configuration's rules, which say what a node is called and is good for from what inspection found.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use strum::{Display, EnumString, VariantNames};
use undercroft_model::hostname;

use crate::hints::scalar;

/// Those before `Vendor` are numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Fact {
    Cpus,
    MemoryMb,
    LocalGb,
    Disks,
    Nics,
    Vendor,
    Model,
    Serial,
    Uuid,
    BootMode,
    Rack,
    Mac,
    Switch,
    SwitchPort,
}

pub(crate) type Facts = BTreeMap<Fact, String>;

const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    (">", &[Greater]),
];

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Rule {
    when: Vec<(Fact, Test)>,
    name: Option<Vec<Piece>>,
    pub(crate) resource_class: Option<String>,
    pub(crate) traits: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    when: BTreeMap<String, Value>,
    name: Option<String>,
    resource_class: Option<String>,
    traits: Vec<String>,
}

#[derive(Clone, Debug)]
enum Test {
    Compare(&'static [Ordering], u64),
    /// In lower case, with `*` for any text.
    Like(String),
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Fact(Fact),
}

impl TryFrom<Written> for Rule {
    type Error = String;

    fn try_from(Written { when, name, resource_class, traits }: Written) -> Result<Self, String> {
        if name.is_none() && resource_class.is_none() && traits.is_empty() {
            return Err("the rule sets nothing; give it a name, a resource_class or traits".into());
        }
        let is_trait = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        if let Some(bad) = traits.iter().find(|name| !is_trait(name)) {
            return Err(format!("{bad:?} is not a trait; write one like CUSTOM_FAST_DISK"));
        }
        let condition = |(key, value): (&String, &Value)| {
            let fact = fact(key)?;
            Ok((fact, Test::parse(fact, &scalar(key, value)?)?))
        };
        let when = when.iter().map(condition).collect::<Result<_, String>>()?;
        Ok(Self { when, name: name.as_deref().map(pieces).transpose()?, resource_class, traits })
    }
}

fn fact(name: &str) -> Result<Fact, String> {
    name.parse().map_err(|_| {
        let mut facts = Fact::VARIANTS.to_vec();
        facts.sort_by(|a, b| strsim::jaro_winkler(name, b).total_cmp(&strsim::jaro_winkler(name, a)));
        format!("{name:?} is not a fact; the facts, nearest first, are {}", facts.join(", "))
    })
}

fn pieces(template: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((text, opened)) = rest.split_once('{') {
        let (name, after) =
            opened.split_once('}').ok_or_else(|| format!("the name {template:?} lacks a }}"))?;
        pieces.extend([Piece::Text(text.into()), Piece::Fact(fact(name)?)]);
        rest = after;
    }
    pieces.push(Piece::Text(rest.into()));
    Ok(pieces)
}

impl Test {
    fn parse(fact: Fact, text: &str) -> Result<Self, String> {
        if fact >= Fact::Vendor {
            return Ok(Self::Like(text.to_lowercase()));
        }
        let operator =
            OPERATORS.iter().find_map(|(sign, allowed)| Some((*allowed, text.strip_prefix(sign)?)));
        let (allowed, number) = operator.unwrap_or((&[Equal], text));
        let bad = |_| format!("{fact} is compared with a whole number, as in \">= 8\", not with {text:?}");
        Ok(Self::Compare(allowed, number.trim().parse().map_err(bad)?))
    }

    fn passes(&self, value: &str) -> bool {
        match self {
            Self::Compare(allowed, bound) => {
                value.parse::<u64>().is_ok_and(|number| allowed.contains(&number.cmp(bound)))
            }
            Self::Like(pattern) => is_like(&value.to_lowercase(), pattern),
        }
    }
}

fn is_like(text: &str, pattern: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return text == pattern };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    let after = |text| middle.split('*').try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    between.and_then(after).is_some()
}

impl Rule {
    /// A condition on a fact that is not known does not hold.
    pub(crate) fn holds(&self, facts: &Facts) -> bool {
        self.when.iter().all(|(fact, test)| facts.get(fact).is_some_and(|value| test.passes(value)))
    }

    pub(crate) fn name(&self, facts: &Facts) -> Option<Result<String, String>> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Fact(fact) => {
                facts.get(fact).map(|value| hostname(value)).ok_or_else(|| format!("its {fact} is not known"))
            }
        };
        Some(self.name.as_ref()?.iter().map(text).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistaken_rule_is_refused_with_the_cause() {
        for (rule, cause) in [
            (json!({"when": {"cpu": 1}, "name": "a"}), "nearest first, are cpus, "),
            (json!({"when": {"cpus": "many"}, "name": "a"}), "whole number"),
            (json!({"when": {"cpus": 1}}), "sets nothing"),
            (json!({"name": "{serial"}), "lacks a }"),
            (json!({"name": "{colour}"}), "not a fact"),
            (json!({"traits": ["fast"]}), "not a trait"),
        ] {
            let error = serde_json::from_value::<Rule>(rule).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, expected) in
            [("r640", true), ("r6", false), ("r*", true), ("*6*0", true), ("r64*40", false), ("*4*6*", false)]
        {
            assert_eq!(is_like("r640", pattern), expected, "{pattern}");
        }
    }
}
