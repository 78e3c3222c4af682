//! Signals, and what they mean to a wait condition.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The most signals, with different ids, that one handle keeps.
pub(crate) const MOST_SIGNALS: u32 = 20_000;
/// How much of a failure's reason goes into events and the log.
const REASON_CHARS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(crate) struct Signal {
    pub(crate) status: SignalStatus,
    pub(crate) reason: String,
    pub(crate) unique_id: String,
    pub(crate) data: Value,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum SignalStatus {
    Success,
    Failure,
}

/// The condition's `Data`, or the reason of its failure; `None` while it must wait.
pub(crate) fn verdict(signals: &[Signal], count: u32) -> Option<Result<String, String>> {
    if let Some(failure) = signals.iter().find(|signal| signal.status == SignalStatus::Failure) {
        return Some(Err(failure.reason.chars().take(REASON_CHARS).collect()));
    }
    let data = || {
        signals.iter().map(|signal| (signal.unique_id.clone(), signal.data.clone())).collect::<Map<_, _>>()
    };
    (signals.len() >= count as usize).then(|| Ok(Value::from(data()).to_string()))
}
