//! Recorded consoles. They are sealed, since a booting system may print secrets.

use jiff::Timestamp;
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, text};
use crate::{Error, Reader, Writer};

fn place(node: Uuid) -> String {
    format!("console {node}")
}

impl Reader {
    pub async fn console(&mut self, node: Uuid) -> Result<Option<String>, Error> {
        let query = Query::new("SELECT sealed_text FROM console WHERE node_id = $1").bind(text(node));
        let row = self.first(query).await?;
        row.map(|row| self.store.key.open(&place(node), row.str("sealed_text")?)).transpose()
    }
}

impl Writer {
    /// Does nothing for a node that has been deleted.
    pub async fn put_console(&mut self, node: Uuid, shown: &str) -> Result<(), Error> {
        let query = Query::new(
            "INSERT INTO console (node_id, sealed_text, recorded_at) SELECT id, $2, $3 FROM node WHERE id = $1
             ON CONFLICT (node_id) DO UPDATE SET sealed_text = $2, recorded_at = $3",
        );
        let sealed = self.store.key.seal(&place(node), &shown)?;
        self.run(query.bind(text(node)).bind(sealed).bind(Timestamp::now().as_millisecond())).await.map(drop)
    }

    pub async fn delete_console(&mut self, node: Uuid) -> Result<(), Error> {
        self.run(Query::new("DELETE FROM console WHERE node_id = $1").bind(text(node))).await.map(drop)
    }
}
