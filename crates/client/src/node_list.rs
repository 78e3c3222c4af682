//! Enrolling many nodes at once, and exporting them.

use reqwest::Method;
use serde_json::json;
use undercroft_model::import::{Format, ImportedNode, Report};

use crate::wire::{Enrolment, ImportOptions};
use crate::{Client, Error};

impl Client {
    /// Sends a node list as it was saved. Only a dry run answers with problems; a real one fails.
    pub async fn import_nodes(&self, file: Vec<u8>, options: ImportOptions) -> Result<Report, Error> {
        self.fetch(self.native(Method::POST, &["node-list"]).query(&options).body(file), "").await
    }

    /// Enrols all the nodes with their ports, or none. One that exists already is refused.
    pub async fn enrol(&self, nodes: &[Enrolment]) -> Result<Vec<ImportedNode>, Error> {
        let entry = |Enrolment { node, macs }: &Enrolment| {
            let mut entry = json!(node);
            entry["macs"] = json!(macs);
            entry
        };
        let list = json!(Vec::from_iter(nodes.iter().map(entry))).to_string();
        Ok(self.import_nodes(list.into(), ImportOptions { dry_run: false, only_new: true }).await?.nodes)
    }

    pub async fn export_nodes(&self, format: Format) -> Result<Vec<u8>, Error> {
        let answer = self.send(self.native(Method::GET, &["node-list"]).query(&[("format", format)])).await?;
        answer.bytes().await.map(Vec::from).map_err(|error| Error::Garbled(error.to_string()))
    }
}
