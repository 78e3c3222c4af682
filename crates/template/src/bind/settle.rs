//! Decides conditions, and rewrites expressions to hold only the branches that were chosen.

use indexmap::IndexMap;
use serde_json::Value;
use undercroft_yaml::{Node, Span};

use super::{Output, Resource, Scope, Slot};
use crate::diagnostic::{Problem, Problems};
use crate::evaluate::{self, NothingYet};
use crate::expr::{Call, Form, Function};
use crate::functions::{Budget, Pure};
use crate::template::Definition;
use crate::{Expr, Property, graph, room};

pub(super) struct Settler<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) errors: Problems,
    /// The first place that needs a value which is not known yet. Whatever hangs on it is left out.
    pub(super) undecided: Option<Span>,
}

impl<'a> Settler<'a> {
    /// Works out the named conditions and the `computed` defaults, which may use one another.
    pub(super) fn definitions(&mut self, computed: &IndexMap<&'a str, &'a Expr>) {
        let conditions = &self.scope.template.conditions;
        let named = conditions.iter().map(|(name, condition)| (name.as_str(), &condition.value));
        let all: Vec<(&str, &Expr)> =
            named.chain(computed.iter().map(|(name, expr)| (*name, *expr))).collect();
        let needs = |(position, (_, expr)): (usize, &(&str, &Expr))| {
            let condition = |expr: &Expr| conditions.get_index_of(expr.as_str()?);
            let mut needs = Vec::from_iter(condition(expr).filter(|_| position < conditions.len()));
            expr.each_call(|call, _| {
                needs.extend(call.conditions().iter().filter_map(condition));
                let parameter = call.target().filter(|_| call.function == Function::Parameter);
                needs
                    .extend(parameter.and_then(|name| Some(conditions.len() + computed.get_index_of(name)?)));
            });
            needs
        };
        let order = graph::order(&all.iter().enumerate().map(needs).collect::<Vec<_>>()).map_err(|cycle| {
            let names = cycle.describe(|position| all[position].0);
            let message = format!("conditions or defaults are defined by each other, in a cycle: {names}");
            Problem::new(all[cycle.start()].1.span, message)
        });
        self.scope.conditions = conditions.keys().map(|name| (name.as_str(), Ok(None))).collect();
        // The defaults are all kept, so they share one limit.
        let mut budget = Budget::new();
        for position in self.errors.note(order).unwrap_or_default() {
            let (name, expr) = all[position];
            if position < conditions.len() {
                self.scope.conditions.insert(name, evaluate::truth(expr, &self.scope));
            } else if let Err(problem) = self.default(name, expr, &mut budget) {
                return self.errors.add(problem);
            }
        }
    }

    fn default(&mut self, name: &'a str, expr: &Expr, budget: &mut Budget) -> Result<(), Problem> {
        let expr = self.value(expr);
        self.scope.derived.insert(name);
        // A part that could not be settled reads as null, which is not its value.
        if self.undecided.is_none() && self.errors.is_empty() {
            let slot = match evaluate::value(&expr, &self.scope, &NothingYet)? {
                Some(value) => {
                    Slot::Known(budget.admit(self.scope.accept_computed(name, &value)?, expr.span)?)
                }
                None => Slot::Computed(expr),
            };
            self.scope.parameters.insert(name, slot);
        }
        Ok(())
    }

    /// In the template's order, with `None` for each one whose condition is false.
    pub(super) fn resources(&mut self) -> Vec<Option<Resource>> {
        let definitions = self.scope.template.resources.values();
        // Linking them makes a second list.
        let bytes = 2 * definitions.len() * size_of::<Resource>();
        let last = definitions.clone().next_back().map_or(Span::NOWHERE, |last| last.span);
        if self.errors.note(room::check(bytes, last)).is_none() {
            return Vec::new();
        }
        let settle = |(position, definition): (usize, &Definition)| {
            let holds =
                definition.condition.as_ref().is_none_or(|condition| self.holds(condition) == Some(true));
            self.scope.disabled.extend((!holds).then_some(position));
            holds.then(|| self.resource(definition))
        };
        definitions.enumerate().map(settle).collect()
    }

    fn resource(&mut self, definition: &Definition) -> Resource {
        let mut part = |expr: Option<&Expr>| self.expr(expr?);
        let mut resource = Resource {
            type_name: definition.type_name.text.clone(),
            properties: IndexMap::new(),
            metadata: part(definition.metadata.as_ref()),
            update_policy: part(definition.update_policy.as_deref()).map(Box::new),
            deletion_policy: part(definition.deletion_policy.as_deref()).map(Box::new),
            depends_on: Vec::new(),
            span: definition.span,
            type_span: definition.type_name.span,
        };
        if let Some(properties) = part(definition.properties.as_ref()) {
            let computed =
                || Problem::new(properties.span, "properties must be a mapping that is written out");
            resource.properties =
                self.errors.note(properties.entries().ok_or_else(computed)).unwrap_or_default();
        }
        resource
    }

    pub(super) fn outputs(&mut self) -> Vec<(&'a str, Output)> {
        let outputs = self.scope.template.outputs.iter();
        let settle = |(name, (output, condition)): (&'a String, &(Output, Option<Expr>))| {
            let holds = condition.as_ref().is_none_or(|condition| self.holds(condition) == Some(true));
            let value = if holds { self.value(&output.value) } else { Expr::null(output.value.span) };
            (name.as_str(), Output { description: output.description.clone(), value })
        };
        outputs.map(settle).collect()
    }

    fn holds(&mut self, condition: &Expr) -> Option<bool> {
        self.decided(evaluate::truth(condition, &self.scope), condition.span)
    }

    fn decided<T>(&mut self, result: Result<Option<T>, Problem>, at: Span) -> Option<T> {
        let value = self.errors.note(result)?;
        if value.is_none() {
            self.undecided.get_or_insert(at);
        }
        value
    }

    fn value(&mut self, expr: &Expr) -> Expr {
        self.expr(expr).unwrap_or_else(|| Expr::null(expr.span))
    }

    /// `None` where an `if` has no value, and the list or mapping that holds it loses an item.
    fn expr(&mut self, expr: &Expr) -> Option<Expr> {
        self.errors.note(room::check(0, expr.span))?;
        let form = match &expr.form {
            Form::List(items) if !expr.settled => {
                Form::List(items.iter().filter_map(|item| self.expr(item)).collect())
            }
            Form::Map(entries) if !expr.settled => {
                let mut settle =
                    |entry: &Property| Some(Property { span: entry.span, value: self.expr(&entry.value)? });
                Form::Map(
                    entries.iter().filter_map(|(key, entry)| Some((key.clone(), settle(entry)?))).collect(),
                )
            }
            Form::Call(call) if !expr.settled => return self.call(call, expr.span),
            Form::Mistake(problem) => {
                self.errors.add(Problem::clone(problem));
                return None;
            }
            _ => return Some(expr.clone()),
        };
        Some(Expr::new(expr.span, form))
    }

    fn call(&mut self, call: &Call, at: Span) -> Option<Expr> {
        if let (Function::If, [condition, branches @ ..]) = (call.function, call.arguments.as_slice()) {
            let branch = branches.get(usize::from(!self.holds(condition)?))?;
            return self.expr(branch);
        }
        let settle = |(position, argument): (usize, &Expr)| match self.expr(argument) {
            // A step of a path, or an optional index, can be left out as an item of any list can.
            None if call.takes_name() && position > 0 => None,
            None if call.function == Function::Pure(Pure::StrSplit) && position > 1 => None,
            settled => Some(settled.unwrap_or_else(|| Expr::null(argument.span))),
        };
        let mut arguments: Vec<Expr> = call.arguments.iter().enumerate().filter_map(settle).collect();
        if let Some(name) = arguments.first_mut().filter(|_| call.takes_name() && call.target().is_none()) {
            *name = self.name(call, name)?;
        }
        Some(Expr::call(at, call.name, call.function, arguments))
    }

    /// Writes out the computed name of a parameter or a resource, so that dependencies can be found.
    fn name(&mut self, call: &Call, name: &Expr) -> Option<Expr> {
        let value = self.decided(evaluate::value(name, &self.scope, &NothingYet), name.span)?;
        let exists = |text: &&str| match call.function {
            Function::Parameter => self.scope.parameters.contains_key(text),
            _ => self.scope.template.resources.contains_key(*text),
        };
        match Value::as_str(&value).filter(exists) {
            Some(text) => Some(Expr::literal(&Node::string(text, name.span))),
            None if self.undecided.is_some() => None,
            None => {
                let message = format!("the name that is computed for {} is not in the template", call.name);
                self.errors.add(Problem::new(name.span, message));
                None
            }
        }
    }
}
