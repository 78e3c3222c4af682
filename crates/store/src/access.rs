//! Named tokens.

use jiff::Timestamp;
use undercroft_model::{Caller, Secret, Token};

use crate::query::Query;
use crate::row::{Columns, Row, text};
use crate::{Error, Reader, Writer};

/// A secret has 256 random bits, so it needs neither a salt nor a slow hash.
fn hashed(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

fn token(row: &Row) -> Result<Token, Error> {
    let caller = Caller { name: row.text("name")?, role: row.parsed("role")? };
    Ok(Token { caller, created_at: row.time("created_at")? })
}

impl Reader {
    pub async fn tokens(&mut self) -> Result<Vec<Token>, Error> {
        self.all(Query::new("SELECT * FROM token ORDER BY name")).await?.iter().map(token).collect()
    }

    pub async fn token_with_secret(&mut self, secret: &str) -> Result<Option<Token>, Error> {
        let query = Query::new("SELECT * FROM token WHERE hash = $1").bind(hashed(secret));
        self.first(query).await?.as_ref().map(token).transpose()
    }
}

impl Writer {
    /// Makes the token's secret, and keeps only its hash.
    pub async fn add_token(
        &mut self,
        Caller { name, role }: &Caller,
        now: Timestamp,
    ) -> Result<Secret, Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Error::Random)?;
        let secret = format!("{}{}", Token::PREFIX, blake3::Hash::from_bytes(bytes));
        let insert = Query::new(
            "INSERT INTO token (name, hash, role, created_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (name) DO NOTHING",
        );
        let insert =
            insert.bind(text(name)).bind(hashed(&secret)).bind(text(role)).bind(now.as_millisecond());
        if !self.run(insert).await? {
            return Err(Error::Conflict(format!("token {name} exists already; revoke it first")));
        }
        Ok(secret.into())
    }

    /// Whether there was such a token.
    pub async fn delete_token(&mut self, name: &str) -> Result<bool, Error> {
        self.run(Query::new("DELETE FROM token WHERE name = $1").bind(text(name))).await
    }
}
