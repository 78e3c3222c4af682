//! Values that are made once and belong to the whole site.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::row::Columns;
use crate::{Error, Store};

impl Store {
    /// The value stored under `name`; the first caller's `candidate` becomes it.
    pub async fn site_value<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        candidate: T,
    ) -> Result<T, Error> {
        let place = format!("site {name}");
        let mut writer = self.write().await?;
        let stored = sqlx::query("SELECT sealed_value FROM site WHERE name = $1").bind(name);
        if let Some(row) = writer.first(stored).await? {
            return self.key.open(&place, &row.text("sealed_value")?);
        }
        let insert = sqlx::query("INSERT INTO site (name, sealed_value) VALUES ($1, $2)");
        writer.run(insert.bind(name).bind(self.key.seal(&place, &candidate)?)).await?;
        writer.commit().await?;
        Ok(candidate)
    }

    /// Refuses another site's key at once, before anything is sealed with it.
    pub(crate) async fn check_key(&self) -> Result<(), Error> {
        match self.site_value("key check", ()).await {
            Err(Error::Damaged(_)) => Err(Error::WrongKey),
            result => result,
        }
    }
}
