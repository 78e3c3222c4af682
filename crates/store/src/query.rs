//! A statement with its parameters, for either driver.

use std::borrow::Cow;

use sqlx::any::AnyArguments;
use sqlx::{Any, AssertSqlSafe};

/// PostgreSQL wants even a NULL to have its column's type.
pub(crate) enum Parameter {
    Number(Option<i64>),
    Text(Option<String>),
}

/// Its text is always ours. What others say goes in as `$1`, `$2` and so on, and `$` has no other use in it.
pub(crate) struct Query {
    pub(crate) text: Cow<'static, str>,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) is_long: bool,
    pub(crate) is_kept: bool,
}

impl Query {
    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), parameters: Vec::new(), is_long: false, is_kept: true }
    }

    pub(crate) fn bind(mut self, parameter: impl Into<Parameter>) -> Self {
        self.parameters.push(parameter.into());
        self
    }

    /// For one whose time grows with a table, and that other requests must not wait behind.
    pub(crate) fn long(self) -> Self {
        Self { is_long: true, ..self }
    }

    /// For a text that will not come again, and so is not worth keeping prepared.
    pub(crate) fn once(self) -> Self {
        Self { is_kept: false, ..self }
    }

    pub(crate) fn for_sqlx(self) -> sqlx::query::Query<'static, Any, AnyArguments> {
        let query = match self.text {
            Cow::Borrowed(text) => sqlx::query(text),
            Cow::Owned(text) => sqlx::query(AssertSqlSafe(text)),
        };
        self.parameters.into_iter().fold(query.persistent(self.is_kept), |query, parameter| match parameter {
            Parameter::Number(number) => query.bind(number),
            Parameter::Text(text) => query.bind(text),
        })
    }
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<Option<i64>> for Parameter {
    fn from(number: Option<i64>) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        Self::Text(Some(text.into()))
    }
}

impl From<String> for Parameter {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<Option<String>> for Parameter {
    fn from(text: Option<String>) -> Self {
        Self::Text(text)
    }
}
