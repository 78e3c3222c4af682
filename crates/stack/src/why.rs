//! Diagnoses a node in the light of what its stack has told it to do.

use undercroft_conductor::Duties;
use undercroft_model::{Diagnosis, Node};

use crate::record::Records;
use crate::run::Voices;
use crate::{Error, Stacks};

impl Stacks {
    pub async fn why(&self, node: &Node) -> Result<Diagnosis, Error> {
        let mut duties = Duties::default();
        if let Some(id) = node.stack {
            let mut reader = self.store.read().await?;
            let records = Records::stored(reader.resources(id).await?);
            let overdue = reader.stack(id).await?.is_some_and(|stack| stack.status.is_failed());
            let server =
                records.all().iter().find(|record| record.home().is_some_and(|home| home.node == node.id));
            if let Some(server) = server {
                duties = Duties { overdue, ..Voices::of(&records).duties(&records, server.position) };
            }
        }
        Ok(self.conductor.why(node, duties).await?)
    }
}
