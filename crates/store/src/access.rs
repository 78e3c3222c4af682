//! Named tokens, and the audit trail.

use jiff::Timestamp;
use sqlx::any::AnyRow;
use undercroft_model::{AuditEntry, Caller, Secret, Token};

use crate::row::{Columns, damaged, maybe_text, text};
use crate::{Error, Reader, Writer};

/// A secret has 256 random bits, so it needs neither a salt nor a slow hash.
fn hashed(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_string()
}

fn token(row: &AnyRow) -> Result<Token, Error> {
    let caller = Caller { name: row.text("name")?, role: row.parsed("role")? };
    Ok(Token { caller, created_at: row.time("created_at")? })
}

fn audit_entry(row: &AnyRow) -> Result<(i64, AuditEntry), Error> {
    let entry = AuditEntry {
        at: row.time("at")?,
        token: row.text("token")?,
        peer: row.parsed("peer")?,
        method: row.text("method")?,
        path: row.text("path")?,
        target: row.maybe("target")?,
        status: row.number("status")?.try_into().map_err(|_| damaged("status"))?,
    };
    Ok((row.number("position")?, entry))
}

impl Reader {
    pub async fn tokens(&mut self) -> Result<Vec<Token>, Error> {
        self.all(sqlx::query("SELECT * FROM token ORDER BY name")).await?.iter().map(token).collect()
    }

    pub async fn token_with_secret(&mut self, secret: &str) -> Result<Option<Token>, Error> {
        let query = sqlx::query("SELECT * FROM token WHERE hash = $1").bind(hashed(secret));
        self.first(query).await?.as_ref().map(token).transpose()
    }

    /// The entries before the position `before`, newest first, each with its own position.
    pub async fn audit_trail(
        &mut self,
        token: Option<&str>,
        before: i64,
        limit: u32,
    ) -> Result<Vec<(i64, AuditEntry)>, Error> {
        let sql = match token {
            Some(_) => {
                "SELECT * FROM audit WHERE position < $1 AND token = $3 ORDER BY position DESC LIMIT $2"
            }
            None => "SELECT * FROM audit WHERE position < $1 ORDER BY position DESC LIMIT $2",
        };
        let mut query = sqlx::query(sql).bind(before).bind(i64::from(limit));
        if let Some(token) = token {
            query = query.bind(text(token));
        }
        self.all(query).await?.iter().map(audit_entry).collect()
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
        let insert = sqlx::query(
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
        self.run(sqlx::query("DELETE FROM token WHERE name = $1").bind(text(name))).await
    }

    pub async fn add_audit_entry(&mut self, entry: &AuditEntry) -> Result<(), Error> {
        let insert = sqlx::query(
            "INSERT INTO audit (position, at, token, peer, method, path, target, status)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        )
        .bind(self.positions("audit", 1).await?)
        .bind(entry.at.as_millisecond())
        .bind(text(&entry.token))
        .bind(text(entry.peer))
        .bind(text(&entry.method))
        .bind(text(&entry.path))
        .bind(maybe_text(entry.target.as_ref()))
        .bind(i64::from(entry.status));
        self.run(insert).await.map(drop)
    }
}
