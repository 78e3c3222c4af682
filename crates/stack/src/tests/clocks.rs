//! Rounds alone, with time and nodes as plain values.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use undercroft_model::StackStatus::{self, CreateComplete, CreateFailed, CreateInProgress, InitComplete};
use undercroft_model::{Flavor, ProvisionState};
use undercroft_store::NodeStanding;

use super::rig::{image, network, new_stack, node, sources};
use crate::plan::Inventory;
use crate::proposal::Proposal;
use crate::run::{Facts, Run};
use crate::{NewStack, Settings};

const THEN: Timestamp = Timestamp::UNIX_EPOCH;

/// As in TripleO, the worker's condition waits for the head, and the handle reaches the worker by polling.
const TEMPLATE: &str = "
HeatTemplateFormatVersion: '2012-12-12'
Resources:
  Head: {Type: OS::Nova::Server, Properties: {image: i, flavor: f}}
  Worker:
    Type: OS::Nova::Server
    Properties: {image: i, flavor: f}
    Metadata: {os-collect-config: {cfn: {path: Config.Metadata}}}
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

struct Rounds {
    run: Run,
    started: u8,
}

impl Rounds {
    fn new(template: &str, timeout_mins: Option<u32>) -> Self {
        let settings =
            Settings { node_url: Some("http://site".into()), write_early: false, ..Settings::default() };
        let request = NewStack { timeout_mins, ..new_stack("s", sources(&[("t.yaml", template)])) };
        let proposal = Proposal::create(request, &settings, THEN).unwrap();
        let mut inventory = Inventory::new(proposal.stack.id, vec![node(0), node(1)]);
        inventory.images.push(image("i", ""));
        inventory.flavors.push(Flavor { name: "f".into(), ..Flavor::default() });
        inventory.fabric.add_site_network(network("ctlplane", 0, false));
        let accepted = proposal.plan(&inventory, &settings, str::to_owned).unwrap();
        let mut run = Run::new(accepted.stack, accepted.operation, accepted.records);
        run.begin(CreateInProgress);
        Self { run, started: 0 }
    }

    /// The engine's work at `seconds`, when the first `active` nodes are deployed.
    fn at(&mut self, seconds: i64, active: u8) -> StackStatus {
        let facts = |started: u8| {
            let standing = |index| {
                let state = match index {
                    _ if index < active => ProvisionState::Active,
                    _ if index < started => ProvisionState::Deploying,
                    _ => ProvisionState::Available,
                };
                let (id, busy) = (node(index).id, !state.is_resting());
                (id, NodeStanding { id, state, busy, maintenance: false, last_error: None, fault: None })
            };
            let now = THEN + SignedDuration::from_secs(seconds);
            Facts {
                now,
                nodes: (0..2).map(standing).collect(),
                signals: HashMap::new(),
                trails: HashMap::new(),
            }
        };
        let before = facts(self.started);
        self.run.round(&before);
        for (position, _) in std::mem::take(&mut self.run.changes.tasks) {
            self.run.deploying(position, before.now);
            self.started += 1;
        }
        self.run.conclude(&facts(self.started));
        self.run.stack.status
    }

    fn status(&self, name: &str) -> StackStatus {
        self.run.records.named(name).unwrap().status
    }
}

#[test]
fn a_conditions_clock_waits_for_the_server_that_has_its_handle() {
    let mut rounds = Rounds::new(TEMPLATE, None);
    rounds.at(0, 0);
    assert_eq!((rounds.started, rounds.status("Config")), (2, InitComplete));
    rounds.at(10, 1);
    assert_eq!((rounds.at(1000, 1), rounds.status("Ready")), (CreateInProgress, CreateInProgress));
    rounds.at(1001, 2);
    assert_eq!(rounds.status("Config"), CreateComplete);
    assert_eq!(rounds.at(1060, 2), CreateInProgress);
    assert_eq!(rounds.at(1061, 2), CreateFailed);
}

#[test]
fn a_condition_has_all_its_time_again_after_an_outage() {
    let mut rounds = Rounds::new(TEMPLATE, None);
    rounds.at(0, 0);
    rounds.at(1, 2);
    rounds.run.restart_clocks(THEN + SignedDuration::from_secs(1000));
    assert_eq!(rounds.at(1059, 2), CreateInProgress);
    assert_eq!(rounds.at(1060, 2), CreateFailed);
}

#[test]
fn a_server_that_waits_for_the_condition_does_not_stop_its_clock() {
    let mut rounds = Rounds::new(&TEMPLATE.replace("  Worker:\n", "  Worker:\n    DependsOn: Ready\n"), None);
    rounds.at(0, 0);
    rounds.at(1, 1);
    assert_eq!((rounds.at(61, 1), rounds.status("Worker")), (CreateFailed, InitComplete));
}

#[test]
fn a_stack_that_has_run_out_of_time_starts_no_server() {
    let mut rounds = Rounds::new(TEMPLATE, Some(1));
    assert_eq!(rounds.at(60, 0), CreateFailed);
    assert_eq!((rounds.run.stack.reason.as_str(), rounds.started), ("Timed out after 1 min", 0));
}
