//! One line for each exchange with a BMC.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exchange {
    /// One line, without secrets.
    pub summary: String,
    pub ok: bool,
}

pub type Trace = Arc<dyn Fn(Exchange) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Tracer {
    trace: Option<Trace>,
    last: String,
}

impl Tracer {
    pub(crate) fn new(trace: Trace) -> Self {
        Self { trace: Some(trace), last: String::new() }
    }

    pub(crate) fn record(&mut self, summary: String, ok: bool) {
        if let Some(trace) = self.trace.as_ref().filter(|_| summary != self.last) {
            self.last.clone_from(&summary);
            trace(Exchange { summary, ok });
        }
    }
}
