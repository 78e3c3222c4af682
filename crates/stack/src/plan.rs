//! Turns a template and the inventory into records, or into the reasons why it cannot be built. No IO.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::Map;
use strum::VariantNames;
use undercroft_inventory::{Allocator, Demand, assign};
use undercroft_model::{Flavor, Image, Key, Network, Node, StackStatus};
use undercroft_store::Entry;
use undercroft_template::{Diagnostic, Diagnostics, Resource, Template};
use uuid::Uuid;

use crate::Error;
use crate::definition::Blueprint;
use crate::error::suggest;
use crate::kinds::Kind;
use crate::properties::{Properties, Unready};
use crate::record::{Placement, Record, Records, Wait};
use crate::spec::{Spec, physical_name};

pub(crate) struct Inventory {
    pub(crate) nodes: Vec<Node>,
    pub(crate) images: Vec<Image>,
    pub(crate) flavors: Vec<Flavor>,
    pub(crate) keys: Vec<Key>,
    pub(crate) ctlplane: Option<Network>,
    pub(crate) reserved: BTreeSet<Ipv4Addr>,
}

/// What a server names.
struct Wanted<'a> {
    position: usize,
    image: &'a Image,
    flavor: &'a Flavor,
    key: Option<&'a Key>,
}

/// `node_url` is where deployed systems reach this site.
pub(crate) fn plan(
    blueprint: &Blueprint,
    inventory: &Inventory,
    node_url: &str,
    now: Timestamp,
) -> Result<Records, Error> {
    let kinds = check_shapes(&blueprint.template)?;
    let resources = blueprint.template.resources.iter().zip(kinds).enumerate();
    let records = resources.map(|(position, ((name, resource), kind))| Record {
        position,
        depends_on: resource.depends_on.clone(),
        ..new_record(&blueprint.stack_name, name, kind, node_url, now)
    });
    let mut records = Records::new(records.collect());

    // Once with no addresses, so that a mistake in the template is told before a shortage of nodes.
    let mut mistakes = Vec::new();
    let wanted = look_up(blueprint, &records, inventory, &mut mistakes);
    rehearse(blueprint, &mut records, &mut mistakes);
    refuse(mistakes)?;

    place(&mut records, &wanted, inventory)?;
    let mut mistakes = Vec::new();
    rehearse(blueprint, &mut records, &mut mistakes);
    refuse(mistakes)?;
    find_receivers(&mut records);
    Ok(records)
}

/// The copies of a scaled resource share its mistakes, so each place is reported once.
fn refuse(mistakes: Vec<Diagnostic>) -> Result<(), Error> {
    if mistakes.is_empty() { Ok(()) } else { Err(Diagnostics::from_iter(mistakes).into()) }
}

/// Checks what needs no evaluation: types, and the names of properties and attributes.
fn check_shapes(template: &Template) -> Result<Vec<Kind>, Error> {
    let mut mistakes = Vec::new();
    let mut kinds = Vec::new();
    for (name, resource) in &template.resources {
        if let Ok(kind) = resource.type_name.parse() {
            kinds.push(kind);
            mistakes.extend(check_property_names(template, name, resource, kind));
        } else {
            let message = format!("{name}: the resource type {} is not supported", resource.type_name);
            let help = Some(suggest(&resource.type_name, Kind::VARIANTS.iter().copied()));
            mistakes.push(Diagnostic { help, ..template.diagnostic(resource.type_span, message) });
        }
    }
    for (name, attribute, span) in template.attribute_uses() {
        let kind = template.resources.get(name).and_then(|resource| resource.type_name.parse::<Kind>().ok());
        if let Some(kind) = kind.filter(|kind| !kind.attributes().contains(&attribute)) {
            let help = Some(suggest(attribute, kind.attributes().iter().copied()));
            mistakes.push(Diagnostic {
                help,
                ..template.diagnostic(span, format!("{name} has no attribute {attribute}"))
            });
        }
    }
    refuse(mistakes).map(|()| kinds)
}

fn check_property_names(template: &Template, name: &str, resource: &Resource, kind: Kind) -> Vec<Diagnostic> {
    let known = kind.required().iter().chain(kind.optional()).copied();
    let mut mistakes = Vec::new();
    for (key, property) in
        resource.properties.iter().filter(|(key, _)| !known.clone().any(|known| known == *key))
    {
        let message = format!("{name}: {key} is not a supported property of {kind}");
        mistakes.push(Diagnostic {
            help: Some(suggest(key, known.clone())),
            ..template.diagnostic(property.span, message)
        });
    }
    let missing: Vec<&str> =
        kind.required().iter().copied().filter(|key| !resource.properties.contains_key(*key)).collect();
    if !missing.is_empty() {
        mistakes.push(
            template.diagnostic(
                resource.span,
                format!("{name} needs {} in its Properties", missing.join(" and ")),
            ),
        );
    }
    mistakes
}

fn new_record(stack: &str, name: &str, kind: Kind, node_url: &str, now: Timestamp) -> Record {
    let id = Uuid::new_v4().to_string();
    let random = || Uuid::new_v4().simple().to_string();
    let (physical_id, secret) = match kind {
        Kind::Server => (id, None),
        Kind::AccessKey => (random(), Some(random())),
        Kind::Handle | Kind::UpdateHandle => {
            (id.clone(), Some(format!("{node_url}/v1/waitcondition/{id}/{}", random())))
        }
        _ => (physical_name(stack, name, &id, 255), None),
    };
    Record {
        name: name.to_owned(),
        physical_id,
        status: StackStatus::InitComplete,
        reason: String::new(),
        updated_at: now,
        depends_on: Vec::new(),
        metadata: Map::new().into(),
        placement: None,
        position: 0,
        kind,
        spec: None,
        secret,
        wait: (kind == Kind::WaitCondition).then(Wait::default),
    }
}

fn look_up<'a>(
    blueprint: &Blueprint,
    records: &Records,
    inventory: &'a Inventory,
    mistakes: &mut Vec<Diagnostic>,
) -> Vec<Wanted<'a>> {
    let mut wanted = Vec::new();
    for ((name, resource), record) in blueprint.template.resources.iter().zip(records.all()) {
        if record.kind != Kind::Server {
            continue;
        }
        let given = Properties { blueprint, name, resource, resources: records };
        let image = given
            .required("image")
            .and_then(|name| find(&given, "image", &name, &inventory.images, "image import"));
        let flavor = given
            .required("flavor")
            .and_then(|name| find(&given, "flavor", &name, &inventory.flavors, "flavor create"));
        let key = given.text("key_name").and_then(|name| {
            name.map(|name| find(&given, "key_name", &name, &inventory.keys, "key add")).transpose()
        });
        match (image, flavor, key) {
            (Ok(image), Ok(flavor), Ok(key)) => {
                wanted.push(Wanted { position: record.position, image, flavor, key })
            }
            (image, flavor, key) => {
                mistakes.extend(
                    [image.err(), flavor.err(), key.err()]
                        .into_iter()
                        .flatten()
                        .map(Unready::into_diagnostic),
                );
            }
        }
    }
    wanted
}

fn find<'a, T: Entry>(
    given: &Properties,
    key: &str,
    name: &str,
    entries: &'a [T],
    command: &str,
) -> Result<&'a T, Unready> {
    entries.iter().find(|entry| entry.name() == name).ok_or_else(|| {
        let message = format!("{}: there is no {} named {name:?}", given.name, T::NOUN);
        let help =
            format!("add it with `undercroft {command}`; {}", suggest(name, entries.iter().map(T::name)));
        Unready::Wrong(Diagnostic { message, help: Some(help), ..given.mistake(key, "") })
    })
}

/// Evaluates all that can be known now, so that no mistake waits until machines have been written.
fn rehearse(blueprint: &Blueprint, records: &mut Records, mistakes: &mut Vec<Diagnostic>) {
    let mut keep = |error: Unready| {
        if let Unready::Wrong(mistake) = error {
            mistakes.push(mistake);
        }
    };
    for (position, (name, resource)) in blueprint.template.resources.iter().enumerate() {
        let given = Properties { blueprint, name, resource, resources: records };
        let spec = Spec::read(&records.all()[position], &given, records).map_err(&mut keep).ok();
        let metadata = given.metadata().map_err(&mut keep).ok();
        let record = &mut records.all_mut()[position];
        (record.spec, record.metadata) = (spec, metadata.unwrap_or_else(|| Map::new().into()));
    }
}

fn place(records: &mut Records, wanted: &[Wanted], inventory: &Inventory) -> Result<(), Error> {
    if wanted.is_empty() && !records.all().iter().any(|record| record.kind.is_handle()) {
        return Ok(());
    }
    let refused = |error: &dyn std::error::Error| Error::Refused(error.to_string());
    let room = |image: &Image| image.bytes.saturating_add(undercroft_disk::CONFIG_DRIVE_ROOM);
    let demands: Vec<Demand> = wanted
        .iter()
        .map(|server| Demand { flavor: server.flavor, disk_bytes: room(server.image) })
        .collect();
    let nodes = assign(&demands, &inventory.nodes).map_err(|error| refused(&error))?;
    let missing = || {
        Error::Refused("there is no ctlplane network; add a [ctlplane] section to the configuration".into())
    };
    let mut addresses = Allocator::new(inventory.ctlplane.as_ref().ok_or_else(missing)?, &inventory.reserved);
    for (Wanted { position, image, key, .. }, node) in wanted.iter().zip(nodes) {
        records.all_mut()[*position].placement = Some(Placement {
            node: node.id,
            node_name: node.label(),
            address: node.address.map_or_else(|| addresses.take(), Ok).map_err(|error| refused(&error))?,
            mac: node
                .boot_macs()
                .next()
                .ok_or_else(|| Error::Refused(format!("node {} has no MAC", node.label())))?,
            image_name: image.name.clone(),
            image: image.digest,
            public_keys: key.iter().map(|key| (key.name.clone(), key.public_key.clone().into())).collect(),
        });
    }
    Ok(())
}

/// A server receives the handles that it refers to, and those of the resource whose Metadata it polls.
fn find_receivers(records: &mut Records) {
    let mut receivers = HashMap::<String, Vec<String>>::new();
    for server in records.all().iter().filter(|record| record.kind == Kind::Server) {
        let path = server.metadata.pointer("/os-collect-config/cfn/path").and_then(|path| path.as_str());
        let polled = path.and_then(|path| records.named(path.split('.').next()?));
        let referred: BTreeSet<&String> =
            polled.into_iter().chain([server]).flat_map(|record| &record.depends_on).collect();
        for name in referred {
            receivers.entry(name.clone()).or_default().push(server.name.clone());
        }
    }
    for record in records.all_mut() {
        if let (Some(Spec::WaitCondition { handle, .. }), Some(wait)) = (&record.spec, &mut record.wait) {
            wait.receivers = receivers.get(handle).cloned().unwrap_or_default();
        }
    }
}
