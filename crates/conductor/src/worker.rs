//! Carries out a node's job, one step at a time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::{Cause, Driver, Event, EventKind, EventSink, Mark, Node, ProvisionState, Severity};
use undercroft_store::{Lease, Reader, Term, Work, Writer};

use crate::bmc::{Learned, Recording, Vigil};
use crate::job::{Failure, Goal, Job, Step, Waiting};
use crate::life::PROBE_TIME;
use crate::{Conductor, Error, Stall};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// Commits wake a worker; this only bounds the harm of a missed one.
pub(crate) const SAFETY_NET: Duration = Duration::from_secs(30);

impl Conductor {
    pub(crate) async fn work(self: Arc<Self>, lease: Lease, term: Term) {
        while let Err(error) = self.advance(lease, &term).await {
            tracing::error!(node = %lease.subject, %error, "a step could not be recorded, and will be repeated");
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns when the job is over or no longer ours.
    async fn advance(self: &Arc<Self>, lease: Lease, term: &Term) -> Result<(), Error> {
        let Some(job) = self.store.read().await?.leased::<Job>(lease).await? else { return Ok(()) };
        let (has_booted, will_occupy) = (job.has_booted(), job.will_occupy());
        drop(job);
        let _permit = if has_booted {
            Box::pin(self.resume(lease)).await?;
            // Its machine is at work already, so it counts but cannot wait.
            self.boots.try_acquire().ok()
        } else if will_occupy {
            let Some(permit) = self.await_permit(lease).await? else { return Ok(()) };
            Some(permit)
        } else {
            None
        };
        // Boxed, so that the thousands of jobs that wait for a permit do not hold its memory.
        Box::pin(self.take_steps(lease, term)).await
    }

    async fn take_steps(self: &Arc<Self>, lease: Lease, term: &Term) -> Result<(), Error> {
        let mut changes = self.store.watch(lease.subject);
        let (mut announced, mut recording, mut vigil, mut staggered) = (None, None, None, false);
        loop {
            let turn = self.node_turn(lease.subject).await;
            let Some((node, job)) = load(&mut self.store.read().await?, lease).await? else { return Ok(()) };
            let Some(step) = job.step() else { return Ok(()) };
            if job.yields_to_maintenance(&node) {
                self.stop_for_maintenance(lease).await?;
                continue;
            }
            // Anything may have changed during the wait, so the step is read again.
            if step.powers_on() && !std::mem::take(&mut staggered) && !self.settings.power_on_gap.is_zero() {
                staggered = self.stagger(lease).await?;
                continue;
            }
            if announced.replace(step) != Some(step) {
                self.announce(&node, step);
                vigil = (step == Step::AwaitOutcome).then(|| Vigil::start(&self.settings));
                if step.is_wait() && self.is_recorded(&node, &job) {
                    recording
                        .get_or_insert_with(|| Recording::start(self, node.id, term.clone()))
                        .powered_on(&node);
                }
            }
            if let Some(remote) = job.awaited_image() {
                drop(turn);
                self.fetch_image(lease, remote).await?;
            } else if !step.is_wait() {
                // Another server may answer the machine's DHCP, from its own memory.
                if matches!(step, Step::Netboot | Step::BootDisk) && !self.store.settle().await? {
                    tracing::warn!(node = %node.label(), "not every server has confirmed that it knows of this boot");
                }
                let (learned, result) = self.drive_bmc(term, &node, &job, step).await;
                // A step that the fence cut short is no failure of the node's. The next owner repeats it.
                if !term.holds() {
                    return Ok(());
                }
                self.end_step(lease, learned, result).await?;
            } else if let Waiting::Still(left) = job.waiting(Timestamp::now(), &self.settings) {
                if let Some(vigil) = &mut vigil
                    && vigil.finds_power_lost(self, term, &node).await
                {
                    self.lose_power(lease).await?;
                    continue;
                }
                drop(turn);
                let mut pause = vigil.as_ref().map_or(SAFETY_NET, Vigil::gap).min(SAFETY_NET);
                if step == Step::AwaitSystem {
                    self.probe_system(&node).await?;
                    pause = PROBE_TIME;
                }
                changes.changed(left.min(pause)).await;
            } else {
                let silent = matches!(
                    job.waiting(Timestamp::now(), &self.settings),
                    Waiting::Silent | Waiting::BootAgain
                );
                let stall = if silent { Some(self.boot_stall(&node).await?) } else { None };
                self.end_wait(lease, stall).await?;
            }
        }
    }

    pub(crate) async fn stop_for_maintenance(&self, lease: Lease) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some((mut node, mut job)) = load(&mut writer, lease).await? else { return Ok(()) };
        let before = node.state;
        if job.yields_to_maintenance(&node) {
            job.yield_to_maintenance(&mut node);
            self.store_job(&mut writer, lease, job, &node).await?;
            self.save(&mut writer, &mut node, before).await?;
        }
        Ok(writer.commit().await?)
    }

    /// A job that has a boot under way already was cut short, by the server's end or the database's.
    async fn resume(&self, lease: Lease) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some(mut job) = writer.leased::<Job>(lease).await? else { return Ok(()) };
        job.resume(Timestamp::now(), &self.settings);
        writer.save_operation(lease, &job).await?;
        writer.commit().await?;
        self.note(lease.subject, EventKind::Step, Severity::Info, "taken up again after an interruption");
        Ok(())
    }

    async fn lose_power(&self, lease: Lease) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some((mut node, mut job)) = load(&mut writer, lease).await? else { return Ok(()) };
        let before = node.state;
        if job.lose_power(&mut node, &self.settings) {
            self.note(
                node.id,
                EventKind::Step,
                Severity::Warning,
                "booting again: the machine lost its power",
            );
        }
        self.store_job(&mut writer, lease, job, &node).await?;
        self.save(&mut writer, &mut node, before).await?;
        Ok(writer.commit().await?)
    }

    fn is_recorded(&self, node: &Node, job: &Job) -> bool {
        let has_console = node.settings.driver == Driver::Ipmi;
        self.settings.record_console && has_console && matches!(job.goal, Goal::Deploy { .. })
    }

    fn announce(&self, node: &Node, step: Step) {
        self.tracker.record(Event::now(Some(node.id), EventKind::Step, step.doing()).with_mark(step.mark()));
        // While we wait, the node's own traffic says more.
        if !step.is_wait() || step == Step::AwaitSystem {
            self.tracker.set(node.id, step.doing(), None);
        }
        if matches!(step, Step::Netboot | Step::BootDisk | Step::Recall) {
            self.tracker.begin_boot(node.id);
        }
    }

    /// Reads the job and the node afresh, since the agent and the API write to them too.
    async fn end_step(
        &self,
        lease: Lease,
        mut learned: Learned,
        result: Result<(), Failure>,
    ) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some((mut node, mut job)) = load(&mut writer, lease).await? else { return Ok(()) };
        let before = node.state;
        // Writers take turns, so of two nodes that are verified together only one gets their machine.
        let twin = learned.identity.as_ref().filter(|_| job.step() == Some(Step::Verify));
        let twin = twin.and_then(|found| self.check_no_twin(&node, found).err());
        if twin.is_some() {
            learned = Learned::default();
        }
        self.absorb(&mut writer, &mut node, learned).await?;
        match twin.map_or(result, |why| Err(Failure::new(None, why).because(Cause::WrongMachine))) {
            Ok(()) => job.succeed(&mut node, Timestamp::now(), &self.settings),
            Err(failure) if job.step() == Some(Step::PreferDisk) => {
                let message = job.reboot_instead(&mut node, &failure.reason);
                self.note(node.id, EventKind::Step, Severity::Warning, message);
            }
            Err(failure) => {
                node.power = None;
                job.fail(&mut node, failure);
            }
        }
        self.store_job(&mut writer, lease, job, &node).await?;
        self.save(&mut writer, &mut node, before).await?;
        Ok(writer.commit().await?)
    }

    /// `stall` is where the machine had got to, if it had not come.
    async fn end_wait(&self, lease: Lease, stall: Option<Stall>) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let Some((mut node, mut job)) = load(&mut writer, lease).await? else { return Ok(()) };
        let (before, now) = (node.state, Timestamp::now());
        let silence = stall.map(|stall| job.silence(&stall, &self.settings));
        match (job.waiting(now, &self.settings), silence) {
            (Waiting::Over(Ok(())), _) => job.succeed(&mut node, now, &self.settings),
            (Waiting::Over(Err(failure)), _) => job.fail(&mut node, failure),
            (Waiting::Silent, Some(mut failure)) => {
                // No node could have booted from a server that has lost its boot files.
                failure.fault.take_if(|_| self.settings.check_boot(&node, node.next_boot).is_err());
                job.fail(&mut node, failure);
            }
            (Waiting::BootAgain, Some(failure)) => {
                let message = format!("booting again: {}", failure.reason);
                self.note(node.id, EventKind::Step, Severity::Warning, message);
                job.boot_again(&mut node);
            }
            (Waiting::Unanswered, _) => {
                let message = job.fall_back(&mut node, &self.settings);
                self.note(node.id, EventKind::Step, Severity::Warning, message);
            }
            (Waiting::Still(_), _) | (_, None) => {}
        }
        self.store_job(&mut writer, lease, job, &node).await?;
        self.save(&mut writer, &mut node, before).await?;
        Ok(writer.commit().await?)
    }

    pub(crate) async fn start_job(&self, writer: &mut Writer, node: &Node, job: &Job) -> Result<(), Error> {
        // A power command would hide the operation before it, which says more of the node.
        if !matches!(job.goal, Goal::Power) {
            let name = if node.state == ProvisionState::Deleting { "undeploy" } else { job.goal.name() };
            self.tracker.record(
                Event::now(Some(node.id), EventKind::Operation, format!("{name} began"))
                    .with_mark(Mark::Began),
            );
        }
        Ok(writer.start_operation(Work::Node, node.id, job).await?)
    }

    /// Stores how far the job has come, and gives back what it no longer needs.
    pub(crate) async fn store_job(
        &self,
        writer: &mut Writer,
        lease: Lease,
        mut job: Job,
        node: &Node,
    ) -> Result<(), Error> {
        let over = job.boot.is_none();
        let unproven = job.candidate.take_if(|_| over);
        if let Some(port) = node.ports.iter().find(|port| Some(port.mac) == unproven) {
            writer.delete_port(port).await?;
        }
        if job.frees_address(node) {
            writer.release_addresses(node.id).await?;
        }
        match job.step() {
            Some(_) => Ok(writer.save_operation(lease, &job).await?),
            None => {
                self.tracker.record(ending(node, &job));
                Ok(writer.conclude_operation(lease, job.goal.name(), job.failure.is_some()).await?)
            }
        }
    }
}

fn ending(node: &Node, job: &Job) -> Event {
    let event = |message: &str| Event::now(Some(node.id), EventKind::Operation, message);
    let (event, mark) = match &job.failure {
        Some(failure) => {
            (event(&failure.reason).with_severity(Severity::Error).with_cause(failure.cause), Mark::Failed)
        }
        None => (event("done"), Mark::Done),
    };
    event.with_mark((!matches!(job.goal, Goal::Power)).then_some(mark))
}

pub(crate) async fn load(reader: &mut Reader, lease: Lease) -> Result<Option<(Node, Job)>, Error> {
    let Some(job) = reader.leased(lease).await? else { return Ok(None) };
    Ok(reader.node(lease.subject).await?.map(|node| (node, job)))
}
