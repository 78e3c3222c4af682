//! What operators ask of stacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use undercroft_conductor::Conductor;
use undercroft_model::{CTLPLANE, Stack, StackStatus};
use undercroft_store::{Reader, Store, Work, Writer};
use uuid::Uuid;

use crate::cfn::LastAnswers;
use crate::definition::{Blueprint, Definition};
use crate::plan::{Inventory, plan};
use crate::record::{Records, Started};
use crate::run::Run;
use crate::{Error, Placement, Record, Sources, delete, engine};

pub struct Stacks {
    pub(crate) store: Store,
    pub(crate) conductor: Arc<Conductor>,
    pub(crate) node_url: Option<String>,
    pub(crate) last_answers: LastAnswers,
}

pub struct NewStack {
    pub name: String,
    pub project: String,
    pub sources: Sources,
    pub parameters: BTreeMap<String, Value>,
    pub timeout_mins: Option<u32>,
}

#[derive(Default)]
pub struct Details {
    /// Hidden ones are masked.
    pub parameters: BTreeMap<String, String>,
    pub outputs: Vec<Output>,
}

pub struct Output {
    pub key: String,
    pub description: Option<String>,
    /// Null while it is not known.
    pub value: Result<Value, String>,
}

impl Stacks {
    /// `node_url` is where deployed systems reach this site, if it has a provisioning network.
    pub fn new(store: Store, conductor: Arc<Conductor>, node_url: Option<String>) -> Arc<Self> {
        Arc::new(Self { store, conductor, node_url, last_answers: LastAnswers::default() })
    }

    /// Carries out stack operations until dropped. What is cut short is taken up at the next start.
    pub async fn run(self: Arc<Self>, server: Uuid) {
        self.store.dispatch(Work::Stack, server, |lease| self.clone().work(lease)).await;
    }

    /// Plans the stack, and claims its nodes and addresses in one transaction. Returns it with any warnings.
    pub async fn create(&self, request: NewStack) -> Result<(Stack, Vec<String>), Error> {
        let NewStack { name, project, sources, parameters, timeout_mins } = request;
        check_stack_name(&name)?;
        let (id, now, status) = (Uuid::new_v4(), Timestamp::now(), StackStatus::CreateInProgress);
        let (description, reason) = Default::default();
        let mut stack = Stack {
            id,
            name,
            project,
            description,
            status,
            reason,
            timeout_mins,
            created_at: now,
            updated_at: None,
        };
        let document = sources.merge()?;
        let blueprint = Blueprint::new(&document, &parameters, &stack)?;
        stack.description = blueprint.template.description.clone().unwrap_or_default();
        let warnings = document
            .warnings()
            .iter()
            .chain(blueprint.template.warnings())
            .map(ToString::to_string)
            .collect();
        let definition = Definition { sources, template: document.to_json(), parameters };

        let mut writer = self.store.write().await?;
        writer.add_stack(&stack, &definition).await?;
        let mut inventory = inventory(&mut writer).await?;
        inventory.ctlplane.take_if(|_| self.node_url.is_none());
        let records = plan(&blueprint, &inventory, self.node_url.as_deref().unwrap_or_default(), now)?;
        let placements = Vec::from_iter(records.all().iter().filter_map(|record| record.placement.as_ref()));
        if !placements.is_empty() {
            self.conductor.check_netboot()?;
        }
        for placement in placements {
            claim(&mut writer, id, placement).await?;
        }
        let mut run = Run::new(stack, records);
        run.changes.records.extend(0..run.records.all().len());
        run.set_stack(status, "Stack CREATE started", now);
        engine::save(&mut writer, &mut run).await?;
        writer.start_operation(Work::Stack, id, &()).await?;
        writer.commit().await?;
        Ok((run.stack, warnings))
    }

    /// Starts the deletion, in place of a creation that is under way.
    pub async fn delete(&self, stack: Uuid) -> Result<(), Error> {
        let mut writer = self.store.write().await?;
        let run = engine::load(&mut writer, stack).await?;
        let mut run = run.ok_or_else(|| Error::NotFound(format!("there is no stack {stack}")))?;
        if matches!(run.stack.status, StackStatus::DeleteInProgress | StackStatus::DeleteComplete) {
            return Ok(());
        }
        delete::begin(&mut run, Timestamp::now());
        engine::save(&mut writer, &mut run).await?;
        writer.start_operation(Work::Stack, stack, &()).await?;
        Ok(writer.commit().await?)
    }

    /// In the template's order.
    pub async fn resources(&self, stack: Uuid) -> Result<Vec<Record>, Error> {
        Ok(Records::new(self.store.read().await?.resources(stack).await?).into_vec())
    }

    /// The resources that have a node, in the template's order.
    pub async fn servers(&self, stack: Uuid) -> Result<Vec<Record>, Error> {
        Ok(Records::new(self.store.read().await?.servers(stack).await?).into_vec())
    }

    pub async fn details(&self, stack: &Stack) -> Result<Details, Error> {
        let mut reader = self.store.read().await?;
        let Some(definition) = reader.definition::<Definition>(stack.id).await? else {
            return Ok(Details::default());
        };
        let records = Records::new(reader.resources(stack.id).await?);
        let blueprint = definition.parse(stack)?;
        let outputs = blueprint.template.outputs.iter().map(|(key, output)| {
            let value = blueprint.evaluate(&output.value, &Started(&records));
            let value = value.map(Option::unwrap_or_default).map_err(|mistake| mistake.message);
            Output { key: key.clone(), description: output.description.clone(), value }
        });
        Ok(Details { outputs: outputs.collect(), parameters: blueprint.parameters.shown() })
    }
}

/// Heat's rule.
fn check_stack_name(name: &str) -> Result<(), Error> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if plain
        && name.len() <= 255
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && Uuid::try_parse(name).is_err()
    {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "{name:?} is not a valid stack name; begin with a letter, and use at most 255 letters, digits and _ . -"
    )))
}

async fn inventory(reader: &mut Reader) -> Result<Inventory, Error> {
    Ok(Inventory {
        nodes: reader.nodes().await?,
        images: reader.entries().await?,
        flavors: reader.entries().await?,
        keys: reader.entries().await?,
        ctlplane: reader.entry(CTLPLANE).await?,
        reserved: reader.reserved_addresses(CTLPLANE).await?,
    })
}

async fn claim(writer: &mut Writer, stack: Uuid, placement: &Placement) -> Result<(), Error> {
    let node = writer.node(placement.node).await?;
    let mut node =
        node.ok_or_else(|| Error::NotFound(format!("there is no node {}", placement.node_name)))?;
    if node.address.is_none() {
        writer.reserve_address(CTLPLANE, placement.address, node.id).await?;
    }
    node.stack = Some(stack);
    Ok(writer.save_node(&mut node).await?)
}
