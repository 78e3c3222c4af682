//! `undercroft stack delete`.

use anyhow::Result;
use undercroft_client::wire::ServerProgress;
use undercroft_model::ProvisionState;

use super::Conduct;
use super::progress::{Since, finish};
use crate::cli::connect::connect;
use crate::cli::output::{Output, remark, warn};

pub(super) async fn delete(name: &str, Conduct { wait, consent }: Conduct, out: Output) -> Result<()> {
    let client = connect()?;
    let id = client.stack(name).await?.id.to_string();
    let servers = client.stack_progress(&id).await?;
    let used = servers.iter().filter(|server| server.provision_state != ProvisionState::Available);
    let (retained, freed): (Vec<_>, Vec<_>) = used.partition(|server| server.retained);
    for ServerProgress { server, node, .. } in retained {
        remark(format!("{server} has the deletion policy Retain, so node {node} will be left as it is."));
    }
    let (spared, wiped): (Vec<_>, Vec<_>) = freed.into_iter().partition(|server| server.maintenance);
    warn(
        spared.iter().map(|server| {
            format!("node {} is in maintenance, and will be left as it is, unwiped", server.node)
        }),
    );
    consent.to_erase(&Vec::from_iter(
        wiped.iter().map(|server| format!("{} ({}, {})", server.node, server.server, server.address)),
    ))?;
    let since = Since::Event(client.last_stack_event(&id).await?);
    client.delete_stack(&id).await?;
    finish(&client, &id, since, wait, out).await
}
