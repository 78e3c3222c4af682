//! Parameters: their types, and which values they take.

mod constraint;
mod custom;
mod declare;
mod groups;

use serde_json::{Value, json};
use undercroft_yaml::{Kind, Node, Span};

use self::constraint::Constraint;
pub(crate) use self::declare::{declare, hidden_names};
pub(crate) use self::groups::check_groups;
use crate::diagnostic::{Problem, Problems};
use crate::expr::Form;
use crate::version::Version;
use crate::{Expr, python, room};

/// What stands in for a hidden value.
pub(crate) const MASK: &str = "******";

/// The parameters that need no declaration: the stack's name, its id, and its region or project.
pub(crate) fn pseudo_names(version: Version) -> [&'static str; 3] {
    version.pick(
        ["AWS::StackName", "AWS::StackId", "AWS::Region"],
        ["OS::stack_name", "OS::stack_id", "OS::project_id"],
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    String,
    Number,
    List,
    Json,
    Boolean,
}

impl Type {
    /// Converts as Heat does, or says what the value must be.
    pub(crate) fn coerce(self, value: &Value, at: Span) -> Result<Value, &'static str> {
        let parsed_bytes = match (self, value) {
            (Self::List, Value::String(text)) => text.matches(',').count() * (size_of::<Value>() + 32),
            (Self::Json, Value::String(text)) => undercroft_memory::json_bytes(text.as_bytes()),
            _ => 0,
        };
        room::check_value(parsed_bytes, at).map_err(|_| "is too large")?;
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

    /// What a null turns into when it is passed for a parameter.
    pub(crate) fn empty(self) -> Value {
        match self {
            Self::String => json!(""),
            Self::Number => json!(0),
            Self::List => json!([]),
            Self::Json => json!({}),
            Self::Boolean => json!(false),
        }
    }

    pub(crate) fn show(self, value: &Value) -> String {
        match (self, value) {
            (Self::List, Value::Array(items)) => items.iter().map(python::str).collect::<Vec<_>>().join(","),
            (Self::Json, _) if value != "" => value.to_string(),
            _ => python::str(value),
        }
    }
}

/// A parameter as the template declares it.
#[derive(Debug)]
pub(crate) struct Declaration {
    /// Of the name. Problems point here rather than at a default, which may be secret.
    pub(crate) span: Span,
    pub(crate) kind: Type,
    pub(crate) hidden: bool,
    pub(crate) immutable: bool,
    pub(crate) default: Option<Fallback>,
    constraints: Vec<Constraint>,
}

/// A parameter's default.
#[derive(Debug)]
pub(crate) enum Fallback {
    Value(Value),
    Computed { expr: Expr, written: Node },
}

impl Declaration {
    /// Converts and checks a value that the user wrote. `subject` is, say, "the default of `Port`".
    pub(crate) fn accept(&self, subject: &str, value: &Value) -> Result<Value, Problem> {
        self.check(value, self.span, |rule| match self.hidden {
            true => format!("{subject} {rule}"),
            false => format!("{subject} {rule}, but it is {:.80}", value.to_string()),
        })
    }

    /// Converts and checks a value that may come from a secret, and so is never quoted.
    pub(crate) fn accept_unquoted(&self, subject: &str, value: &Value, at: Span) -> Result<Value, Problem> {
        self.check(value, at, |rule| format!("{subject} {rule}"))
    }

    fn check(&self, value: &Value, at: Span, message: impl Fn(&str) -> String) -> Result<Value, Problem> {
        let value = self.kind.coerce(value, at).map_err(|rule| Problem::new(at, message(rule)))?;
        let Some(broken) = self.constraints.iter().find(|constraint| !constraint.rule.allows(&value)) else {
            return Ok(value);
        };
        let problem = Problem::new(at, message(&broken.rule.describe(self.hidden)));
        Err(match &broken.explanation {
            Some(explanation) => problem.help(explanation),
            None => problem,
        })
    }

    /// Takes the default `node`, which reads as `expr`.
    pub(crate) fn set_default(
        &mut self,
        name: &str,
        node: &Node,
        expr: Expr,
        warnings: &mut Problems,
    ) -> Result<(), Problem> {
        let is_data = expr.as_literal().is_some_and(|literal| literal.depth() == node.depth());
        if !is_data && (self.kind != Type::Json || is_reference(&expr)) {
            self.default = Some(Fallback::Computed { expr, written: node.clone() });
            return Ok(());
        }
        if let Some(surprise) = surprise(node).filter(|_| self.kind == Type::String) {
            warnings.add(Problem::new(self.span, format!("the default of `{name}` {surprise}")));
        }
        self.default =
            Some(Fallback::Value(self.accept(&format!("the default of `{name}`"), &node.to_json())?));
        Ok(())
    }
}

/// Whether all of `expr` is a sound call that uses a parameter or a resource. Any other mapping is
/// fair JSON data, and must keep the meaning that it has in Heat.
fn is_reference(expr: &Expr) -> bool {
    let (mut refers, mut sound) = (false, true);
    expr.walk(&mut |part| match &part.form {
        Form::Call(call) => refers |= call.takes_name(),
        Form::Mistake(_) => sound = false,
        _ => {}
    });
    matches!(expr.form, Form::Call(_)) && refers && sound
}

/// How a string parameter's default turns into something that its author hardly meant.
fn surprise(default: &Node) -> Option<&'static str> {
    match default.kind() {
        Kind::Number(_, written) if **written != python::str(&default.to_json()) => {
            Some("is read as a number, which changes its text; put it in quotes")
        }
        Kind::List(_) | Kind::Map(_) => Some("is not a string and becomes its printed form"),
        _ => None,
    }
}
