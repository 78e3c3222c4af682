//! What a stack was made from, as stored, and the same parsed for evaluation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use undercroft_model::Stack;
use undercroft_template::{Diagnostic, Document, Expr, Parameters, Resources, Scale, Scope, Template};

use crate::Error;

/// Template files as the user gave them. Names are looked up in `files`, and never opened.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    pub files: BTreeMap<String, String>,
    /// The files to merge, in order.
    pub templates: Vec<String>,
    /// Each as `NAME=N`.
    pub scale: Vec<String>,
}

impl Sources {
    pub(crate) fn merge(&self) -> Result<Document, Error> {
        let scale: Result<Vec<Scale>, _> = self.scale.iter().map(|scale| scale.parse()).collect();
        let scale = scale.map_err(|error| Error::Refused(error.to_string()))?;
        Ok(undercroft_template::load(&self.files, &self.templates, &scale)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) sources: Sources,
    /// The result of merging, kept so that a later release's merger cannot change a running stack.
    pub(crate) template: Value,
    pub(crate) parameters: BTreeMap<String, Value>,
}

impl Definition {
    pub(crate) fn parse(&self, stack: &Stack) -> Result<Blueprint, Error> {
        Blueprint::new(&Document::from_json(&self.template)?, &self.parameters, stack)
    }
}

pub(crate) struct Blueprint {
    pub(crate) template: Template,
    pub(crate) parameters: Parameters,
    pub(crate) stack_name: String,
    stack_id: String,
}

impl Blueprint {
    pub(crate) fn new(
        document: &Document,
        given: &BTreeMap<String, Value>,
        stack: &Stack,
    ) -> Result<Self, Error> {
        let template = Template::parse(document)?;
        let parameters = template.bind(given)?;
        let stack_id = format!("arn:openstack:heat::{}:stacks/{}/{}", stack.project, stack.name, stack.id);
        Ok(Self { template, parameters, stack_name: stack.name.clone(), stack_id })
    }

    /// `None` when the value depends on something that `resources` does not know yet.
    pub(crate) fn evaluate(
        &self,
        expr: &Expr,
        resources: &dyn Resources,
    ) -> Result<Option<Value>, Diagnostic> {
        let Self { parameters, stack_name, stack_id, template } = self;
        template.evaluate(expr, &Scope { parameters, stack_name, stack_id, resources })
    }
}
