//! Gives a template's parameters their values, and settles what its conditions decide.

mod arguments;
mod resources;
mod scope;
mod settle;

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use serde_json::Value;
use undercroft_yaml::Span;

use self::arguments::Supplied;
use self::scope::Facade;
pub(crate) use self::scope::{Scope, Slot};
use self::settle::Settler;
use crate::diagnostic::{Problem, Problems};
use crate::expr::Function;
use crate::parameters::{Fallback, MASK};
use crate::{Bundle, Diagnostic, Diagnostics, Expr, Property, Resources, Template, evaluate, python};

/// The stack that a template is bound for.
#[derive(Clone, Debug)]
pub struct Identity {
    pub stack_name: String,
    /// A UUID.
    pub stack_id: String,
    pub project: String,
}

impl Identity {
    /// The value of `AWS::StackId`.
    pub fn arn(&self) -> String {
        format!("arn:openstack:heat::{}:stacks/{}/{}", self.project, self.stack_name, self.stack_id)
    }
}

/// The resource that a nested template stands for.
#[derive(Clone)]
pub struct Parent {
    pub span: Span,
    /// Its properties.
    pub arguments: IndexMap<String, Argument>,
    /// `None` while it is not known.
    pub metadata: Option<Value>,
    /// `None` if it states none.
    pub deletion_policy: Option<String>,
    /// `None` if it states none.
    pub update_policy: Option<Value>,
}

#[derive(Clone)]
pub struct Argument {
    pub span: Span,
    /// `None` while it is not known.
    pub value: Option<Value>,
}

/// A resource whose condition holds. Its type and its properties are still to be checked.
#[derive(Clone, Debug)]
pub struct Resource {
    pub type_name: String,
    pub properties: IndexMap<String, Property>,
    pub metadata: Option<Expr>,
    pub update_policy: Option<Box<Expr>>,
    pub deletion_policy: Option<Box<Expr>>,
    /// Each other resource that it names or refers to, once. Its metadata may also read its own attributes.
    pub depends_on: Vec<String>,
    /// Of the resource's name.
    pub span: Span,
    pub type_span: Span,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub description: Option<String>,
    /// Null if the output's condition is false.
    pub value: Expr,
}

/// A template with its parameters and conditions settled.
pub struct Bound<'a> {
    bundle: &'a Bundle,
    scope: Scope<'a>,
    resources: Vec<(&'a str, Resource)>,
    outputs: Vec<(&'a str, Output)>,
}

impl Bundle {
    /// Binds the root template. A null counts as not given.
    pub fn bind(
        &self,
        given: &BTreeMap<String, Value>,
        identity: Identity,
    ) -> Result<Bound<'_>, Diagnostics> {
        let settle = || self.settle(self.root(), &Supplied::Given(given), None, identity);
        self.within_limits(settle)??.map_err(|at| self.undecidable(at))
    }

    /// Binds a template that [`Bundle::resolve`] found. Gives `None` if a condition depends on an
    /// argument that is not known yet.
    pub fn bind_nested<'a>(
        &'a self,
        template: &'a Template,
        parent: Parent,
        identity: Identity,
    ) -> Result<Option<Bound<'a>>, Diagnostics> {
        let Parent { span, arguments, metadata, deletion_policy, update_policy } = parent;
        let may_be_decided_later =
            metadata.is_none() || arguments.values().any(|found| found.value.is_none());
        let facade = Facade { metadata, deletion_policy, update_policy };
        match self.settle(template, &Supplied::Passed(&arguments, span), Some(facade), identity)? {
            Ok(bound) => Ok(Some(bound)),
            Err(_) if may_be_decided_later => Ok(None),
            Err(at) => Err(self.undecidable(at)),
        }
    }

    /// The inner error is the place of something that cannot be decided yet.
    fn settle<'a>(
        &'a self,
        template: &'a Template,
        supplied: &Supplied<'_>,
        facade: Option<Facade>,
        identity: Identity,
    ) -> Result<Result<Bound<'a>, Span>, Diagnostics> {
        let mut errors = Problems::default();
        let mut scope = Scope::new(template, facade, identity);
        let computed = arguments::assign(self, supplied, &mut scope, &mut errors);
        errors.check(self.sources())?;

        let mut settler = Settler { scope, errors, undecided: None };
        settler.definitions(&computed);
        settler.errors.check(self.sources())?;
        let resources = settler.resources();
        let outputs = settler.outputs();
        settler.errors.check(self.sources())?;
        if let Some(at) = settler.undecided {
            return Ok(Err(at));
        }
        let Settler { scope, mut errors, .. } = settler;
        resources::check_outputs(&outputs, &scope, &mut errors);
        let resources = resources::link(resources, &scope, &mut errors);
        errors.check(self.sources())?;
        Ok(Ok(Bound { bundle: self, scope, resources, outputs }))
    }

    fn undecidable(&self, at: Span) -> Diagnostics {
        let problem = Problem::new(at, "this must be known before any resource exists").help(
            "a condition, or the name of a resource, cannot depend on a resource, even through a default",
        );
        problem.locate(self.sources()).into()
    }
}

impl Bound<'_> {
    /// Those whose condition holds: each after all that it depends on, and otherwise in the template's order.
    pub fn resources(&self) -> impl Iterator<Item = (&str, &Resource)> {
        self.resources.iter().map(|(name, resource)| (*name, resource))
    }

    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Output)> {
        self.outputs.iter().map(|(name, output)| (*name, output))
    }

    /// The resource, the attribute and the attribute's span, wherever an attribute's name is written out.
    pub fn attribute_uses(&self) -> impl Iterator<Item = (&str, &str, Span)> {
        let in_resources = self.resources.iter().flat_map(|(_, resource)| resource.expressions());
        let in_outputs = self.outputs.iter().map(|(_, output)| &output.value);
        let in_defaults = self.scope.parameters.values().filter_map(Slot::computed);
        in_resources.chain(in_outputs).chain(in_defaults).flat_map(move |expression| {
            let mut uses = Vec::new();
            expression.each_call(|call, _| {
                if let (Function::Attribute, Some(resource), [_, attribute, ..]) =
                    (call.function, call.target(), call.arguments.as_slice())
                    && self.scope.position(resource, call.name, attribute.span).is_ok()
                {
                    uses.extend(attribute.as_str().map(|name| (resource, name, attribute.span)));
                }
            });
            uses
        })
    }

    /// The value of one of this template's expressions, or `None` while it depends on something that is
    /// not known yet. Mistakes in the known parts are reported either way, and quote no computed value.
    pub fn evaluate(&self, expr: &Expr, resources: &dyn Resources) -> Result<Option<Value>, Diagnostic> {
        evaluate::value(expr, &self.scope, resources).map_err(|problem| problem.locate(self.bundle.sources()))
    }

    /// Those of binding, and each place where an evaluation gave an empty value. No place comes twice.
    pub fn take_warnings(&self) -> Vec<Diagnostic> {
        self.scope.warnings.borrow_mut().drain(self.bundle.sources())
    }

    /// Each parameter as text, as in Heat's `stack.parameters`. Hidden ones read `******`, and a default
    /// that is computed reads as it was written.
    pub fn shown(&self) -> BTreeMap<String, String> {
        let show = |name: &str, slot: &Slot| match (self.scope.template.parameters.get(name), slot) {
            (Some(declared), _) if declared.hidden => MASK.to_owned(),
            (Some(declared), Slot::Known(value)) if !self.scope.derived.contains(name) => {
                declared.kind.show(value)
            }
            (None, Slot::Known(value)) => python::str(value),
            _ => self.written_default(name).map(|default| default.to_string()).unwrap_or_default(),
        };
        self.scope.parameters.iter().map(|(name, slot)| ((*name).to_owned(), show(name, slot))).collect()
    }

    /// The values of the parameters that an update may not change, as far as they are known.
    pub fn immutable(&self) -> BTreeMap<String, Value> {
        let value = |name: &str| match self.scope.parameters.get(name)? {
            Slot::Known(value) => Some(value.clone()),
            _ => self.written_default(name),
        };
        let immutable = self.scope.template.parameters.iter().filter(|(_, declared)| declared.immutable);
        immutable.filter_map(|(name, _)| Some((name.clone(), value(name)?))).collect()
    }

    fn written_default(&self, name: &str) -> Option<Value> {
        match &self.scope.template.parameters.get(name)?.default {
            Some(Fallback::Computed { written, .. }) if self.scope.derived.contains(name) => {
                Some(written.to_json())
            }
            _ => None,
        }
    }
}

impl fmt::Debug for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bound").field(&self.shown()).finish()
    }
}
