//! What can go wrong in the store.

use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("database: {0}")]
    Database(#[from] sqlx::Error),
    #[error("database: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the database's schema cannot be used by this release: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(
        "the database has format {0}, and this release reads up to {ours}; use a newer release",
        ours = crate::FORMAT
    )]
    Newer(i64),
    #[error(
        "the site key does not open this database; restore the site-key file that was made with it, or copy it from another of the site's servers"
    )]
    WrongKey,
    #[error("this server has been out of touch with the database")]
    CutOff,
    #[error("the database holds a damaged {0}")]
    Damaged(String),
    /// The request clashes with what is stored; the text says with what.
    #[error("{0}")]
    Conflict(String),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

impl Error {
    /// What is wrong and what to do, if the database fails for a reason that can pass. It quotes nothing.
    pub fn outage(&self) -> Option<&'static str> {
        const AWAY: &str = "the server's database does not answer; try again when it is back";
        const FULL: &str = "the disk of the server's database is full; free some space there, and try again";
        match self {
            Self::Sqlite(error) => {
                matches!(error.sqlite_error()?.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE)
                    .then_some(FULL)
            }
            Self::Database(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut) | Self::CutOff => Some(AWAY),
            Self::Database(sqlx::Error::Database(error)) => match &*error.code()? {
                // PostgreSQL is stopping, has crashed, or is starting.
                "57P01" | "57P02" | "57P03" => Some(AWAY),
                // PostgreSQL's disk_full, and SQLite's two codes as above.
                "53100" | "13" | "4874" => Some(FULL),
                _ => None,
            },
            _ => None,
        }
    }
}

impl From<serde_json::Error> for Error {
    /// Keeps only the position, since the message may quote a secret.
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("JSON record (at column {})", error.column()))
    }
}
