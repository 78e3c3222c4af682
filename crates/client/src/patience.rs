//! Lets a wait outlast a restart of the server, or an outage of its database.

use std::time::{Duration, Instant};

use crate::Error;

#[derive(Default)]
pub struct Patience {
    away_since: Option<Instant>,
}

impl Patience {
    /// How long the server may be away before a wait is given up.
    pub const LIMIT: Duration = Duration::from_secs(60);

    /// `None` if the server is away, and worth asking again.
    pub fn bear<T>(&mut self, answer: Result<T, Error>) -> Result<Option<T>, Error> {
        if matches!(answer, Err(Error::Unreachable { .. } | Error::Refused { status: 502..=504, .. }))
            && self.away_since.get_or_insert_with(Instant::now).elapsed() < Self::LIMIT
        {
            return Ok(None);
        }
        self.away_since = None;
        answer.map(Some)
    }

    pub fn is_tried(&self) -> bool {
        self.away_since.is_some()
    }
}
