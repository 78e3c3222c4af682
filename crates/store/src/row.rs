//! Columns as domain types.

use std::str::FromStr;

use jiff::Timestamp;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::Error;

pub(crate) trait Columns {
    fn text(&self, column: &str) -> Result<String, Error>;
    fn number(&self, column: &str) -> Result<i64, Error>;
    fn maybe_number(&self, column: &str) -> Result<Option<i64>, Error>;
    fn maybe<T: FromStr>(&self, column: &str) -> Result<Option<T>, Error>;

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
    fn text(&self, column: &str) -> Result<String, Error> {
        Ok(self.try_get(column)?)
    }

    fn number(&self, column: &str) -> Result<i64, Error> {
        Ok(self.try_get(column)?)
    }

    fn maybe_number(&self, column: &str) -> Result<Option<i64>, Error> {
        Ok(self.try_get(column)?)
    }

    fn maybe<T: FromStr>(&self, column: &str) -> Result<Option<T>, Error> {
        let text: Option<String> = self.try_get(column)?;
        text.map(|text| text.parse().map_err(|_| damaged(column))).transpose()
    }
}

pub(crate) fn damaged(column: &str) -> Error {
    Error::Damaged(format!("value in column {column}"))
}

/// A value as a TEXT parameter. PostgreSQL refuses NUL, which nodes and users can send.
pub(crate) fn text(value: impl ToString) -> String {
    value.to_string().replace('\0', "\u{fffd}")
}

pub(crate) fn maybe_text(value: Option<impl ToString>) -> Option<String> {
    value.map(text)
}
