//! Plans and rounds together, with time and nodes as plain values.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use undercroft_model::StackStatus::{CreateComplete, CreateFailed, CreateInProgress, InitComplete};
use undercroft_model::{Digest, Flavor, Image, MacAddr, Node, Port, ProvisionState, Stack, StackStatus};
use undercroft_store::NodeStanding;
use uuid::Uuid;

use crate::Sources;
use crate::create::Creation;
use crate::definition::Blueprint;
use crate::plan::{Inventory, plan};
use crate::run::{Facts, Run};

const THEN: Timestamp = Timestamp::UNIX_EPOCH;

/// As in TripleO, the worker's condition waits for the head, and the handle reaches the worker by polling.
const TEMPLATE: &str = "
HeatTemplateFormatVersion: '2012-12-12'
Resources:
  Head: {Type: OS::Nova::Server, Properties: {image: i, flavor: f}}
  Worker:
    Type: OS::Nova::Server
    Properties: {image: i, flavor: f, user_data: \"#!/bin/sh\\n--undercroft-user-data--\"}
    Metadata: {os-collect-config: {cfn: {path: Config.Metadata}}, motto: 'é😀\\'}
  Config:
    Type: AWS::AutoScaling::LaunchConfiguration
    Properties: {ImageId: 0, InstanceType: 0}
    Metadata: {handle: {Ref: Handle}, own: {Fn::GetAtt: [Worker, first_address]}}
  Handle: {Type: AWS::CloudFormation::WaitConditionHandle}
  Ready:
    Type: AWS::CloudFormation::WaitCondition
    DependsOn: Head
    Properties: {Handle: {Ref: Handle}, Timeout: 60}
";

fn inventory() -> Inventory {
    let node = |index: u8| {
        let settings = json!({"driver": "ipmi", "driver_info": {"ipmi_address": "bmc"}});
        let id = Uuid::from_u128(index.into());
        let ports =
            vec![Port { id, node: id, mac: MacAddr([index; 6]), pxe_enabled: true, created_at: THEN }];
        Node {
            state: ProvisionState::Available,
            ports,
            ..Node::new(id, serde_json::from_value(settings).unwrap(), THEN)
        }
    };
    let network = json!({
        "name": "ctlplane", "cidr": "198.18.0.0/24", "pools": [{"start": "198.18.0.10", "end": "198.18.0.12"}],
        "dns": [], "ntp": [], "mtu": 1500, "external": false,
    });
    let (digest, format) = (Digest::of(b""), "raw".into());
    Inventory {
        nodes: vec![node(0), node(1)],
        images: vec![Image { name: "i".into(), digest, format, bytes: 1, stored_bytes: 1, created_at: THEN }],
        flavors: vec![Flavor { name: "f".into(), ..Flavor::default() }],
        keys: Vec::new(),
        ctlplane: serde_json::from_value(network).ok(),
        reserved: ["198.18.0.10".parse().unwrap()].into(),
    }
}

struct Rig(Creation, Run);

impl Rig {
    fn new(template: &str, timeout_mins: Option<u32>) -> Self {
        let (name, project, description, reason) = ("s".into(), "p".into(), String::new(), String::new());
        let (id, status) = (Uuid::nil(), CreateInProgress);
        let stack = Stack {
            id,
            name,
            project,
            description,
            status,
            reason,
            timeout_mins,
            created_at: THEN,
            updated_at: None,
        };
        let sources = Sources {
            files: [("t".into(), template.into())].into(),
            templates: vec!["t".into()],
            scale: vec![],
        };
        let blueprint = Blueprint::new(&sources.merge().unwrap(), &Default::default(), &stack).unwrap();
        let records = plan(&blueprint, &inventory(), "http://site", THEN).unwrap();
        Self(Creation { blueprint, node_url: "http://site".into() }, Run::new(stack, records))
    }

    /// A round at `seconds`, when the first `active` nodes are deployed.
    fn round(&mut self, seconds: i64, active: u128) -> StackStatus {
        let standing = |index| {
            let state = if index < active { ProvisionState::Active } else { ProvisionState::Available };
            let id = Uuid::from_u128(index);
            (id, NodeStanding { id, state, busy: false, maintenance: false, last_error: None })
        };
        let now = THEN + SignedDuration::from_secs(seconds);
        self.0.round(
            &mut self.1,
            &Facts { now, nodes: (0..2).map(standing).collect(), signals: HashMap::new() },
        );
        self.1.stack.status
    }

    fn status(&self, name: &str) -> StackStatus {
        self.1.records.named(name).unwrap().status
    }
}

#[test]
fn a_conditions_clock_waits_for_the_server_that_has_its_handle() {
    let mut rig = Rig::new(TEMPLATE, None);
    rig.round(0, 0);
    assert_eq!((rig.1.changes.actions.len(), rig.status("Config")), (2, InitComplete));
    rig.round(10, 1);
    assert_eq!((rig.round(1000, 1), rig.status("Ready")), (CreateInProgress, CreateInProgress));
    rig.round(1001, 2);
    assert_eq!(rig.status("Config"), CreateComplete);
    assert_eq!(rig.1.records.named("Config").unwrap().metadata["own"], "198.18.0.12");
    assert_eq!(rig.round(1060, 2), CreateInProgress);
    assert_eq!(rig.round(1061, 2), CreateFailed);
}

#[test]
fn a_server_that_waits_for_the_condition_does_not_stop_its_clock() {
    let mut rig = Rig::new(&TEMPLATE.replace("  Worker:\n", "  Worker:\n    DependsOn: Ready\n"), None);
    rig.round(0, 0);
    rig.round(1, 1);
    assert_eq!((rig.round(61, 1), rig.status("Worker")), (CreateFailed, InitComplete));
}

#[test]
fn a_stack_that_has_run_out_of_time_starts_no_server() {
    let mut rig = Rig::new(TEMPLATE, Some(1));
    assert_eq!(rig.round(60, 0), CreateFailed);
    assert_eq!((rig.1.stack.reason.as_str(), rig.1.changes.actions.len()), ("Timed out after 1 min", 0));
}

#[test]
fn user_data_carries_any_text_inside_ascii_parts() {
    let rig = Rig::new(TEMPLATE, None);
    let worker = rig.1.records.named("Worker").unwrap();
    let text = crate::user_data::for_cfn_tools(worker, Some("--undercroft-user-data--"), "http://site");
    assert!(text.is_ascii());
    assert_eq!(text.matches("\n--undercroft-user-data").count(), 3);
    let config: Value =
        serde_json::from_str(text.lines().find(|line| line.starts_with('{')).unwrap()).unwrap();
    let init_data: Value =
        serde_json::from_str(config["write_files"][0]["content"].as_str().unwrap()).unwrap();
    assert_eq!(
        (&init_data["motto"], &init_data["instance-id"]),
        (&json!("é😀\\"), &json!(worker.physical_id))
    );
}

#[test]
fn a_long_stack_name_gives_way_to_the_servers_own() {
    let name = crate::spec::physical_name(&"s".repeat(200), "NovaCompute17", "a-b-0123456789ab", 53);
    assert!(name.len() == 53 && name.ends_with("s-NovaCompute17-0123456789ab"), "{name}");
}
