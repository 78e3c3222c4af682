//! Values that are made once and belong to the whole site.

use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::query::Query;
use crate::row::Columns;
use crate::{Error, Reader, Store};

const KEY_CHECK: &str = "key check";
pub(crate) const IDENTITY: &str = "identity";
pub(crate) const SIGNING_KEY: &str = "signing key";

pub(crate) fn place(name: &str) -> String {
    format!("site {name}")
}

impl Store {
    /// The value stored under `name`; the first caller's `candidate` becomes it.
    pub async fn site_value<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        candidate: T,
    ) -> Result<T, Error> {
        let place = place(name);
        let mut writer = self.write().await?;
        let stored = Query::new("SELECT sealed_value FROM site WHERE name = $1").bind(name);
        if let Some(row) = writer.first(stored).await? {
            return self.key.open(&place, row.str("sealed_value")?);
        }
        let insert = Query::new("INSERT INTO site (name, sealed_value) VALUES ($1, $2)");
        writer.run(insert.bind(name).bind(self.key.seal(&place, &candidate)?)).await?;
        writer.commit().await?;
        Ok(candidate)
    }

    /// Tells this site's database from any other. A restored one has the same.
    pub async fn identity(&self) -> Result<Uuid, Error> {
        self.site_value(IDENTITY, Uuid::new_v4()).await
    }

    /// It is not derived from the site key, so that agents' tokens outlast a change of that.
    pub(crate) async fn signing_key(&self) -> Result<[u8; 32], Error> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(Error::Random)?;
        self.site_value(SIGNING_KEY, key).await
    }

    /// Refuses another site's key at once, before anything is sealed with it.
    pub(crate) async fn check_key(&self) -> Result<(), Error> {
        match self.site_value(KEY_CHECK, ()).await {
            Err(Error::Damaged(_)) => Err(Error::WrongKey),
            result => result,
        }
    }
}

impl Reader {
    pub(crate) async fn check_key(&mut self) -> Result<(), Error> {
        let stored = Query::new("SELECT sealed_value FROM site WHERE name = $1").bind(KEY_CHECK);
        let sealed = self.first(stored).await?.ok_or(sqlx::Error::RowNotFound)?.text("sealed_value")?;
        self.store.key.open(&place(KEY_CHECK), &sealed).map_err(|_| Error::WrongKey)
    }
}
