//! What an agent is told to do.

use std::collections::BTreeMap;

use undercroft_model::agent::{Deploy, Order, Part, Task, Then, Wipe};
use undercroft_model::{CTLPLANE, Erase, MacAddr, Network, Node};

use super::{Caller, LONG_POLL};
use crate::bonds::Bond;
use crate::job::Goal;
use crate::{Conductor, Deployment, Error};

impl Conductor {
    /// The agent's order, until it has reported the outcome.
    pub async fn order(&self, token: &str) -> Result<Option<Order>, Error> {
        let mut reader = self.store.read().await?;
        let Caller { lease, job, boot, agent } = self.authenticate(&mut reader, token).await?;
        if boot.outcome.is_some() {
            drop(reader);
            self.store.watch(lease.subject).changed(LONG_POLL).await;
            return Ok(None);
        }
        let node = reader.node(lease.subject).await?.ok_or(Error::Unauthorized)?;
        let then = match job.goal {
            // It may be somebody's server. Restarted and then ignored, it boots what it always has.
            Goal::Discover => Then::Reboot,
            _ if job.ends_in_standby() => Then::StandBy,
            _ if job.may_kexec(&node) => Then::Kexec,
            _ => Then::Wait,
        };
        let task = match job.goal {
            Goal::Inspect | Goal::Discover | Goal::Provide { erase: None } => Task::Inspect,
            Goal::Clean { erase } | Goal::Provide { erase: Some(erase) } => {
                Task::Wipe(wipe_task(node, erase))
            }
            Goal::Deploy { deployment, rebuild } => {
                let ctlplane = reader.entry::<Network>(CTLPLANE).await?;
                let bonds = Bond::all_of(&node, reader.records_of(node.id).await?);
                let drive =
                    config_drive(&node, &deployment, ctlplane, &bonds, agent.mac).map_err(Error::Refused)?;
                Task::Deploy(Deploy { config_drive: drive, ..deploy_task(&node, *deployment, rebuild)? })
            }
            Goal::WriteEarly { deployment } => {
                Task::Deploy(Deploy { part: Part::Early, ..deploy_task(&node, *deployment, false)? })
            }
            Goal::Manage | Goal::Adopt | Goal::Rescue | Goal::Unrescue | Goal::Power => {
                return Err(Error::Unauthorized);
            }
        };
        Ok(Some(Order { id: boot.order, epoch: lease.epoch, task, then }))
    }
}

fn wipe_task(node: Node, erase: Erase) -> Wipe {
    let properties = node.settings.properties;
    let erase_shared = properties.erase_shared_filesystems.unwrap_or_default();
    Wipe { erase, spare: properties.skip_block_devices, erase_shared, layout: node.layout }
}

/// `boot_mac` is the interface that the agent booted from, which is known to be on ctlplane.
fn config_drive(
    node: &Node,
    deployment: &Deployment,
    ctlplane: Option<Network>,
    bonds: &[Bond],
    boot_mac: MacAddr,
) -> Result<BTreeMap<String, String>, String> {
    let (network, address) = ctlplane.zip(node.address).ok_or("the node has no address")?;
    let mac_on = |wire: &str| match wire {
        CTLPLANE => Ok(boot_mac),
        wire => node.require_mac_on(wire).map_err(|why| format!("the node {why}")),
    };
    deployment.instance.files(&network, address, bonds, mac_on)
}

/// All but the config drive.
fn deploy_task(node: &Node, deployment: Deployment, rebuild: bool) -> Result<Deploy, Error> {
    let image =
        deployment.image.digest().ok_or_else(|| Error::Refused("the image has not been imported".into()))?;
    Ok(Deploy {
        root_device: node.settings.properties.root_device.clone(),
        spare: node.settings.properties.skip_block_devices.clone(),
        least_bytes: deployment.least_bytes,
        previous: node.layout.clone(),
        keep_disk: deployment.keeps_disk(node, rebuild),
        preserved: deployment.preserved(node).to_vec(),
        part: if deployment.written_early { Part::Rest } else { Part::Whole },
        volumes: deployment.volumes,
        ..Deploy::of(image)
    })
}
