//! One method for each route of nodes and of the catalog. A node is named by its name or its UUID.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use undercroft_model::{Diagnosis, Digest, Flavor, Image, Key, Network, Timing};
use uuid::Uuid;

use crate::wire::{
    ImageUpload, NetworkView, NewPort, Node, Port, PowerRequest, PowerTarget, ProvisionRequest,
    TimelineEvent, Verb,
};
use crate::{Client, Error, Patience};

const PAGE: usize = 1000;

/// A client that waits for many nodes spaces its questions by about this, or they would slow the work down.
const POLL_GAP: Duration = Duration::from_millis(20);

impl Client {
    fn ironic(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request(method, &[&["v1"], path].concat())
    }

    pub(crate) fn native(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request(method, &[&["api", "v1"], path].concat())
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        let mut nodes: Vec<Node> = Vec::new();
        loop {
            let marker = nodes.last().map(|node| node.uuid);
            let request = self.ironic(Method::GET, &["nodes", "detail"]).query(&[("limit", PAGE)]);
            let page: Vec<Node> = self.fetch(request.query(&[("marker", marker)]), "/nodes").await?;
            let last = page.len() < PAGE;
            nodes.extend(page);
            if last {
                return Ok(nodes);
            }
        }
    }

    pub async fn node(&self, node: &str) -> Result<Node, Error> {
        self.fetch(self.ironic(Method::GET, &["nodes", node]), "").await
    }

    /// Applies a JSON Patch.
    pub async fn patch_node(&self, node: &str, patch: &Value) -> Result<Node, Error> {
        self.fetch(self.ironic(Method::PATCH, &["nodes", node]).json(patch), "").await
    }

    pub async fn start_maintenance(&self, node: &str, reason: Option<&str>) -> Result<(), Error> {
        let request = self.ironic(Method::PUT, &["nodes", node, "maintenance"]);
        self.call(request.json(&json!({ "reason": reason }))).await
    }

    pub async fn end_maintenance(&self, node: &str) -> Result<(), Error> {
        self.call(self.ironic(Method::DELETE, &["nodes", node, "maintenance"])).await
    }

    pub async fn delete_node(&self, node: &str) -> Result<(), Error> {
        self.call(self.ironic(Method::DELETE, &["nodes", node])).await
    }

    /// Starts a change of provision state; [`Self::settle`] waits for it.
    pub async fn provision(&self, node: &str, target: Verb) -> Result<(), Error> {
        self.provision_with(node, &target.into()).await
    }

    pub async fn provision_with(&self, node: &str, request: &ProvisionRequest) -> Result<(), Error> {
        self.call(self.ironic(Method::PUT, &["nodes", node, "states", "provision"]).json(request)).await
    }

    /// Starts a change of power; [`Self::settle`] waits for it.
    pub async fn power(&self, node: &str, target: PowerTarget) -> Result<(), Error> {
        let request = self.ironic(Method::PUT, &["nodes", node, "states", "power"]);
        self.call(request.json(&PowerRequest { target })).await
    }

    /// Waits for the node's operation to end, which the server's timeouts ensure.
    pub async fn settle(&self, node: &str) -> Result<Node, Error> {
        self.watch(node, |_| {}).await
    }

    /// As [`Self::settle`], and shows `see` the node each time that it is read.
    pub async fn watch(&self, node: &str, mut see: impl FnMut(&Node)) -> Result<Node, Error> {
        let (mut pause, mut patience) = (POLL_GAP, Patience::default());
        let waits = Arc::clone(&*self.waits);
        loop {
            if let Some(node) = patience.bear(self.node(node).await)? {
                see(&node);
                if node.provision_state.is_resting() && node.target_power_state.is_none() {
                    return match node.last_error.clone() {
                        Some(reason) => Err(Error::NodeFailed { node: node.label(), reason }),
                        None => Ok(node),
                    };
                }
            }
            tokio::time::sleep(pause).await;
            let shared = POLL_GAP * u32::try_from(Arc::strong_count(&waits)).unwrap_or(u32::MAX);
            pause = (pause * 2).min(shared.clamp(Duration::from_millis(500), Duration::from_secs(5)));
        }
    }

    pub async fn timeline(&self, node: &str, mut after: i64) -> Result<Vec<TimelineEvent>, Error> {
        let mut events = Vec::new();
        loop {
            let request = self.native(Method::GET, &["nodes", node, "timeline"]).query(&[("after", after)]);
            let page: Vec<TimelineEvent> = self.fetch(request, "/events").await?;
            let Some(last) = page.last() else { return Ok(events) };
            after = last.id;
            events.extend(page);
        }
    }

    pub async fn why(&self, node: &str) -> Result<Diagnosis, Error> {
        self.fetch(self.native(Method::GET, &["nodes", node, "why"]), "").await
    }

    /// Where the time of the node's last operations went, oldest first.
    pub async fn timings(&self, node: &str) -> Result<Vec<Timing>, Error> {
        self.fetch(self.native(Method::GET, &["nodes", node, "phases"]), "/operations").await
    }

    pub async fn ports(&self, node: &str) -> Result<Vec<Port>, Error> {
        self.fetch(self.ironic(Method::GET, &["ports", "detail"]).query(&[("node", node)]), "/ports").await
    }

    pub async fn create_port(&self, port: &NewPort) -> Result<Port, Error> {
        self.fetch(self.ironic(Method::POST, &["ports"]).json(port), "").await
    }

    pub async fn delete_port(&self, port: Uuid) -> Result<(), Error> {
        self.call(self.ironic(Method::DELETE, &["ports", &port.to_string()])).await
    }

    pub async fn images(&self) -> Result<Vec<Image>, Error> {
        self.fetch(self.native(Method::GET, &["images"]), "/images").await
    }

    /// Uploads a raw or qcow2 image, such as an open `tokio::fs::File`, and gives it the name.
    pub async fn import_image(&self, name: &str, content: impl Into<reqwest::Body>) -> Result<Image, Error> {
        self.import_image_as(name, &ImageUpload::default(), content).await
    }

    /// As [`Self::import_image`], with conditions on the content.
    pub async fn import_image_as(
        &self,
        name: &str,
        upload: &ImageUpload,
        content: impl Into<reqwest::Body>,
    ) -> Result<Image, Error> {
        self.fetch(self.native(Method::PUT, &["images", name]).query(upload).body(content), "").await
    }

    /// Unchecked, and of at most `limit` bytes.
    pub async fn manifest(&self, digest: Digest, limit: usize) -> Result<Vec<u8>, Error> {
        self.download(self.native(Method::GET, &["manifests", &digest.to_string()]), limit).await
    }

    /// As it is stored, unchecked, and of at most `limit` bytes.
    pub async fn chunk(&self, digest: Digest, limit: usize) -> Result<Vec<u8>, Error> {
        self.download(self.native(Method::GET, &["chunks", &digest.to_string()]), limit).await
    }

    pub async fn delete_image(&self, name: &str) -> Result<(), Error> {
        self.call(self.native(Method::DELETE, &["images", name])).await
    }

    pub async fn flavors(&self) -> Result<Vec<Flavor>, Error> {
        self.fetch(self.native(Method::GET, &["flavors"]), "/flavors").await
    }

    pub async fn create_flavor(&self, flavor: &Flavor) -> Result<(), Error> {
        self.call(self.native(Method::POST, &["flavors"]).json(flavor)).await
    }

    pub async fn delete_flavor(&self, name: &str) -> Result<(), Error> {
        self.call(self.native(Method::DELETE, &["flavors", name])).await
    }

    pub async fn keys(&self) -> Result<Vec<Key>, Error> {
        self.fetch(self.native(Method::GET, &["keys"]), "/keys").await
    }

    pub async fn add_key(&self, key: &Key) -> Result<(), Error> {
        self.call(self.native(Method::POST, &["keys"]).json(key)).await
    }

    pub async fn delete_key(&self, name: &str) -> Result<(), Error> {
        self.call(self.native(Method::DELETE, &["keys", name])).await
    }

    pub async fn networks(&self) -> Result<Vec<NetworkView>, Error> {
        self.fetch(self.native(Method::GET, &["networks"]), "/networks").await
    }

    pub async fn create_network(&self, network: &Network) -> Result<(), Error> {
        self.call(self.native(Method::POST, &["networks"]).json(network)).await
    }

    pub async fn delete_network(&self, name: &str) -> Result<(), Error> {
        self.call(self.native(Method::DELETE, &["networks", name])).await
    }
}
