//! Turns a request into a stored job.

use jiff::Timestamp;
use undercroft_model::{Cause, EventKind, Image, NextBoot, Node, PowerState, ProvisionState, Severity};
use undercroft_store::{Operation, Work, Writer};

use crate::admission::{admit, admit_boot};
use crate::job::{Failure, Goal, Job};

use crate::{Conductor, Deployment, Error, PowerAction, Request, Requester, Settings, addresses};

impl Conductor {
    /// Starts the work within the caller's transaction, in which `node` was read. A refusal changes nothing.
    pub async fn request(
        &self,
        writer: &mut Writer,
        node: &mut Node,
        request: Request,
        requester: Requester,
    ) -> Result<(), Error> {
        if let Request::Adopt { address: Some(address) } = request
            && addresses::is_correctable(node)
        {
            addresses::adopt(writer, node, address, self.settings.address).await?;
            (node.last_error, node.fault) = (None, None);
            return self.save(writer, node, node.state).await;
        }
        let state = admit(node, &request, requester)?;
        let mut next = Node { state, last_error: None, fault: None, ..node.clone() };
        match &request {
            Request::Deploy(deployment) | Request::WriteEarly(deployment) => {
                check_deployment(writer, node, deployment, false).await?
            }
            Request::Rebuild(deployment) => check_deployment(writer, node, deployment, true).await?,
            Request::Adopt { address: Some(address) } => {
                addresses::adopt(writer, &mut next, *address, self.settings.address).await?
            }
            Request::Abort => self.abort(writer, &mut next).await?,
            _ => {}
        }
        if let Some(mut job) = job_for(request, node.state, &mut next, &self.settings) {
            if node.settings.is_fake() {
                let before = std::mem::replace(node, next).state;
                return self.rehearse(writer, node, job, before).await;
            }
            self.require_server(writer, node, requester).await?;
            job.await_image(&mut next);
            if let Some(boot) = job.boots() {
                let finds_macs =
                    node.ports.is_empty() && !matches!(job.goal, Goal::Deploy { .. } | Goal::Rescue);
                admit_boot(node, finds_macs, boot, &self.settings)?;
                addresses::reserve(writer, &mut next).await?;
            }
            job.fit_standby(&mut next, Timestamp::now(), &self.settings);
            if matches!(job.goal, Goal::Deploy { .. }) {
                writer.delete_console(node.id).await?;
            }
            if job.inspects {
                next.findings.inspection_started_at = Some(Timestamp::now());
                next.findings.inspection_finished_at = None;
            }
            self.start_job(writer, &next, &job).await?;
            next.busy = true;
        }
        let before = std::mem::replace(node, next).state;
        self.save(writer, node, before).await
    }

    async fn abort(&self, writer: &mut Writer, node: &mut Node) -> Result<(), Error> {
        let Some(Operation { lease, progress: mut job }) = writer.operation::<Job>(node.id).await? else {
            return Ok(());
        };
        job.fail(node, Failure::new(None, "aborted on request").because(Cause::Aborted));
        node.busy = job.step().is_some();
        if node.busy {
            // A new operation, so that the worker cannot take the step that it is in for the one that follows.
            return Ok(writer.start_operation(Work::Node, node.id, &job).await?);
        }
        self.store_job(writer, lease, job, node).await
    }

    /// Makes a node active again if its rebuild failed before an agent came, and returns whether it did.
    pub async fn reinstate(&self, writer: &mut Writer, node: &mut Node) -> Result<bool, Error> {
        let before = node.state;
        let Some(image) = node.findings.rebuilt_from.take_if(|_| before == ProvisionState::DeployFailed)
        else {
            return Ok(false);
        };
        (node.state, node.next_boot) = (ProvisionState::Active, NextBoot::Disk);
        node.settings.instance_info.image_source = Some(image);
        self.save(writer, node, before).await.map(|()| true)
    }

    /// Puts the node in maintenance, within the caller's transaction. Its disks and power stay as they are.
    pub async fn quarantine(
        &self,
        writer: &mut Writer,
        node: &mut Node,
        reason: String,
    ) -> Result<(), Error> {
        self.note(node.id, EventKind::State, Severity::Warning, format!("maintenance began: {reason}"));
        (node.maintenance, node.maintenance_reason) = (true, Some(reason));
        Ok(writer.save_node(node).await?)
    }
}

/// Also gives the node, which has left the state `before`, its target.
fn job_for(request: Request, before: ProvisionState, node: &mut Node, settings: &Settings) -> Option<Job> {
    use ProvisionState::{Active, Available, Manageable, Rescue};
    let rebuild = matches!(request, Request::Rebuild(_));
    if !matches!(request, Request::Power(_)) {
        let running = node.settings.instance_info.image_source.clone();
        node.findings.rebuilt_from = running.filter(|_| rebuild && before == Active && node.stack.is_some());
    }
    let (target, job) = match request {
        Request::Abort => return None,
        Request::Manage if node.state == Manageable => return None,
        Request::Manage => (Manageable, Job::manage()),
        Request::Inspect => (Manageable, Job::inspect(node.settings.inspect_interface.unwrap_or_default())),
        Request::Clean(erase) => (Manageable, Job::clean(erase)),
        Request::Provide | Request::Undeploy => {
            let target = if node.settings.is_retired() { Manageable } else { Available };
            (target, Job::provide(settings.automatic_erase(node), node.ports.is_empty()))
        }
        Request::Deploy(deployment) | Request::Rebuild(deployment) => {
            // From here on, whatever runs on the node is the old system.
            (node.next_boot, node.instance) = (NextBoot::Nothing, Some(deployment.instance.id));
            if deployment.image.digest().is_some() {
                node.settings.instance_info.image_source = Some(deployment.image_name.clone());
            }
            let gently = before == Active && !deployment.preserved(node).is_empty();
            (Active, Job::deploy(deployment, rebuild, gently))
        }
        Request::WriteEarly(deployment) => return Some(Job::write_early(deployment)),
        Request::Adopt { .. } => (Active, Job::adopt()),
        Request::Rescue => (Rescue, Job::rescue()),
        Request::Unrescue => (Active, Job::unrescue()),
        Request::Power(action) => {
            let off = matches!(action, PowerAction::Off | PowerAction::SoftOff);
            node.target_power = Some(if off { PowerState::Off } else { PowerState::On });
            return Some(Job::power(action));
        }
    };
    node.target_state = Some(target);
    Some(job)
}

async fn check_deployment(
    writer: &mut Writer,
    node: &Node,
    deployment: &Deployment,
    rebuild: bool,
) -> Result<(), Error> {
    let images = writer.entries::<Image>().await?;
    let image = images.iter().find(|image| Some(image.digest) == deployment.image.digest());
    let refusal = |why| Error::Refused(format!("node {} cannot be deployed: {why}", node.label()));
    deployment.check(node, image, rebuild).map_err(refusal)
}
