//! Long work on stderr: a bar on a terminal, and plain lines elsewhere.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::output::{BARS, printable, remark};

/// The least time between two plain lines that only tell how far the work is.
const SECONDS_BETWEEN_LINES: u64 = 10;

/// Its bar is cleared when it is dropped.
pub(super) struct Meter {
    bar: ProgressBar,
    amount: fn(u64) -> String,
    /// The period in which a plain line last told the amount.
    told: AtomicU64,
}

impl Meter {
    /// For work whose amount is unknown.
    pub(super) fn spinner(doing: String) -> Self {
        Self::new(doing, "{wide_msg}", |_| String::new()).announced()
    }

    pub(super) fn bytes(doing: String) -> Self {
        let rest = "{bytes} {wide_bar} {bytes_per_sec} {msg}";
        Self::new(doing, rest, |bytes| HumanBytes(bytes).to_string()).announced()
    }

    pub(super) fn nodes(doing: String, total: usize) -> Self {
        let rest = if total > 1 { "{bar:24} {pos}/{len} {wide_msg}" } else { "{wide_msg}" };
        let meter = Self::new(doing, rest, |count| count.to_string());
        meter.reach(0, Some(total as u64));
        meter
    }

    fn new(doing: String, rest: &str, amount: fn(u64) -> String) -> Self {
        let style = ProgressStyle::with_template(&format!("{{spinner}} {{prefix}} [{{elapsed}}] {rest}"))
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = BARS.add(ProgressBar::no_length()).with_style(style).with_prefix(printable(doing));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { bar, amount, told: AtomicU64::new(0) }
    }

    fn announced(self) -> Self {
        self.log(&self.bar.prefix());
        self
    }

    pub(super) fn reach(&self, done: u64, total: Option<u64>) {
        total.inspect(|total| self.bar.set_length(*total));
        self.bar.set_position(done);
        let period = self.bar.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if self.told.swap(period, Ordering::Relaxed) != period {
            let whole = self.bar.length().map(|total| format!(" of {}", (self.amount)(total)));
            self.log(&format!("{}: {}{}", self.bar.prefix(), (self.amount)(done), whole.unwrap_or_default()));
        }
    }

    pub(super) fn advance(&self, by: u64) {
        self.reach(self.bar.position().saturating_add(by), None);
    }

    /// A few words beside the bar.
    pub(super) fn caption(&self, text: String) {
        self.bar.set_message(text);
    }

    /// A line for where there is no bar.
    pub(super) fn log(&self, text: &str) {
        if self.bar.is_hidden() {
            self.say(text);
        }
    }

    /// A line that stays, above the bar if there is one.
    pub(super) fn say(&self, text: &str) {
        remark(stamped(self.bar.elapsed(), text));
    }

    pub(super) fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.finish();
    }
}

pub(super) fn stamped(elapsed: Duration, text: &str) -> String {
    format!("[{:02}:{:02}] {text}", elapsed.as_secs() / 60, elapsed.as_secs() % 60)
}
