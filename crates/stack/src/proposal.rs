//! What an operator asks for, and the plan that answers it. No IO.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use undercroft_model::{ALLOW_ERASE, Digest, Plan, Stack, StackStatus};
use undercroft_template::Diagnostic;
use uuid::Uuid;

use crate::definition::{Blueprint, Definition};
use crate::plan::{Inventory, Planner, summarise};
use crate::record::{Record, Records};
use crate::run::{Operation, Voices};
use crate::{Error, Output, Settings, Sources};

pub struct NewStack {
    pub name: String,
    pub project: String,
    pub sources: Sources,
    pub parameters: BTreeMap<String, Value>,
    pub timeout_mins: Option<u32>,
    pub tags: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Update {
    pub sources: Sources,
    pub parameters: BTreeMap<String, Value>,
    /// These go back to their defaults.
    pub clear_parameters: Vec<String>,
    /// Whether what is not mentioned stays, as in Heat's PATCH.
    pub keep_existing: bool,
    pub timeout_mins: Option<u32>,
    /// [`ALLOW_ERASE`] among them consents for this request only, and is not stored.
    pub tags: Option<Vec<String>>,
    pub max_unavailable: Option<u32>,
    pub probe_port: Option<u16>,
    pub life_timeout: Option<Duration>,
    /// A server to move off its node, by its path or by that node's name.
    pub replace: Option<String>,
    /// Consents to the plan that has this hash.
    pub plan_hash: Option<String>,
}

pub struct Rendered {
    pub outputs: Vec<Output>,
    pub warnings: Vec<Diagnostic>,
}

/// Checks templates and evaluates their outputs with no site. What only a machine or a network can tell is null.
pub fn render(
    sources: &Sources,
    parameters: &BTreeMap<String, Value>,
    stack_name: &str,
    project: &str,
) -> Result<Rendered, Error> {
    let (now, settings) = (Timestamp::now(), &Settings::default());
    let stack = new_stack(stack_name.into(), project.into(), now)?;
    let blueprint = &Blueprint::new(sources, parameters.clone(), &stack)?;
    let planned =
        Planner { blueprint, inventory: None, settings, replace: None, now }.plan(Records::default())?;
    Ok(Rendered { outputs: planned.outputs, warnings: planned.warnings })
}

/// The name follows Heat's rule.
fn new_stack(name: String, project: String, now: Timestamp) -> Result<Stack, Error> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if !plain
        || name.len() > 255
        || !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || Uuid::try_parse(&name).is_ok()
    {
        return Err(Error::Refused(format!(
            "{name:?} is not a valid stack name; begin with a letter, and use at most 255 letters, digits and _ . -"
        )));
    }
    Ok(Stack {
        id: Uuid::new_v4(),
        name,
        project,
        description: String::new(),
        status: StackStatus::InitComplete,
        reason: String::new(),
        timeout_mins: None,
        tags: Vec::new(),
        created_at: now,
        updated_at: None,
    })
}

/// A stack as it is asked to be, with the records that it has now.
pub(crate) struct Proposal {
    pub(crate) stack: Stack,
    pub(crate) operation: Operation,
    sources: Sources,
    blueprint: Blueprint,
    records: Records,
}

/// A proposal that can be carried out.
pub(crate) struct Accepted {
    pub(crate) stack: Stack,
    pub(crate) operation: Operation,
    pub(crate) definition: Definition,
    pub(crate) records: Records,
    pub(crate) plan: Plan,
}

impl Proposal {
    pub(crate) fn create(request: NewStack, settings: &Settings, now: Timestamp) -> Result<Self, Error> {
        let NewStack { name, project, sources, parameters, timeout_mins, tags } = request;
        let stack = Stack { timeout_mins, tags, ..new_stack(name, project, now)? };
        let blueprint = Blueprint::new(&sources, parameters, &stack)?;
        Ok(Self {
            stack,
            operation: settings.operation(now),
            sources,
            blueprint,
            records: Records::default(),
        })
    }

    pub(crate) fn update(
        mut stack: Stack,
        old: Definition,
        records: Records,
        update: Update,
        mut operation: Operation,
    ) -> Result<Self, Error> {
        let (sources, blueprint) = match update.keep_existing {
            true => carry_over(old.sources, old.parameters, &update, &stack)?,
            false => carry_over(Sources::default(), BTreeMap::new(), &update, &stack)?,
        };
        let immutable = blueprint.root()?.immutable();
        if let Some((name, _)) =
            old.immutable.iter().find(|(name, value)| immutable.get(*name).is_some_and(|new| new != *value))
        {
            return Err(Error::Refused(format!("the parameter {name} is immutable, and cannot be changed")));
        }

        stack.timeout_mins = update.timeout_mins.or(stack.timeout_mins.filter(|_| update.keep_existing));
        if update.tags.as_ref().is_some_and(|tags| *tags != [ALLOW_ERASE]) || !update.keep_existing {
            stack.tags = update.tags.unwrap_or_default();
        }
        operation.max_unavailable = update.max_unavailable.unwrap_or(operation.max_unavailable).max(1);
        operation.probe_port = update.probe_port.or(operation.probe_port);
        operation.life_timeout = update.life_timeout.unwrap_or(operation.life_timeout);

        Ok(Self { stack, operation, sources, blueprint, records })
    }

    /// The node that `stack replace` takes a server off.
    pub(crate) fn evicted(&self) -> Option<Uuid> {
        Some(self.records.named(self.operation.replace.as_ref()?)?.home()?.node)
    }

    /// `sign` keys the plan's hash, which covers secrets.
    pub(crate) fn plan(
        self,
        inventory: &Inventory,
        settings: &Settings,
        sign: impl Fn(&str) -> String,
    ) -> Result<Accepted, Error> {
        let Self { mut stack, operation, sources, blueprint, records } = self;
        let (replace, now) = (operation.replace.as_deref(), operation.started_at);
        let planner = Planner { blueprint: &blueprint, inventory: Some(inventory), settings, replace, now };
        let planned = planner.plan(records)?;
        let mut warnings = Vec::from_iter(planned.warnings.iter().map(ToString::to_string));
        warnings.extend(blueprint.bundle.within_limits(|| check_roll(&planned.records, &operation))??);
        for (position, target) in planned.records.targets() {
            if let Some(node) =
                target.node().and_then(|node| inventory.node(node)).filter(|node| node.maintenance)
            {
                let (server, node) = (&planned.records.all()[position].name, node.label());
                warnings.push(format!(
                    "{server} stays on {node}, which is in maintenance; `stack replace` moves it"
                ));
            }
        }

        stack.description = blueprint.bundle.root().description.clone().unwrap_or_default();
        stack.tags.retain(|tag| tag != ALLOW_ERASE);
        let definition = blueprint.define(sources, &planned.records, true)?;
        let resources = summarise(&planned.records, inventory);
        let images = planned.records.targets().filter_map(|(_, version)| version.server());
        let images = Vec::from_iter(images.map(|server| (server.image.digest, &server.volumes)));
        let Definition { sources, parameters, .. } = &definition;
        let max_unavailable = operation.max_unavailable;
        let basis = (stack.id, stack.updated_at, sources, parameters, &resources, images, max_unavailable);
        let basis = serde_json::to_vec(&basis).map_err(undercroft_store::Error::from)?;
        let hash = sign(&format!("plan {}", Digest::of(&basis)));
        let plan = Plan { stack_name: stack.name.clone(), hash, resources, max_unavailable, warnings };
        Ok(Accepted { stack, operation, definition, records: planned.records, plan })
    }
}

/// The sources and parameters of an update, on top of those that the stack remembers.
fn carry_over(
    remembered: Sources,
    mut kept: BTreeMap<String, Value>,
    update: &Update,
    stack: &Stack,
) -> Result<(Sources, Blueprint), Error> {
    let mut sources = remembered.overlaid(update.sources.clone())?;
    if sources.templates.is_empty() {
        return Err(Error::Refused("an update that keeps nothing needs a template".into()));
    }
    let mut blueprint = Blueprint::new(&sources, BTreeMap::new(), stack)?;
    let declared = HashSet::<String>::from_iter(blueprint.bundle.root().parameter_names().map(str::to_owned));
    let stays = |name: &String| declared.contains(name) && !update.clear_parameters.contains(name);
    let (new, old): (Vec<_>, Vec<_>) =
        sources.environments.iter().cloned().partition(|name| update.sources.environments.contains(name));
    let set_by =
        |files: &[String]| Vec::from_iter(files.iter().flat_map(|file| blueprint.bundle.set_by(file)));
    let (said_now, said_before) = (set_by(&new), set_by(&old));
    let is_known = |name| declared.contains(name) || kept.contains_key(name) || said_before.contains(name);
    if let Some(stray) = update.clear_parameters.iter().find(|name| !is_known(name)) {
        return Err(Error::Refused(format!("there is no parameter {stray} to clear")));
    }
    if !said_before.iter().all(stays) {
        old.iter().for_each(|environment| sources.retain_parameters(environment, stays));
        blueprint = Blueprint::new(&sources, BTreeMap::new(), stack)?;
    }
    // What this request says, in an environment too, comes before what an earlier one said.
    kept.retain(|name, _| stays(name) && !said_now.contains(name));
    blueprint.parameters = kept.into_iter().chain(update.parameters.clone()).collect();
    Ok((sources, blueprint))
}

/// The path of the server that is called `name`, or else of the one on `node`.
pub(crate) fn find_server(records: &Records, name: &str, node: Option<Uuid>) -> Result<String, Error> {
    let servers = || records.all().iter().filter(|record| record.is_live() && record.home().is_some());
    let on_node = |record: &&Record| record.home().is_some_and(|home| Some(home.node) == node);
    let found = servers().find(|record| record.name == name).or_else(|| servers().find(on_node));
    found.map(|record| record.name.clone()).ok_or_else(|| {
        let help = crate::error::suggest(name, servers().map(|record| record.name.as_str()));
        Error::NotFound(format!("the stack has no deployed server {name:?}; {help}"))
    })
}

/// A roll that could not tell a good image from a bad one would erase every server. It is refused, unless it
/// is to be done all at once anyway; then this gives a warning.
fn check_roll(records: &Records, operation: &Operation) -> Result<Option<String>, Error> {
    let rolling = Vec::from_iter(records.all().iter().filter(|record| record.rolls()));
    // Also where nothing rolls, to try it within the limits.
    let voices = Voices::of(records);
    let silent = rolling
        .iter()
        .find(|record| operation.probe_port.is_none() && !voices.can_show_life(record.position));
    let Some(Record { name, .. }) = silent else { return Ok(None) };
    let why = format!(
        "{name} neither polls its metadata nor has a handle to signal, so nothing shows that it boots"
    );
    if rolling.len() <= operation.max_unavailable as usize {
        return Ok(Some(format!("{why}; --probe-port would")));
    }
    Err(Error::Refused(format!(
        "{why}, and the roll could not move on. Give a TCP port that the new system answers on, with --probe-port \
         or as probe_port in the configuration's [stacks]; or do all at once, unchecked, with --max-unavailable {}",
        rolling.len()
    )))
}
