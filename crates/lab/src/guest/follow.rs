//! Follows a server's metadata as os-collect-config does, and signals each change as TripleO's images do.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::cfn::{self, Source};
use super::{Host, mask, say};
use crate::json::overlay;

const HANDLE: &str = "completion-handle";
const FIRST_RETRY: Duration = Duration::from_millis(250);

pub(super) struct Follower {
    pub http: reqwest::Client,
    /// From the config drive. What is polled goes on top of it.
    pub first_metadata: Map<String, Value>,
    pub metadata_server: Option<String>,
    pub instance_id: String,
}

#[derive(Default)]
struct Progress {
    seen: Option<Map<String, Value>>,
    /// Whether `seen` has been answered.
    signalled: bool,
}

impl Follower {
    /// Returns if the metadata asks for no polling, once that metadata has been answered.
    pub(super) async fn run(self, host: &impl Host, interval: Duration) {
        let (mut progress, mut retry, mut last_complaint) = (Progress::default(), FIRST_RETRY, None);
        loop {
            let complaint = match self.round(&mut progress, host).await {
                Ok(false) => return,
                Ok(true) => None,
                Err(error) => Some(format!("{error:#}")),
            };
            if let Some(new) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                say(host, format_args!("{new}; will try again"));
            }
            // Hurry only while the first metadata is awaited.
            tokio::time::sleep(if complaint.is_some() { retry } else { interval }).await;
            retry = (retry * 2).min(interval);
            last_complaint = complaint;
        }
    }

    /// Whether there is anything to poll.
    async fn round(&self, progress: &mut Progress, host: &impl Host) -> Result<bool> {
        let mut metadata = progress.seen.as_ref().unwrap_or(&self.first_metadata).clone();
        let source = Source::from_metadata(&metadata, self.metadata_server.as_deref())?;
        // The real agent applies what came on the config drive before it learns where to poll.
        let answer_first = progress.seen.is_none() && metadata.contains_key(HANDLE);
        if let Some(source) = source.as_ref().filter(|_| !answer_first) {
            metadata.clone_from(&self.first_metadata);
            overlay(&mut metadata, source.fetch(&self.http).await.context("cannot fetch the metadata")?);
        }
        if progress.seen.as_ref() != Some(&metadata) {
            say(host, format_args!("metadata {}", mask::masked(&Value::Object(metadata.clone()))));
            progress.signalled = false;
        }
        let metadata = progress.seen.insert(metadata);
        if !progress.signalled
            && host.sends_signals()
            && let Some(Signal { handle, status, reason }) = signal_for(metadata)
        {
            let body =
                json!({ "Status": status, "Reason": reason, "UniqueId": self.instance_id, "Data": "" });
            cfn::signal(&self.http, handle, &body).await.context("cannot signal")?;
            say(host, format_args!("signalled {status}"));
        }
        progress.signalled = true;
        Ok(source.is_some())
    }
}

struct Signal<'a> {
    handle: &'a str,
    status: &'static str,
    reason: &'static str,
}

/// The key `demo-signal` lets a template rehearse a failure or a timeout.
fn signal_for(metadata: &Map<String, Value>) -> Option<Signal<'_>> {
    let handle = metadata.get(HANDLE)?.as_str()?;
    let (status, reason) = match metadata.get("demo-signal").and_then(Value::as_str) {
        Some("none") => return None,
        Some("failure") => ("FAILURE", "the metadata asked for a failure (demo-signal: failure)"),
        _ => ("SUCCESS", "the demo image is configured"),
    };
    Some(Signal { handle, status, reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_chooses_the_signal() {
        let status = |metadata: Value| signal_for(metadata.as_object().unwrap()).map(|signal| signal.status);
        assert_eq!(status(json!({"completion-handle": "h"})), Some("SUCCESS"));
        assert_eq!(status(json!({"completion-handle": "h", "demo-signal": "failure"})), Some("FAILURE"));
        assert_eq!(status(json!({"completion-handle": "h", "demo-signal": "none"})), None);
        assert_eq!(status(json!({"demo-signal": "failure"})), None);
    }
}
