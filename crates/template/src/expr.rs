//! Expressions, in a form that does not depend on the template language.

use undercroft_yaml::{Node, Span};

/// A value that may contain references and functions. See [`Template::evaluate`](crate::Template::evaluate).
#[derive(Clone, Debug)]
pub struct Expr {
    pub(crate) span: Span,
    pub(crate) form: Form,
}

#[derive(Clone, Debug)]
pub(crate) enum Form {
    /// Data with no function anywhere in it.
    Literal(Node),
    List(Vec<Expr>),
    Map(Vec<(String, Expr)>),
    Parameter(String),
    Pseudo(Pseudo),
    Resource(String),
    Attribute(String, Box<Expr>),
    Call(Function, Vec<Expr>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pseudo {
    StackName,
    StackId,
    Region,
}

/// The functions that compute a value from their arguments.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Function {
    Select,
    Join,
    Split,
    Replace,
    Base64,
    FindInMap,
    GetAzs,
    MemberListToMap,
}

impl Expr {
    /// Where the expression was written.
    pub fn span(&self) -> Span {
        self.span
    }

    pub(crate) fn literal(node: &Node) -> Self {
        Self { span: node.span(), form: Form::Literal(node.clone()) }
    }

    pub(crate) fn as_literal(&self) -> Option<&Node> {
        match &self.form {
            Form::Literal(node) => Some(node),
            _ => None,
        }
    }

    /// Visits this expression and each one inside it.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        match &self.form {
            Form::List(items) | Form::Call(_, items) => items.iter().for_each(|item| item.walk(visit)),
            Form::Map(entries) => entries.iter().for_each(|(_, value)| value.walk(visit)),
            Form::Attribute(_, attribute) => attribute.walk(visit),
            Form::Literal(_) | Form::Parameter(_) | Form::Pseudo(_) | Form::Resource(_) => {}
        }
    }
}
