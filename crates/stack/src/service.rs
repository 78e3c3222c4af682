//! What operators ask of stacks. Each change plans and claims in one transaction.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use undercroft_conductor::Conductor;
use undercroft_model::{ALLOW_ERASE, Action, Plan, Stack, StackStatus};
use undercroft_store::{Reader, Store, Work, Writer, apart};
use uuid::Uuid;

use crate::plan::{Inventory, check_sharing};
use crate::policies::Policies;
use crate::proposal::{Accepted, Proposal, find_server};
use crate::record::Records;
use crate::run::{Operation, Run};
use crate::signal::{Signal, SignalStatus};
use crate::{Error, NewStack, Update, claims, engine};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where deployed systems reach this site, if it has a provisioning network.
    pub node_url: Option<String>,
    /// For the networks that stacks make.
    pub vlans: Option<RangeInclusive<u16>>,
    /// From a new system's power-on to its first sign of life, in a roll.
    pub life_timeout: Duration,
    /// A TCP port on which an accepted connection counts as life.
    pub probe_port: Option<u16>,
    /// Whether a server that waits for others gets its image meanwhile.
    pub write_early: bool,
}

impl Default for Settings {
    fn default() -> Self {
        // A large server's POST can take 15 minutes.
        Self {
            node_url: None,
            vlans: None,
            life_timeout: Duration::from_secs(30 * 60),
            probe_port: None,
            write_early: true,
        }
    }
}

impl Settings {
    /// The site's own address on ctlplane.
    pub(crate) fn address(&self) -> Option<Ipv4Addr> {
        Some(*self.node_url.as_ref()?.strip_prefix("http://")?.parse::<SocketAddrV4>().ok()?.ip())
    }

    pub(crate) fn operation(&self, now: Timestamp) -> Operation {
        Operation {
            started_at: now,
            max_unavailable: 1,
            probe_port: self.probe_port,
            life_timeout: self.life_timeout,
            writes_early: self.write_early,
            replace: None,
            halted: None,
            node_url: self.node_url.clone().unwrap_or_default(),
            tally: Default::default(),
        }
    }
}

pub struct Stacks {
    pub(crate) store: Store,
    pub(crate) conductor: Arc<Conductor>,
    pub(crate) settings: Settings,
    pub(crate) policies: Policies,
}

impl Stacks {
    pub fn new(store: Store, conductor: Arc<Conductor>, settings: Settings) -> Arc<Self> {
        Arc::new(Self { store, conductor, settings, policies: Policies::default() })
    }

    /// Carries out stack operations until dropped. What is cut short is taken up at the next start.
    pub async fn run(self: Arc<Self>) {
        self.store.dispatch(Work::Stack, |lease, _| self.clone().work(lease)).await;
    }

    pub async fn plan_create(&self, request: NewStack) -> Result<Plan, Error> {
        let proposal = apart(|| Proposal::create(request, &self.settings, Timestamp::now()))?;
        let mut reader = self.store.read().await?;
        reader.check_stack_name(&proposal.stack.name).await?;
        Ok(self.plan(&mut reader, proposal).await?.0.plan)
    }

    pub async fn create(&self, request: NewStack) -> Result<(Stack, Plan), Error> {
        let proposal = apart(|| Proposal::create(request, &self.settings, Timestamp::now()))?;
        let mut writer = self.store.write().await?;
        writer.check_stack_name(&proposal.stack.name).await?;
        let (accepted, inventory) = self.plan(&mut writer, proposal).await?;
        writer.add_stack(&accepted.stack, &accepted.definition).await?;
        let Accepted { stack, operation, records, plan, .. } = accepted;
        claims::claim(&mut writer, &records, &inventory).await?;
        let run = apart(|| Run::new(stack, operation, records));
        Ok((start(writer, run, StackStatus::CreateInProgress).await?, plan))
    }

    pub async fn plan_update(&self, stack: Uuid, update: Update) -> Result<Plan, Error> {
        let mut reader = self.store.read().await?;
        let proposal = self.propose(&mut reader, stack, update).await?;
        Ok(self.plan(&mut reader, proposal).await?.0.plan)
    }

    pub async fn update(&self, id: Uuid, update: Update) -> Result<Plan, Error> {
        let tagged = update.tags.iter().flatten().any(|tag| tag == ALLOW_ERASE);
        let hash = update.plan_hash.clone();
        let mut writer = self.store.write().await?;
        let proposal = self.propose(&mut writer, id, update).await?;
        let evicted = proposal.evicted();
        let (Accepted { stack, operation, definition, records, plan }, inventory) =
            self.plan(&mut writer, proposal).await?;
        // A hash that is given must hold: its sender has seen a plan, and agreed to that one.
        if plan.erasures().next().is_some() && !hash.map_or(tagged, |hash| hash == plan.hash) {
            return Err(Error::NeedsConsent(Box::new(plan)));
        }
        writer.redefine_stack(&stack, &definition).await?;
        claims::claim(&mut writer, &records, &inventory).await?;
        if let Some(node) = evicted
            && let Some(mut node) = writer.node(node).await?.filter(|node| !node.maintenance)
        {
            let reason = format!("set aside by `stack replace` of stack {}, and not wiped", stack.name);
            self.conductor.quarantine(&mut writer, &mut node, reason).await?;
        }
        // They have failed their operation already. This one waits for better news.
        for (handle, signal) in writer.signals::<Signal>(id).await? {
            if signal.status == SignalStatus::Failure {
                let forgiven = Signal { status: SignalStatus::Forgiven, ..signal };
                writer.put_signal(id, &handle, &forgiven.unique_id, &forgiven).await?;
            }
        }
        start(writer, apart(|| Run::new(stack, operation, records)), StackStatus::UpdateInProgress).await?;
        Ok(plan)
    }

    /// Starts the deletion, in place of any operation that is under way.
    pub async fn delete(&self, id: Uuid) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let stack = find(&mut writer, id).await?;
        if matches!(stack.status, StackStatus::DeleteInProgress | StackStatus::DeleteComplete) {
            return Ok(());
        }
        let inventory = claims::inventory(&mut writer, id, &self.settings).await?;
        check_sharing(&Records::default(), &inventory)?;
        let records = Records::stored(writer.resources(id).await?);
        for version in records.versions().filter(|version| !version.retain) {
            if let Some(node) = version.node().and_then(|node| inventory.node(node))
                && !node.maintenance
            {
                node.check_unprotected().map_err(|error| Error::Refused(error.to_string()))?;
            }
        }
        claims::claim(&mut writer, &Records::default(), &inventory).await?;
        let run = Run::new(stack, self.settings.operation(Timestamp::now()), records);
        start(writer, run, StackStatus::DeleteInProgress).await.map(drop)
    }

    async fn propose(&self, reader: &mut Reader, id: Uuid, update: Update) -> Result<Proposal, Error> {
        let stack = find(reader, id).await?;
        let Stack { name, status, .. } = &stack;
        if status.is_in_progress() {
            return Err(Error::Conflict(format!(
                "stack {name} is {status}; wait for that with `undercroft stack wait`"
            )));
        }
        let definition = reader.definition(id).await?.filter(|_| *status != StackStatus::DeleteFailed);
        let definition = definition
            .ok_or_else(|| Error::Refused(format!("stack {name} is {status}, and cannot be updated")))?;
        let records = Records::stored(reader.resources(id).await?);
        let mut operation = self.settings.operation(Timestamp::now());
        if let Some(name) = &update.replace {
            let node = reader.find_node(name).await?.map(|node| node.id);
            operation.replace = Some(find_server(&records, name, node)?);
        }
        apart(|| Proposal::update(stack, definition, records, update, operation))
    }

    async fn plan(&self, reader: &mut Reader, proposal: Proposal) -> Result<(Accepted, Inventory), Error> {
        let mut inventory = claims::inventory(reader, proposal.stack.id, &self.settings).await?;
        if let Some(node) = proposal.evicted().and_then(|node| inventory.node_mut(node)) {
            node.maintenance = true;
        }
        let accepted = apart(|| proposal.plan(&inventory, &self.settings, |text| self.store.sign(text)))?;
        let mut servers = accepted.plan.resources.iter().filter(|resource| resource.server.is_some());
        if servers.any(|server| !matches!(server.action, Action::Keep | Action::Change | Action::Resume)) {
            self.conductor.check_netboot()?;
        }
        Ok((accepted, inventory))
    }
}

/// Makes the stack's operation fail when it is next taken up, and says whether there is one.
pub async fn halt(writer: &mut Writer, stack: Uuid, reason: &str) -> Result<bool, Error> {
    let Some(stored) = writer.operation::<Operation>(stack).await? else { return Ok(false) };
    let halted = Operation { halted: Some(reason.to_owned()), ..stored.progress };
    writer.start_operation(Work::Stack, stack, &halted).await?;
    Ok(true)
}

async fn find(reader: &mut Reader, id: Uuid) -> Result<Stack, Error> {
    reader.stack(id).await?.ok_or_else(|| Error::NotFound(format!("there is no stack {id}")))
}

async fn start(mut writer: Writer, mut run: Run, status: StackStatus) -> Result<Stack, Error> {
    run.begin(status);
    writer.clear_resources(run.stack.id).await?;
    engine::save(&mut writer, &mut run).await?;
    writer.start_operation(Work::Stack, run.stack.id, &run.operation).await?;
    // The engine reads the records anew at the commit, on a thread that could not use what this one has freed.
    let stack = run.stack.clone();
    apart(|| {
        drop(run);
        undercroft_memory::release();
    });
    writer.commit().await?;
    Ok(stack)
}
