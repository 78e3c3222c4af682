//! What an agent says of its work.

use jiff::Timestamp;
use undercroft_model::agent::{LOG_LINES, LogLine, Report, Status};
use undercroft_model::{Cause, Event, EventKind, EventSink, Fault, Mark, NextBoot, Node, Severity};
use uuid::Uuid;

use super::Caller;
use crate::job::{Failure, Goal};
use crate::{Conductor, Error};

impl Conductor {
    pub async fn report(&self, token: &str, report: Report) -> Result<(), Error> {
        let mut caller = self.authenticate(&mut self.store.read().await?, token).await?;
        let node = caller.lease.subject;
        if report.order != caller.boot.order {
            return Err(Error::Refused(format!("order {} is not the one under way", report.order)));
        }
        match report.status {
            Status::Step { message } => self.note(node, EventKind::Agent, Severity::Info, message),
            Status::Log { lines } => self.log(node, lines),
            Status::Inspected { hardware } => {
                self.amend(token, |node| node.hardware = Some(*hardware)).await?
            }
            Status::Layout { layout } => self.amend(token, |node| node.layout = Some(layout)).await?,
            Status::Progress { done, total } => {
                let percent = (u128::from(done.min(total)) * 100).checked_div(total.into());
                let stage = if caller.job.goal.erase().is_some() { "erasing" } else { "writing the image" };
                self.tracker.set(node, stage, percent.and_then(|percent| percent.try_into().ok()));
                if caller.job.renew(Timestamp::now(), &self.settings) {
                    self.renew(token).await?;
                }
            }
            Status::Done { message } => {
                self.note(node, EventKind::Agent, Severity::Info, message);
                self.conclude(token, Ok(()), false).await?;
            }
            Status::Starting { message } => {
                self.note(node, EventKind::Agent, Severity::Info, message);
                self.conclude(token, Ok(()), true).await?;
            }
            Status::Failed { message, fault, cause } => {
                self.note(node, EventKind::Agent, Severity::Error, &message);
                self.conclude(token, Err(failure(&message, fault, cause)), false).await?;
            }
        }
        Ok(())
    }

    fn log(&self, node: Uuid, lines: Vec<LogLine>) {
        let has_room = |_: &LogLine| self.tracker.count_log_line(node) <= LOG_LINES;
        for LogLine { warning, text } in lines.into_iter().take_while(has_room) {
            self.note(
                node,
                EventKind::AgentLog,
                if warning { Severity::Warning } else { Severity::Info },
                text,
            );
        }
    }

    /// The agent may write once this returns, so a boot that has already failed is refused.
    async fn amend(&self, token: &str, change: impl FnOnce(&mut Node)) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Caller { lease, boot, .. } = self.authenticate(&mut writer, token).await?;
        let node = writer.node(lease.subject).await?.filter(|_| boot.outcome.is_none());
        let mut node = node.ok_or(Error::Unauthorized)?;
        change(&mut node);
        writer.save_node(&mut node).await?;
        Ok(writer.commit().await?)
    }

    async fn renew(&self, token: &str) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Caller { lease, mut job, .. } = self.authenticate(&mut writer, token).await?;
        job.renew(Timestamp::now(), &self.settings);
        writer.save_operation(lease, &job).await?;
        Ok(writer.commit().await?)
    }

    /// Stores the first outcome; a repeated report changes nothing.
    async fn conclude(
        &self,
        token: &str,
        mut outcome: Result<(), Failure>,
        starts: bool,
    ) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Caller { lease, mut job, mut boot, agent } = self.authenticate(&mut writer, token).await?;
        if boot.outcome.is_some() {
            return Ok(());
        }
        if outcome.is_ok() && job.inspects {
            let mut node = writer.node(lease.subject).await?.ok_or(Error::Unauthorized)?;
            let discovered = matches!(job.goal, Goal::Discover);
            if discovered {
                // The machine restarts as soon as this is answered, and must not get the ramdisk again.
                node.next_boot = NextBoot::Nothing;
            }
            match if discovered { self.recognise(&node) } else { Ok(None) } {
                Ok(Some(known)) => {
                    writer.end_operation(lease).await?;
                    self.merge(&mut writer, &node, known).await?;
                    return Ok(writer.commit().await?);
                }
                Ok(None) => self.inspected(&mut writer, &mut node).await?,
                Err(reason) => outcome = Err(Failure::new(None, reason)),
            }
            writer.save_node(&mut node).await?;
        }
        // The agent goes on as soon as this is answered, and may be heard from before the worker's next step.
        if outcome.is_ok() && (starts || job.ends_in_standby()) {
            let mut node = writer.node(lease.subject).await?.ok_or(Error::Unauthorized)?;
            let before = node.state;
            node.findings.standby = job.standby(agent, &node, Timestamp::now(), &self.settings);
            if starts && matches!(job.goal, Goal::Deploy { .. }) {
                job.start_system(&mut node);
                self.tracker.begin_boot(node.id);
                let event = Event::now(Some(node.id), EventKind::Step, "starting the system by kexec");
                self.tracker.record(event.with_mark(Mark::StartingSystem));
            }
            self.save(&mut writer, &mut node, before).await?;
        }
        boot.outcome = Some(outcome);
        job.boot = Some(boot);
        writer.save_operation(lease, &job).await?;
        Ok(writer.commit().await?)
    }
}

fn failure(message: &str, fault: Option<Fault>, cause: Option<Cause>) -> Failure {
    let (cause, what, advice) = match cause {
        Some(cause @ Cause::NoDisk) => (
            cause,
            "the agent has no disk to use",
            "; check its root device hints against `undercroft node hardware`",
        ),
        Some(cause @ Cause::WriteFailed) => (
            cause,
            "writing to the disk failed",
            "; check the disk and its controller, starting with `undercroft node events`",
        ),
        _ => (Cause::AgentFailed, "the agent failed", ""),
    };
    Failure::new(fault, format!("{what}: {message}{advice}")).because(cause)
}
