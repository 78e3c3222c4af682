//! Computes expressions from whatever is known so far.

use serde_json::Value;
use undercroft_yaml::{MAX_DEPTH, Node, Span};

use crate::bind::{Scope, Slot};
use crate::diagnostic::Problem;
use crate::expr::{Call, Form, Function};
use crate::functions::{Budget, Operand};
use crate::{Expr, python};

/// How deeply evaluation may recurse. Only defaults that use other defaults can get this far.
const MAX_LEVELS: usize = 2 * MAX_DEPTH;

/// What a stack knows of its resources.
pub trait Resources {
    /// The value of `Ref` and `get_resource`, or `None` while it is not known.
    fn reference(&self, name: &str) -> Option<Value>;
    /// What lies at `path` in an attribute. Without an attribute, a mapping of all of them.
    fn attribute(&self, name: &str, attribute: Option<&str>, path: &[Value]) -> Answer;
}

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Not yet.
    Unknown,
    Known(Value),
    /// The path leads nowhere. That gives null, with a warning.
    BadPath,
    /// Why there is no such value.
    Failed(String),
}

impl Answer {
    /// Walks `path` into `value` as `get_attr` does, where only a number indexes a list.
    pub fn at(value: &Value, path: &[Value]) -> Self {
        follow(value, path, Value::as_i64).map_or(Self::BadPath, Self::Known)
    }
}

/// Indexes as Python does, which also picks a character from a string.
fn follow(value: &Value, path: &[Value], index: fn(&Value) -> Option<i64>) -> Option<Value> {
    let mut found = value;
    for (position, step) in path.iter().enumerate() {
        found = match found {
            Value::Object(entries) => entries.get(&*python::key(step))?,
            Value::Array(items) => python::item(items, index(step)?)?,
            Value::String(text) if position + 1 == path.len() => {
                let (index, mut chars) = (index(step)?, text.chars());
                let found = match usize::try_from(index) {
                    Ok(index) => chars.nth(index),
                    Err(_) => chars.nth_back(usize::try_from(!index).ok()?),
                };
                return found.map(|c| c.to_string().into());
            }
            _ => return None,
        };
    }
    Some(found.clone())
}

/// Before any resource exists.
pub(crate) struct NothingYet;

impl Resources for NothingYet {
    fn reference(&self, _: &str) -> Option<Value> {
        None
    }

    fn attribute(&self, _: &str, _: Option<&str>, _: &[Value]) -> Answer {
        Answer::Unknown
    }
}

/// The value of a settled expression, or `None` while it is not known.
pub(crate) fn value(
    expr: &Expr,
    scope: &Scope<'_>,
    resources: &dyn Resources,
) -> Result<Option<Value>, Problem> {
    let mut evaluator = Evaluator::new(scope, resources);
    let (value, known) = evaluator.partial(expr)?;
    evaluator.budget.reserve(0, expr.span)?;
    Ok(known.then_some(value))
}

/// Whether a condition holds, or `None` while that is not known.
pub(crate) fn truth(condition: &Expr, scope: &Scope<'_>) -> Result<Option<bool>, Problem> {
    Evaluator::new(scope, &NothingYet).truth(condition)
}

struct Evaluator<'a> {
    scope: &'a Scope<'a>,
    resources: &'a dyn Resources,
    budget: Budget,
    /// How many references so far had no answer.
    unknowns: usize,
    levels: usize,
}

impl<'a> Evaluator<'a> {
    fn new(scope: &'a Scope<'a>, resources: &'a dyn Resources) -> Self {
        Self { scope, resources, budget: Budget::new(), unknowns: 0, levels: 0 }
    }

    /// The value, and whether all of it is known.
    fn partial(&mut self, expr: &Expr) -> Result<(Value, bool), Problem> {
        let before = self.unknowns;
        let value = self.value(expr)?;
        Ok((value, self.unknowns == before))
    }

    /// The value of `expr`, with null in each place that is not known yet.
    fn value(&mut self, expr: &Expr) -> Result<Value, Problem> {
        if self.levels == MAX_LEVELS {
            return Err(Problem::new(
                expr.span,
                "too many parameters' defaults are computed from one another",
            ));
        }
        self.levels += 1;
        let value = match &expr.form {
            Form::Literal(node) => self.literal(node),
            Form::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Form::Map(entries) => {
                entries.iter().map(|(key, entry)| Ok((&**key, self.value(&entry.value)?))).collect()
            }
            Form::Call(call) => self.call(call, expr.span),
            Form::Mistake(problem) => Err(Problem::clone(problem)),
        };
        self.levels -= 1;
        value
    }

    fn literal(&mut self, node: &Node) -> Result<Value, Problem> {
        self.budget.spend(1, node.weight(), node.span())?;
        self.budget.reserve(node.json_bytes(), node.span()).map(|()| node.to_json())
    }

    fn call(&mut self, call: &Call, at: Span) -> Result<Value, Problem> {
        let value = match call.function {
            Function::Not | Function::And | Function::Or => self.logic(call)?.map(Value::Bool),
            _ => self.apply(call, at)?,
        };
        self.unknowns += usize::from(value.is_none());
        Ok(value.unwrap_or_default())
    }

    fn apply(&mut self, call: &Call, at: Span) -> Result<Option<Value>, Problem> {
        let values: Vec<_> =
            call.arguments.iter().map(|expr| self.partial(expr)).collect::<Result<_, _>>()?;
        let operands: Vec<Operand<'_>> = (call.arguments.iter().zip(&values))
            .map(|(expr, (value, known))| Operand {
                function: call.name,
                span: expr.span,
                value,
                known: *known,
                written: matches!(expr.form, Form::Literal(_) | Form::Map(_)),
            })
            .collect();
        let known = operands.iter().all(|operand| operand.known);
        let found = match (call.function, operands.as_slice()) {
            (Function::Pure(function), _) => {
                let value = function.apply(&operands, &self.scope.template.mappings, &mut self.budget, at)?;
                return Ok(known.then(|| value.unwrap_or_else(|| self.miss(call, at, "".into()))));
            }
            _ if !known => None,
            (Function::Parameter, [name, path @ ..]) => self.parameter(call, *name, &values_of(path), at)?,
            (Function::Resource, [name]) => self.resources.reference(self.resource(*name)?),
            (Function::Attribute, [name, rest @ ..]) => self.attribute(call, *name, rest, at)?,
            (Function::Facade(facet), _) => self.scope.facade(facet, call.name, at)?,
            _ => return Err(Problem::new(at, format!("{} has not been settled", call.name))),
        };
        found.map(|value| self.budget.admit(value, at)).transpose()
    }

    fn parameter(
        &mut self,
        call: &Call,
        target: Operand<'_>,
        path: &[Value],
        at: Span,
    ) -> Result<Option<Value>, Problem> {
        let (scope, name) = (self.scope, target.text("the target")?);
        let computed;
        let whole = match scope.parameters.get(name) {
            Some(Slot::Known(value)) => value,
            Some(Slot::Unknown) => return Ok(None),
            Some(Slot::Computed(default)) => {
                let (value, true) = self.partial(default)? else { return Ok(None) };
                computed = scope.accept_computed(name, &value)?;
                &computed
            }
            None => {
                let name = if target.written { format!("`{name}`") } else { "of this name".to_owned() };
                return Err(Problem::new(target.span, format!("the template has no parameter {name}")));
            }
        };
        let index = |step: &Value| python::integer(step).filter(|_| !step.is_f64());
        Ok(Some(follow(whole, path, index).unwrap_or_else(|| self.miss(call, at, "".into()))))
    }

    fn resource<'n>(&self, target: Operand<'n>) -> Result<&'n str, Problem> {
        let name = target.text("the target")?;
        self.scope.position(name, target.function, target.span).map(|_| name)
    }

    fn attribute(
        &self,
        call: &Call,
        resource: Operand<'_>,
        rest: &[Operand<'_>],
        at: Span,
    ) -> Result<Option<Value>, Problem> {
        let attribute = rest.first().map(|name| name.text("the attribute")).transpose()?;
        let path = values_of(rest.get(1..).unwrap_or_default());
        match self.resources.attribute(self.resource(resource)?, attribute, &path) {
            Answer::Unknown => Ok(None),
            Answer::Known(value) => Ok(Some(value)),
            Answer::BadPath => Ok(Some(self.miss(call, at, Value::Null))),
            Answer::Failed(why) => Err(Problem::new(at, why)),
        }
    }

    /// Gives the `empty` value that Heat would give silently.
    fn miss(&self, call: &Call, at: Span, empty: Value) -> Value {
        let given = if empty.is_null() { "null" } else { "the empty string" };
        let problem = Problem::new(at, format!("{} finds nothing here, and gives {given}", call.name));
        self.scope.warn(problem.help("check each key and index"));
        empty
    }

    fn truth(&mut self, condition: &Expr) -> Result<Option<bool>, Problem> {
        let wrong =
            || Problem::new(condition.span, "this condition is neither a boolean nor a condition's name");
        match self.partial(condition)? {
            (_, false) => Ok(None),
            (Value::Bool(holds), _) => Ok(Some(holds)),
            (Value::String(name), _) => self.scope.conditions.get(name.as_str()).ok_or_else(wrong)?.clone(),
            _ => Err(wrong()),
        }
    }

    /// One operand can decide the result, however the unknown ones turn out.
    fn logic(&mut self, call: &Call) -> Result<Option<bool>, Problem> {
        let (deciding, before) = (call.function == Function::Or, self.unknowns);
        let mut result = Some(!deciding);
        for condition in &call.arguments {
            let holds = self.truth(condition)?;
            self.unknowns = before;
            if holds == Some(deciding) {
                result = holds;
                break;
            }
            result = result.and(holds);
        }
        Ok(result.map(|holds| holds != (call.function == Function::Not)))
    }
}

fn values_of(operands: &[Operand<'_>]) -> Vec<Value> {
    operands.iter().map(|operand| operand.value.clone()).collect()
}
