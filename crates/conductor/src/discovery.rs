//! Enrols a machine that has booted from the network by itself. It is only ever told to inspect.

use jiff::Timestamp;
use undercroft_model::{
    BAREMETAL, EventKind, Identity, Node, NodeSettings, Port, ProvisionState, Severity, check_architecture,
};
use undercroft_store::Writer;
use uuid::Uuid;

use crate::job::Job;
use crate::roster::Asker;
use crate::{Conductor, Error, addresses};

impl Conductor {
    pub(crate) async fn discover(&self, writer: &mut Writer, asker: &Asker) -> Result<(), Error> {
        let now = Timestamp::now();
        let mut settings = NodeSettings { resource_class: Some(BAREMETAL.into()), ..NodeSettings::default() };
        settings.properties.rack.clone_from(&asker.rack);
        let mut node = Node { state: ProvisionState::Inspecting, ..Node::new(Uuid::new_v4(), settings, now) };
        self.check_netboot()?;
        node.ports.push(Port::new(node.id, asker.mac, true, now));
        (node.findings.discovered, node.findings.inspection_started_at) = (true, Some(now));
        node.target_state = Some(ProvisionState::Enroll);
        let job = Job::discover(&mut node, now, &self.settings);
        writer.add_node(&node).await?;
        addresses::reserve(writer, &mut node).await?;
        self.start_job(writer, &node, &job).await?;
        self.note(node.id, EventKind::State, Severity::Info, format!("discovered at the MAC {}", asker.mac));
        Ok(())
    }

    pub(crate) fn discovery_is_full(&self) -> Error {
        Error::Refused(format!(
            "{} discovered nodes have no BMC address yet, which is the limit; set theirs, or delete some",
            self.settings.discovery_limit
        ))
    }

    /// The enrolled node whose machine a discovered one has turned out to be, or why it is of no use.
    pub(crate) fn recognise(&self, node: &Node) -> Result<Option<Uuid>, String> {
        let Some(hardware) = &node.hardware else { return Ok(None) };
        let mut known = self.roster.owners(node.id, hardware.nics.iter().map(|nic| nic.mac));
        known.extend(self.roster.twins(node.id, &Identity::genuine(None, hardware.identity.uuid)));
        known.sort();
        known.dedup();
        match &known[..] {
            [] => check_architecture(&hardware.architecture)
                .map(|()| None)
                .map_err(|why| format!("the machine {why}")),
            [(id, _)] => Ok(Some(*id)),
            several => {
                let names = Vec::from_iter(several.iter().map(|(_, name)| name.as_str())).join(" and ");
                Err(format!(
                    "this machine has the MACs or the UUID of the nodes {names}; keep only one node for it"
                ))
            }
        }
    }

    /// Drops the discovered node. Its MAC goes to the known one, or it would be discovered at every boot.
    pub(crate) async fn merge(
        &self,
        writer: &mut Writer,
        discovered: &Node,
        known: Uuid,
    ) -> Result<(), Error> {
        writer.delete_node(discovered.id).await?;
        let Some(mut known) = writer.node(known).await? else { return Ok(()) };
        self.note(
            known.id,
            EventKind::Step,
            Severity::Warning,
            "it booted from an unknown MAC, and was inspected",
        );
        let (macs, boots) = (Vec::from_iter(discovered.boot_macs()), known.ports.is_empty());
        self.add_ports(writer, &mut known, &macs, boots).await
    }
}
