//! What can go wrong in the store.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("database: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the database's schema cannot be used by this release: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(
        "the database has format {0}, and this release reads up to {ours}; use a newer release",
        ours = crate::FORMAT
    )]
    Newer(i64),
    #[error("the site key does not open this database; restore the site-key file that was made with it")]
    WrongKey,
    #[error("the database holds a damaged {0}")]
    Damaged(String),
    /// The request clashes with what is stored; the text says with what.
    #[error("{0}")]
    Conflict(String),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

impl From<serde_json::Error> for Error {
    /// Keeps only the position, since the message may quote a secret.
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("JSON record (at column {})", error.column()))
    }
}
