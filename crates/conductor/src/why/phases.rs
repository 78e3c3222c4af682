//! Where each operation's time went. No IO.

use jiff::Timestamp;
use undercroft_model::{Event, EventKind, Mark, Outcome, Phase, Severity, Timing};

const SYSTEM_BOOT: &str = "system boot";
const CONFIGURATION: &str = "configuration";

/// The phase that begins at a mark.
fn phase_after(mark: Mark) -> Option<&'static str> {
    Some(match mark {
        Mark::Queued => "waiting for its turn",
        Mark::FetchingImage => "image download",
        Mark::AskingBmc => "BMC",
        Mark::PoweringOff => "power off",
        Mark::Netbooting | Mark::BootingDisk => "power on",
        Mark::StartingSystem => "kexec",
        Mark::PoweredOn => "firmware",
        Mark::Directed | Mark::Offered => "DHCP",
        Mark::Leased => "loader download",
        Mark::Loader => "loader",
        Mark::Script => "kernel download",
        Mark::Iso => "boot from the ISO",
        Mark::Ramdisk => "kernel start",
        Mark::Registered => "agent's work",
        _ => return None,
    })
}

struct Operation {
    timing: Timing,
    reached: Option<Mark>,
    /// Whether it ends by booting a system that may call.
    boots_disk: bool,
}

impl Operation {
    /// Ends the phase under way, if it is still open.
    fn end_phase(&mut self, at: Timestamp) {
        if let Some(last) = self.timing.phases.last_mut().filter(|_| self.timing.ended_at.is_none()) {
            last.seconds = at.duration_since(last.started_at).as_secs_f64().max(0.0);
        }
    }

    fn begin_phase(&mut self, name: &str, at: Timestamp) {
        if self.timing.phases.last().is_none_or(|last| last.name != name) {
            self.end_phase(at);
            self.timing.phases.push(Phase { name: name.into(), started_at: at, seconds: 0.0 });
        }
    }

    fn end(&mut self, outcome: Outcome, at: Timestamp) {
        self.end_phase(at);
        (self.timing.outcome, self.timing.ended_at) = (outcome, Some(at));
    }

    fn follow(&mut self, event: &Event) {
        // A quick system calls before its BMC has confirmed the power.
        if self.boots_disk
            && self.timing.ended_at.is_none()
            && matches!(event.kind, EventKind::Metadata | EventKind::Signal)
        {
            self.end(Outcome::Done, event.at);
        }
        if event.mark == Some(Mark::Failed) {
            self.timing.outcome = Outcome::Failed;
        }
        let Some(ended_at) = self.timing.ended_at else { return self.follow_work(event) };
        let last = self.timing.phases.last().map(|phase| phase.name.as_str());
        let name = match (event.kind, last) {
            _ if !self.boots_disk || event.severity == Severity::Warning => return,
            (EventKind::Signal, Some(SYSTEM_BOOT)) => CONFIGURATION,
            (EventKind::Metadata, Some(SYSTEM_BOOT)) => return,
            (EventKind::Metadata | EventKind::Signal, _) => SYSTEM_BOOT,
            // Whatever follows a restart is no part of the deploy.
            (EventKind::Step, _) => return self.boots_disk = false,
            _ => return,
        };
        self.timing.ended_at = None;
        self.timing.phases.push(Phase { name: name.into(), started_at: ended_at, seconds: 0.0 });
        self.end(self.timing.outcome, event.at);
        self.boots_disk = event.kind != EventKind::Signal;
    }

    fn follow_work(&mut self, event: &Event) {
        match event.mark {
            Some(Mark::Done) => self.end(Outcome::Done, event.at),
            Some(Mark::Failed) => self.end(Outcome::Failed, event.at),
            // Each stage of a boot asks for its address again.
            Some(mark) if mark.is_milestone() && self.reached >= Some(mark) => {}
            Some(mark) => {
                if let Some(name) = phase_after(mark) {
                    self.reached = mark.is_milestone().then_some(mark);
                    self.boots_disk = matches!(mark, Mark::BootingDisk | Mark::StartingSystem);
                    self.begin_phase(name, event.at);
                }
            }
            None => {}
        }
    }
}

pub(super) fn timings(events: &[Event], now: Timestamp) -> Vec<Timing> {
    let mut operations = Vec::<Operation>::new();
    for event in events {
        if event.mark == Some(Mark::Began) {
            // Its place was taken by this one.
            if let Some(last) = operations.last_mut().filter(|last| last.timing.ended_at.is_none()) {
                last.end(Outcome::Failed, event.at);
            }
            let name = event.message.split(' ').next().unwrap_or_default().to_owned();
            let (started_at, outcome) = (event.at, Outcome::Running);
            let timing = Timing { name, started_at, ended_at: None, outcome, phases: Vec::new() };
            operations.push(Operation { timing, reached: None, boots_disk: false });
        } else if let Some(operation) = operations.last_mut() {
            operation.follow(event);
        }
    }
    if let Some(last) = operations.last_mut() {
        last.end_phase(now);
    }
    operations.into_iter().map(|operation| operation.timing).collect()
}
