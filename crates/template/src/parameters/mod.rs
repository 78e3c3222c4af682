//! Parameters: their types, and the values that a stack gives them.

mod constraint;
mod declare;

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde_json::Value;
use undercroft_yaml::Span;

use self::constraint::Constraint;
pub(crate) use self::declare::declare;
use crate::diagnostic::{MAX_PROBLEMS, Problem};
use crate::python;

/// What stands in for a hidden value.
const MASK: &str = "******";

/// A checked value for each of a template's parameters.
#[derive(Clone)]
pub struct Parameters(BTreeMap<String, Bound>);

#[derive(Clone)]
struct Bound {
    value: Value,
    shown: String,
}

impl Parameters {
    /// Each declared parameter as text, as in Heat's `stack.parameters`. Hidden ones read `******`.
    pub fn shown(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(name, bound)| (name.clone(), bound.shown.clone())).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).map(|bound| &bound.value)
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown().fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    String,
    Number,
    List,
    Json,
    Boolean,
}

impl Type {
    /// Converts as Heat does, or says what the value must be.
    fn coerce(self, value: &Value) -> Result<Value, &'static str> {
        match (self, value) {
            (Self::String, _) => Ok(python::str(value).into()),
            (Self::Number, _) => python::number(value).map(Value::Number).ok_or("must be a number"),
            (Self::Boolean, _) => python::boolean(value).map(Value::Bool).ok_or("must be true or false"),
            (Self::List, Value::String(text)) if text.is_empty() => Ok(Value::Array(Vec::new())),
            (Self::List, Value::String(text)) => Ok(text.split(',').collect()),
            (Self::List, Value::Array(items)) => Ok(items.iter().map(python::str).collect()),
            (Self::List, _) => Err("must be a list, or text with commas between the items"),
            (Self::Json, Value::String(text)) if !text.is_empty() => {
                serde_json::from_str(text).map_err(|_| "must be valid JSON")
            }
            (Self::Json, _) => Ok(value.clone()),
        }
    }

    fn show(self, value: &Value) -> String {
        match (self, value) {
            (Self::List, Value::Array(items)) => items.iter().map(python::str).collect::<Vec<_>>().join(","),
            (Self::Json, _) if value != "" => value.to_string(),
            _ => python::str(value),
        }
    }
}

/// A parameter as the template declares it.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    /// Of the name. Problems point here rather than at a default, which may be secret.
    pub(crate) span: Span,
    pub(crate) hidden: bool,
    kind: Type,
    default: Option<Value>,
    constraints: Vec<Constraint>,
    /// The author's wording of the constraints.
    explanation: Option<String>,
}

impl Declaration {
    /// Converts and checks a value. `subject` is, say, "the default of `Port`".
    fn accept(&self, subject: &str, value: &Value) -> Result<Value, Problem> {
        let refuse = |rule: &str| {
            let message = if self.hidden {
                format!("{subject} {rule}")
            } else {
                format!("{subject} {rule}, but it is {:.80}", value.to_string())
            };
            let problem = Problem::new(self.span, message);
            if let Some(explanation) = &self.explanation { problem.help(explanation) } else { problem }
        };
        let value = self.kind.coerce(value).map_err(refuse)?;
        match self.constraints.iter().find(|constraint| !constraint.allows(&value)) {
            Some(broken) => Err(refuse(&broken.rule(self.hidden))),
            None => Ok(value),
        }
    }

    fn bind(&self, name: &str, given: Option<&Value>) -> Result<Bound, Problem> {
        let value = match given.filter(|value| !value.is_null()) {
            Some(value) => self.accept(&format!("parameter `{name}`"), value)?,
            None => self.default.clone().ok_or_else(|| {
                Problem::new(self.span, format!("parameter `{name}` has no default and was not given"))
                    .help(format!("pass -P {name}=VALUE"))
            })?,
        };
        let shown = if self.hidden { MASK.to_owned() } else { self.kind.show(&value) };
        Ok(Bound { value, shown })
    }
}

pub(crate) fn bind(
    declared: &IndexMap<String, Declaration>,
    given: &BTreeMap<String, Value>,
) -> Result<Parameters, Vec<Problem>> {
    let unknown = |name: &String| {
        Problem::new(Span::NOWHERE, format!("the template has no parameter `{name}`"))
            .suggest(name, declared.keys().map(String::as_str))
    };
    let strangers = given.keys().filter(|name| !declared.contains_key(*name));
    let mut problems: Vec<Problem> = strangers.take(MAX_PROBLEMS).map(unknown).collect();
    let mut values = BTreeMap::new();
    for (name, declaration) in declared {
        match declaration.bind(name, given.get(name)) {
            Ok(bound) => values.extend([(name.clone(), bound)]),
            Err(problem) => problems.push(problem),
        }
    }
    problems.truncate(MAX_PROBLEMS);
    if problems.is_empty() { Ok(Parameters(values)) } else { Err(problems) }
}
