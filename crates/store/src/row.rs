//! Columns as domain types.

use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::Row as _;
use sqlx::any::AnyRow;

use crate::Error;

/// What a column holds in one row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    Null,
    Number(i64),
    Text(String),
}

pub(crate) enum Row {
    Sqlx(AnyRow),
    Sqlite { names: Arc<[Box<str>]>, cells: Vec<Cell> },
}

/// Is given a query's rows, one by one.
pub(crate) type Take<'a> = &'a mut (dyn FnMut(Row) -> Result<(), Error> + Send);

pub(crate) trait Columns {
    fn maybe_number(&self, column: &str) -> Result<Option<i64>, Error>;
    fn maybe_str(&self, column: &str) -> Result<Option<&str>, Error>;

    fn number(&self, column: &str) -> Result<i64, Error> {
        self.maybe_number(column)?.ok_or_else(|| damaged(column))
    }

    fn str(&self, column: &str) -> Result<&str, Error> {
        self.maybe_str(column)?.ok_or_else(|| damaged(column))
    }

    fn text(&self, column: &str) -> Result<String, Error> {
        self.str(column).map(String::from)
    }

    fn maybe<T: FromStr>(&self, column: &str) -> Result<Option<T>, Error> {
        self.maybe_str(column)?.map(|text| text.parse().map_err(|_| damaged(column))).transpose()
    }

    fn parsed<T: FromStr>(&self, column: &str) -> Result<T, Error> {
        self.maybe(column)?.ok_or_else(|| damaged(column))
    }

    fn maybe_time(&self, column: &str) -> Result<Option<Timestamp>, Error> {
        let time = self.maybe_number(column)?.map(Timestamp::from_millisecond);
        time.transpose().map_err(|_| damaged(column))
    }

    fn time(&self, column: &str) -> Result<Timestamp, Error> {
        self.maybe_time(column)?.ok_or_else(|| damaged(column))
    }
}

impl Columns for AnyRow {
    fn maybe_number(&self, column: &str) -> Result<Option<i64>, Error> {
        Ok(self.try_get(column)?)
    }

    fn maybe_str(&self, column: &str) -> Result<Option<&str>, Error> {
        Ok(self.try_get(column)?)
    }
}

impl Columns for Row {
    fn maybe_number(&self, column: &str) -> Result<Option<i64>, Error> {
        match self {
            Self::Sqlx(row) => row.maybe_number(column),
            Self::Sqlite { names, cells } => match find(names, cells, column) {
                Some(Cell::Null) => Ok(None),
                Some(Cell::Number(number)) => Ok(Some(*number)),
                _ => Err(damaged(column)),
            },
        }
    }

    fn maybe_str(&self, column: &str) -> Result<Option<&str>, Error> {
        match self {
            Self::Sqlx(row) => row.maybe_str(column),
            Self::Sqlite { names, cells } => match find(names, cells, column) {
                Some(Cell::Null) => Ok(None),
                Some(Cell::Text(text)) => Ok(Some(text)),
                _ => Err(damaged(column)),
            },
        }
    }
}

fn find<'r>(names: &[Box<str>], cells: &'r [Cell], column: &str) -> Option<&'r Cell> {
    cells.get(names.iter().position(|name| **name == *column)?)
}

pub(crate) fn damaged(column: &str) -> Error {
    Error::Damaged(format!("value in column {column}"))
}

/// A value as a TEXT parameter. PostgreSQL refuses NUL, which nodes and users can send.
pub(crate) fn text(value: impl ToString) -> String {
    let text = value.to_string();
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}

pub(crate) fn maybe_text(value: Option<impl ToString>) -> Option<String> {
    value.map(text)
}
