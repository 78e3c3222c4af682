//! A checked template: every reference has a target, and the resources form no cycle.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use undercroft_yaml::{Node, Span};

use crate::diagnostic::Problem;
use crate::expr::Form;
use crate::parameters::{self, Declaration};
use crate::{Diagnostic, Diagnostics, Document, Expr, Parameters, Scope, Source, cfn, evaluate};

#[derive(Clone, Debug)]
pub struct Template {
    pub description: Option<String>,
    pub resources: IndexMap<String, Resource>,
    pub outputs: IndexMap<String, Output>,
    pub(crate) parameters: IndexMap<String, Declaration>,
    pub(crate) mappings: Map<String, Value>,
    pub(crate) warnings: Vec<Diagnostic>,
    pub(crate) sources: Arc<[Source]>,
}

/// A resource whose type and properties are still to be checked.
#[derive(Clone, Debug)]
pub struct Resource {
    pub type_name: String,
    pub properties: IndexMap<String, Property>,
    pub metadata: Option<Expr>,
    /// Each resource that this one needs, once: from `DependsOn`, the properties and the metadata.
    pub depends_on: Vec<String>,
    /// Of the resource's name.
    pub span: Span,
    pub type_span: Span,
}

#[derive(Clone, Debug)]
pub struct Property {
    /// Of the property's name.
    pub span: Span,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub description: Option<String>,
    pub value: Expr,
}

impl Resource {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.properties.values().map(|property| &property.value).chain(&self.metadata)
    }
}

impl Template {
    pub fn parse(document: &Document) -> Result<Self, Diagnostics> {
        cfn::parse(document)
    }

    /// What is valid but probably not meant. Those of merging are in [`Document::warnings`].
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// A diagnostic about one of this template's spans.
    pub fn diagnostic(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Problem::new(span, message).locate(&self.sources)
    }

    /// The resource, the attribute and the attribute's span of each `Fn::GetAtt` that spells them out.
    pub fn attribute_uses(&self) -> impl Iterator<Item = (&str, &str, Span)> {
        let in_resources = self.resources.values().flat_map(Resource::expressions);
        let mut uses = Vec::new();
        for expression in in_resources.chain(self.outputs.values().map(|output| &output.value)) {
            expression.walk(&mut |expr| {
                if let Form::Attribute(resource, attribute) = &expr.form
                    && let Some(name) = attribute.as_literal().and_then(Node::as_str)
                {
                    uses.push((resource.as_str(), name, attribute.span));
                }
            });
        }
        uses.into_iter()
    }

    /// Converts and checks the `given` values, and fills in defaults. A null counts as not given.
    pub fn bind(&self, given: &BTreeMap<String, Value>) -> Result<Parameters, Diagnostics> {
        parameters::bind(&self.parameters, given)
            .map_err(|problems| Diagnostics(problems.into_iter().map(|p| p.locate(&self.sources)).collect()))
    }

    /// The value of `expr`, or `None` while it depends on something that is not known yet. Mistakes
    /// in the known parts are reported either way, and quote no computed value, which may be secret.
    pub fn evaluate(&self, expr: &Expr, scope: &Scope<'_>) -> Result<Option<Value>, Diagnostic> {
        evaluate::evaluate(expr, scope, &self.mappings).map_err(|problem| problem.locate(&self.sources))
    }
}
