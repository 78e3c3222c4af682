//! What each node is doing at this moment, for progress displays. It follows the events and is not stored.

use std::collections::HashMap;

use parking_lot::Mutex;
use undercroft_model::{Digest, Event, EventKind, EventSink, Severity};
use undercroft_store::Recorder;
use uuid::Uuid;

#[derive(Clone, Debug)]
pub struct Activity {
    pub stage: &'static str,
    pub percent: Option<u8>,
}

/// Passes events on to the timeline, noting the stage that they show.
pub(crate) struct Tracker {
    pub(crate) recorder: Recorder,
    latest: Mutex<HashMap<Uuid, Activity>>,
    boots: Mutex<HashMap<Uuid, BootTrail>>,
}

/// What has come from a node since it was last powered on to boot.
#[derive(Default)]
struct BootTrail {
    /// What its system was last told in answer to a poll.
    answer: Option<Digest>,
    log_lines: usize,
}

impl Tracker {
    pub(crate) fn new(recorder: Recorder) -> Self {
        Self { recorder, latest: Mutex::default(), boots: Mutex::default() }
    }

    pub(crate) fn get(&self, node: Uuid) -> Option<Activity> {
        self.latest.lock().get(&node).cloned()
    }

    pub(crate) fn set(&self, node: Uuid, stage: &'static str, percent: Option<u8>) {
        self.latest.lock().insert(node, Activity { stage, percent });
    }

    pub(crate) fn begin_boot(&self, node: Uuid) {
        self.boots.lock().remove(&node);
    }

    /// Notes the answer to a poll, and returns whether it differs from the one before.
    pub(crate) fn answered(&self, node: Uuid, answer: Digest) -> bool {
        self.boots.lock().entry(node).or_default().answer.replace(answer) != Some(answer)
    }

    /// Counts a line of the agent's log, and returns how many this boot has had.
    pub(crate) fn count_log_line(&self, node: Uuid) -> usize {
        let mut boots = self.boots.lock();
        let trail = boots.entry(node).or_default();
        trail.log_lines += 1;
        trail.log_lines
    }
}

impl EventSink for Tracker {
    fn record(&self, event: Event) {
        if let Some(node) = event.node {
            let signalled = || self.get(node).is_some_and(|now| now.stage.starts_with("signalled"));
            let stage = match (event.kind, event.severity) {
                (EventKind::DhcpAck, Severity::Info) => Some("took its address"),
                (EventKind::Tftp, Severity::Info) => Some("fetched the boot loader"),
                (EventKind::BootScript, Severity::Info) => Some("fetched its boot script"),
                (EventKind::BootFile, Severity::Info) => Some("loading the ramdisk"),
                (EventKind::Metadata, Severity::Info) if !signalled() => Some("fetched its metadata"),
                (EventKind::Signal, Severity::Info) => Some("signalled"),
                (EventKind::Signal, Severity::Error) => Some("signalled FAILURE"),
                _ => None,
            };
            if let Some(stage) = stage {
                self.set(node, stage, None);
            }
        }
        self.recorder.record(event);
    }
}
