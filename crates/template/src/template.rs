//! A checked template, before its parameters have values.

use indexmap::IndexMap;
use serde_json::{Map, Value};
use undercroft_yaml::Span;

use crate::parameters::Declaration;
use crate::version::Version;
use crate::{Expr, Output, Property};

/// A template of a [`Bundle`](crate::Bundle), which also binds it.
#[derive(Debug)]
pub struct Template {
    pub description: Option<String>,
    pub(crate) version: Version,
    pub(crate) parameters: IndexMap<String, Declaration>,
    pub(crate) mappings: Map<String, Value>,
    pub(crate) conditions: IndexMap<String, Property>,
    pub(crate) resources: IndexMap<String, Definition>,
    /// Each with its condition.
    pub(crate) outputs: IndexMap<String, (Output, Option<Expr>)>,
}

/// A resource as it was written.
#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) span: Span,
    pub(crate) type_name: TypeName,
    /// The type in a group's `resource_def`, if it is written out.
    pub(crate) member_type: Option<TypeName>,
    /// Boxed, like the policies, since few resources have one and a scaled template has many resources.
    pub(crate) condition: Option<Box<Expr>>,
    pub(crate) properties: Option<Expr>,
    pub(crate) metadata: Option<Expr>,
    pub(crate) update_policy: Option<Box<Expr>>,
    pub(crate) deletion_policy: Option<Box<Expr>>,
    /// Positions in [`Template::resources`].
    pub(crate) depends_on: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct TypeName {
    pub(crate) text: String,
    pub(crate) span: Span,
}

impl Template {
    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.parameters.keys().map(String::as_str)
    }
}
