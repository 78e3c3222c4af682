//! Stacks, resources and events as Heat shows them.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use undercroft_client::wire;
use undercroft_model::{Stack, StackEvent, StackStatus};
use undercroft_stack::{Output, Record};

use crate::links::Origin;

fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub(super) fn url(Stack { project, name, id, .. }: &Stack, Origin(origin): &Origin) -> String {
    format!("{origin}/orchestration/v1/{project}/stacks/{name}/{id}")
}

pub(super) fn links(stack: &Stack, origin: &Origin) -> Value {
    json!([{"href": url(stack, origin), "rel": "self"}])
}

pub(super) fn stack(stack: &Stack, origin: &Origin) -> Value {
    json!({
        "id": stack.id,
        "stack_name": stack.name,
        "description": stack.description,
        "stack_status": stack.status,
        "stack_status_reason": stack.reason,
        "creation_time": time(stack.created_at),
        "updated_time": stack.updated_at.map(time),
        "timeout_mins": stack.timeout_mins,
        "disable_rollback": true,
        "links": links(stack, origin),
    })
}

pub(super) fn outputs(outputs: Vec<Output>) -> Value {
    let shown = |Output { key, description, value }| wire::Output {
        output_key: key,
        description: description.unwrap_or_else(|| "No description given".into()),
        output_error: value.as_ref().err().cloned(),
        output_value: value.unwrap_or_default(),
    };
    json!(Vec::from_iter(outputs.into_iter().map(shown)))
}

pub(super) fn resources(records: &[Record], stack: &Stack, origin: &Origin) -> Vec<Value> {
    let mut required_by = HashMap::<&str, Vec<&str>>::new();
    for record in records {
        for needed in &record.depends_on {
            required_by.entry(needed).or_default().push(&record.name);
        }
    }
    let url = url(stack, origin);
    let shown = |record: &Record| {
        let started = record.status != StackStatus::InitComplete;
        json!({
            "resource_name": record.name,
            "logical_resource_id": record.name,
            "physical_resource_id": if started { &record.physical_id } else { "" },
            "resource_type": record.type_name(),
            "resource_status": record.status,
            "resource_status_reason": record.reason,
            "updated_time": time(record.updated_at),
            "required_by": required_by.remove(record.name.as_str()).unwrap_or_default(),
            "attributes": record.attributes(),
            "node": record.placement.as_ref().map(|place| json!({"uuid": place.node, "name": place.node_name})),
            "links": [{"href": format!("{url}/resources/{}", record.name), "rel": "self"}, {"href": url, "rel": "stack"}],
        })
    };
    records.iter().map(shown).collect()
}

pub(super) fn event(event: &StackEvent, stack: &Stack, origin: &Origin) -> Value {
    json!({
        "id": event.id,
        "event_time": time(event.at),
        "resource_name": event.resource,
        "logical_resource_id": event.resource,
        "physical_resource_id": event.physical_id,
        "resource_status": event.status,
        "resource_status_reason": event.reason,
        "links": [{"href": url(stack, origin), "rel": "stack"}],
    })
}
