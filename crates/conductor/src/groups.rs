//! Conductor groups: refuses what no server, or not this one, can do for a node.

use undercroft_model::{Node, describe_group};
use undercroft_store::Reader;

use crate::bmc::Trouble;
use crate::{Conductor, Error, Requester};

impl Conductor {
    pub(crate) fn serves(&self, node: &Node) -> bool {
        self.store
            .member()
            .is_some_and(|member| member.groups.iter().any(|group| group == node.settings.group()))
    }

    /// Why no work on the node would begin, if so. It continues "node NAME ...".
    pub async fn absence(&self, reader: &mut Reader, node: &Node) -> Result<Option<String>, Error> {
        if self.serves(node) || node.settings.is_fake() {
            return Ok(None);
        }
        Ok(reader.site_servers().await?.absence(node.settings.group()))
    }

    /// A stack waits for a server that is down, since a restart must not fail it.
    pub(crate) async fn require_server(
        &self,
        reader: &mut Reader,
        node: &Node,
        requester: Requester,
    ) -> Result<(), Error> {
        let Some(absence) = self.absence(reader, node).await? else { return Ok(()) };
        let may_return = reader.site_servers().await?.of_group(node.settings.group()).next().is_some();
        if may_return && requester != Requester::Operator {
            return Ok(());
        }
        Err(Error::Refused(format!("node {} {absence}", node.label())))
    }

    /// Outside its groups, a BMC's address may lead this server to another machine, or to none.
    pub(crate) async fn require_reach(&self, node: &Node) -> Result<(), Trouble> {
        if self.serves(node) {
            return Ok(());
        }
        let (servers, group) = (self.store.read().await?.site_servers().await?, node.settings.group());
        let why = servers.absence(group).unwrap_or_else(|| {
            let other = servers.for_node(node).map_or("", |server| &server.name);
            format!(
                "is in {}, which this server is not; send this request to server {other}",
                describe_group(group)
            )
        });
        Err(Trouble::Elsewhere(format!("node {} {why}", node.label())))
    }
}
