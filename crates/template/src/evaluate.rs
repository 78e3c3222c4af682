//! Computes expressions from whatever is known so far.

use serde_json::{Map, Value};
use undercroft_yaml::Span;

use crate::diagnostic::Problem;
use crate::expr::{Form, Pseudo};
use crate::functions::{self, Argument, Budget};
use crate::{Expr, Parameters};

/// Heat's fixed answer for `AWS::Region`.
const REGION: &str = "ap-southeast-1";

/// What a stack knows of its resources. `None` means not yet.
pub trait Resources {
    /// The value of `Ref`.
    fn reference(&self, name: &str) -> Option<Value>;
    /// The value of `Fn::GetAtt`.
    fn attribute(&self, name: &str, attribute: &str) -> Option<Value>;
}

/// All that an expression can refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub parameters: &'a Parameters,
    pub stack_name: &'a str,
    pub stack_id: &'a str,
    pub resources: &'a dyn Resources,
}

pub(crate) fn evaluate(
    expr: &Expr,
    scope: &Scope<'_>,
    mappings: &Map<String, Value>,
) -> Result<Option<Value>, Problem> {
    let mut evaluator = Evaluator { scope, mappings, budget: Budget::default(), unknowns: 0 };
    let result = evaluator.argument(expr)?;
    Ok(result.known.then_some(result.value))
}

struct Evaluator<'a> {
    scope: &'a Scope<'a>,
    mappings: &'a Map<String, Value>,
    budget: Budget,
    /// How many references so far had no answer.
    unknowns: usize,
}

impl Evaluator<'_> {
    fn argument<'e>(&mut self, expr: &'e Expr) -> Result<Argument<'e>, Problem> {
        let before = self.unknowns;
        let value = self.value(expr)?;
        Ok(Argument { expr, value, known: self.unknowns == before })
    }

    /// The value of `expr`, with null in each place that is not known yet.
    fn value(&mut self, expr: &Expr) -> Result<Value, Problem> {
        match &expr.form {
            Form::Literal(node) => Ok(node.to_json()),
            Form::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Form::Map(entries) => {
                entries.iter().map(|(key, value)| Ok((key.as_str(), self.value(value)?))).collect()
            }
            Form::Pseudo(Pseudo::StackName) => Ok(self.scope.stack_name.into()),
            Form::Pseudo(Pseudo::StackId) => Ok(self.scope.stack_id.into()),
            Form::Pseudo(Pseudo::Region) => Ok(REGION.into()),
            Form::Parameter(name) => match self.scope.parameters.get(name) {
                Some(value) => self.answer(Some(value.clone()), expr.span),
                None => Err(Problem::new(expr.span, format!("parameter `{name}` has no value"))),
            },
            Form::Resource(name) => self.answer(self.scope.resources.reference(name), expr.span),
            Form::Attribute(name, attribute) => {
                let attribute = self.argument(attribute)?;
                let text = attribute.text("an attribute's name")?;
                let value = attribute.known.then(|| self.scope.resources.attribute(name, text)).flatten();
                self.answer(value, expr.span)
            }
            Form::Call(function, arguments) => {
                let arguments: Vec<_> =
                    arguments.iter().map(|a| self.argument(a)).collect::<Result<_, _>>()?;
                let value =
                    functions::call(*function, &arguments, self.mappings, &mut self.budget, expr.span)?;
                Ok(if arguments.iter().all(|argument| argument.known) { value } else { Value::Null })
            }
        }
    }

    fn answer(&mut self, value: Option<Value>, at: Span) -> Result<Value, Problem> {
        self.unknowns += usize::from(value.is_none());
        self.budget.admit(value.unwrap_or_default(), at)
    }
}
