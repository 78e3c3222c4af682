//! What each node is doing at this moment, for progress displays. It follows the events and is not stored.

use std::borrow::Cow;
use std::collections::HashMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use undercroft_model::{Digest, Event, EventKind, EventSink, Severity};
use undercroft_store::{Recorder, Teller};
use uuid::Uuid;

use crate::hints::Hint;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    pub stage: Cow<'static, str>,
    pub percent: Option<u8>,
}

/// Passes events on to the timeline, noting the stage that they show.
pub(crate) struct Tracker {
    pub(crate) recorder: Recorder,
    others: Teller,
    latest: Mutex<HashMap<Uuid, (Timestamp, Activity)>>,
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
    pub(crate) fn new(recorder: Recorder, others: Teller) -> Self {
        Self { recorder, others, latest: Mutex::default(), boots: Mutex::default() }
    }

    pub(crate) fn get(&self, node: Uuid) -> Option<Activity> {
        self.latest.lock().get(&node).map(|(_, activity)| activity.clone())
    }

    pub(crate) fn set(&self, node: Uuid, stage: &'static str, percent: Option<u8>) {
        let (now, activity) = (Timestamp::now(), Activity { stage: stage.into(), percent });
        self.others.tell(&Hint::Activity(node, now, activity.clone()));
        self.latest.lock().insert(node, (now, activity));
    }

    /// Takes another server's word, unless this one has seen something since.
    pub(crate) fn heard(&self, node: Uuid, at: Timestamp, activity: Activity) {
        let mut latest = self.latest.lock();
        if latest.get(&node).is_none_or(|(known, _)| *known <= at) {
            latest.insert(node, (at, activity));
        }
    }

    pub(crate) fn begin_boot(&self, node: Uuid) {
        self.others.tell(&Hint::Boot(node));
        self.forget_boot(node);
    }

    pub(crate) fn forget_boot(&self, node: Uuid) {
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
