//! Decides whether an agent that calls is on the machine that we booted.

use std::net::IpAddr;

use undercroft_model::agent::{Registration, Welcome};
use undercroft_model::{
    Cause, Event, EventKind, EventSink, Fault, Hardware, Mark, NextBoot, Node, Severity, check_architecture,
};
use undercroft_store::Operation;

use crate::job::{Agent, Failure, Goal, Job};
use crate::{Conductor, Error, identity};

impl Conductor {
    /// Issues the token for the boot that we ordered, once, to the node's own address.
    pub async fn register(&self, from: IpAddr, registration: Registration) -> Result<Welcome, Error> {
        self.admit(from, registration, false).await
    }

    /// An agent that `stood_by` gets only a job that has recalled it, and no other agent gets that.
    pub(super) async fn admit(
        &self,
        from: IpAddr,
        registration: Registration,
        stood_by: bool,
    ) -> Result<Welcome, Error> {
        let Registration { boot_id, boot_mac: mac, hardware } = registration;
        let unexpected = || Error::NotFound(format!("no agent is expected from {mac} at {from}"));
        let mut writer = self.store.write().await?;
        let node = writer.node(self.node_at(from).ok_or_else(unexpected)?).await?;
        // Virtual media can boot a node whose MACs are not known yet.
        let is_its = |node: &Node| node.ports.is_empty() || node.ports.iter().any(|port| port.mac == mac);
        let node = node.filter(|node| (stood_by || node.next_boot == NextBoot::Agent) && is_its(node));
        let mut node = node.ok_or_else(unexpected)?;
        let Operation { lease, progress: mut job } =
            writer.operation::<Job>(node.id).await?.ok_or_else(unexpected)?;
        let vetted = self.vet(&node, &job, &hardware);
        let boot = job.boot.as_mut().filter(|boot| boot.recalled == stood_by).ok_or_else(unexpected)?;
        let token = self.token(node.id, boot.order, boot_id);
        let admitted = match boot.agent {
            Some(agent) if agent.boot_id == boot_id => return Ok(Welcome { token }),
            _ if stood_by && !node.findings.standby.is_some_and(|standby| standby.is_of(boot_id)) => {
                return Err(unexpected());
            }
            Some(_) => Err(Failure::new(
                Some(Fault::Boot),
                "a second agent claimed this boot: the machine restarted, or another uses its MAC",
            )),
            None => boot.outcome.clone().unwrap_or(vetted),
        };
        match &admitted {
            Ok(()) => {
                (boot.agent, job.candidate) = (Some(Agent { boot_id, mac }), None);
                let message = format!("registered: {}", summary(&hardware));
                self.tracker
                    .record(Event::now(Some(node.id), EventKind::Agent, message).with_mark(Mark::Registered));
                self.tracker.set(node.id, "running the agent", None);
                self.add_ports(&mut writer, &mut node, &[mac], true).await?;
                (node.hardware, node.findings.rebuilt_from, node.findings.standby) =
                    (Some(hardware), None, None);
                writer.save_node(&mut node).await?;
            }
            Err(failure) => {
                self.note(node.id, EventKind::Agent, Severity::Error, &failure.reason);
                boot.outcome = Some(Err(failure.clone()));
            }
        }
        writer.save_operation(lease, &job).await?;
        writer.commit().await?;
        admitted.map(|()| Welcome { token }).map_err(|failure| Error::Refused(failure.reason))
    }

    fn vet(&self, node: &Node, job: &Job, hardware: &Hardware) -> Result<(), Failure> {
        match job.goal {
            // It is judged at the end, since a refused agent would never restart its machine.
            Goal::Discover => return Ok(()),
            Goal::Inspect => {}
            _ if node.maintenance => {
                return Err(Failure::for_maintenance());
            }
            _ => {}
        }
        check_architecture(&hardware.architecture)
            .map_err(|why| format!("the machine {why}"))
            .and_then(|()| self.check_machine(node, job, hardware))
            .map_err(|reason| Failure::new(Some(Fault::Boot), reason).because(Cause::WrongMachine))
    }

    fn check_machine(&self, node: &Node, job: &Job, hardware: &Hardware) -> Result<(), String> {
        let (reported, expected) = (&hardware.identity, &node.findings.bmc_identity);
        if (job.candidate.is_some() || node.ports.is_empty()) && reported.same_uuid(expected) != Some(true) {
            return Err(
                "the machine that booted does not have the UUID that the node's BMC gives, so its MAC \
                        was not kept; add the right one with `undercroft node set --add-mac MAC`"
                    .into(),
            );
        }
        if !identity::is_checked(node) {
            return Ok(());
        }
        identity::check(reported, expected, "the node's BMC")?;
        identity::known(node)
            .map_or(Ok(()), |last| identity::check(reported, last, "the node's last report"))?;
        let owners = self.roster.owners(node.id, hardware.nics.iter().map(|nic| nic.mac));
        owners.first().map_or(Ok(()), |(_, other)| {
            Err(format!(
                "the machine that booted also has a MAC of node {other}; nothing was written. If it is enrolled \
                 twice, delete one of the nodes"
            ))
        })
    }
}

fn summary(hardware: &Hardware) -> String {
    let Hardware { cpus, memory_mb, boot_mode, .. } = hardware;
    let disks = hardware.disks.iter().map(|disk| format!(", {} of {} MiB", disk.name, disk.bytes >> 20));
    format!("{boot_mode} boot, {cpus} CPU(s), {memory_mb} MiB of memory{}", disks.collect::<String>())
}
