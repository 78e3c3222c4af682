//! `node why` and `node timeline`.

use anyhow::Result;
use undercroft_client::wire::TimelineEvent;
use undercroft_model::{Severity, Timing};

use super::connect::connect;
use super::output::{Output, table};

const BAR_WIDTH: f64 = 40.0;

pub(super) async fn why(node: &str, out: Output) -> Result<()> {
    let found = connect()?.why(node).await?;
    out.show(&found, || {
        let advice = found.advice.as_ref().map(|advice| format!("; {advice}"));
        format!("{}: {}{}", found.node, found.summary, advice.unwrap_or_default())
    })
}

pub(super) async fn timeline(node: &str, phases_only: bool, out: Output) -> Result<()> {
    let client = connect()?;
    let timings = client.timings(node).await?;
    if phases_only {
        return out.show(&timings, || Vec::from_iter(timings.iter().map(waterfall)).join("\n\n"));
    }
    let events = client.timeline(node, 0).await?;
    out.show(&events, || {
        let header = ["TIME (UTC)", "KIND", "EVENT"].map(str::to_owned);
        let listed = table([header].into_iter().chain(events.iter().map(row)));
        Vec::from_iter([listed].into_iter().chain(timings.last().map(waterfall))).join("\n\n")
    })
}

fn row(TimelineEvent { event, .. }: &TimelineEvent) -> [String; 3] {
    let message = match event.severity {
        Severity::Info => event.message.clone(),
        severity => format!("{severity}: {}", event.message),
    };
    [event.at.strftime("%F %T%.3f").to_string(), event.kind.to_string(), message]
}

fn waterfall(timing: &Timing) -> String {
    let total: f64 = timing.phases.iter().map(|phase| phase.seconds).sum();
    let column = |seconds: f64| (seconds / total * BAR_WIDTH).round() as usize;
    let mut before = 0.0;
    let rows = timing.phases.iter().map(|phase| {
        let start = column(before);
        before += phase.seconds;
        let bar = " ".repeat(start) + &"#".repeat(column(before).saturating_sub(start).max(1));
        [format!("  {}", phase.name), format!("{:8.2} s", phase.seconds), bar]
    });
    let began = timing.started_at.strftime("%F %T");
    format!("{} at {began} UTC: {}, {:.2} s\n{}", timing.name, timing.outcome, total.abs(), table(rows))
}
