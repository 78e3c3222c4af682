//! What an update keeps, changes in place, and works out on the way.

use serde_json::json;
use undercroft_model::Action;

use super::rig::{Rig, changes, hot, image, refusal, rewriting, setting, sources};
use crate::Update;

const SERVER: &str = "
resources:
  one:
    type: OS::Nova::Server
    properties:
      image: v1
      flavor: baremetal
";

#[tokio::test]
async fn what_means_the_same_erases_nothing() {
    let rig = Rig::with(1, &hot(SERVER)).await;
    rig.import(image("v1", "imported again")).await;
    assert!(changes(&rig.update(setting(json!({}))).await).is_empty());
    let spelled =
        "      user_data: ''\n      user_data_format: HEAT_CFNTOOLS\n      networks: [{network: ctlplane}]
      name: other\n    metadata: {own: {get_attr: [one, first_address]}}";
    assert_eq!(changes(&rig.update(rewriting(&(hot(SERVER) + spelled))).await), ["change one"]);
    assert_eq!(rig.version("one").await.metadata.unpack(), json!({"own": "198.18.0.10"}));
    assert!(rig.log().is_empty());
}

#[tokio::test]
async fn a_replacement_spreads_to_a_server_that_was_told_the_old_address() {
    let follower = "      image_update_policy: REPLACE
  two:
    type: OS::Nova::Server
    properties: {image: v2, flavor: baremetal, user_data: {get_attr: [one, first_address]}}";
    let template = hot(SERVER) + follower;
    let rig = Rig::with(3, &template).await;
    let plan = rig
        .plan(Update { max_unavailable: Some(2), ..rewriting(&template.replace("v1", "v2")) })
        .await
        .unwrap();
    let said = |at: usize| {
        let planned = &plan.resources[at];
        (planned.causes.join(","), planned.server.clone().unwrap().node, planned.erases.clone().unwrap())
    };
    assert_eq!(said(0), ("image".into(), "n2".into(), "n0".into()));
    assert_eq!(said(1), ("user_data".into(), "n0".into(), "n1".into()));
}

#[tokio::test]
async fn a_value_from_a_signal_may_erase_and_does_not_if_it_is_unchanged() {
    let template = hot("
parameters: {count: {type: number, default: 2}}
resources:
  handle: {type: OS::Heat::WaitConditionHandle}
  first:
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      resource_def:
        type: OS::Nova::Server
        properties: {image: v1, flavor: baremetal, user_data: {get_attr: [handle, endpoint]}}
  ready:
    type: OS::Heat::WaitCondition
    depends_on: first
    properties: {handle: {get_resource: handle}, timeout: 60, count: {get_param: count}}
  second:
    type: OS::Nova::Server
    properties: {image: v1, flavor: baremetal, user_data: {get_attr: [ready, data]}}
");
    let rig = Rig::with(4, &template).await;
    let told = rig.version("second").await.server().unwrap().user_data.clone();
    assert_eq!(told.as_deref(), Some(r#"{"1":"hello","2":"hello"}"#));
    assert!(changes(&rig.update(setting(json!({}))).await).is_empty());

    let plan = rig.update(setting(json!({"count": 1}))).await;
    let second = plan.erasures().next().unwrap();
    assert_eq!((second.action, second.uncertain), (Action::Replace, true));
    assert!(rig.log().is_empty());
    assert_eq!(rig.edit_node("n3", |_| {}).await.stack, None, "the spare is given back");
}

#[tokio::test]
async fn an_update_keeps_what_it_does_not_mention() {
    let template = hot("
parameters:
  a: {type: string, default: default}
  b: {type: string, default: default}
  fixed: {type: string, default: x, immutable: true}
outputs: {both: {value: [{get_param: a}, {get_param: b}]}}");
    let rig = Rig::with(0, &template).await;
    let environment = |text| Update { sources: sources(&[("e.env", text)]), ..setting(json!({})) };
    rig.update(setting(json!({"a": "given", "b": "given"}))).await;
    rig.update(environment("parameters: {b: newer}")).await;
    assert_eq!(rig.output("both").await, json!(["given", "newer"]));
    rig.update(Update { clear_parameters: vec!["b".into()], ..setting(json!({})) }).await;
    assert_eq!(rig.output("both").await, json!(["given", "default"]));
    assert!(refusal(rig.plan(setting(json!({"fixed": "y"}))).await).contains("immutable"));
    rig.update(environment("parameters: {fixed: x}")).await;
    rig.update(rewriting(&template.replace("  fixed:", "#"))).await;
    rig.update(Update { keep_existing: false, ..rewriting(&template) }).await;
    assert_eq!(rig.output("both").await, json!(["default", "default"]));
}

const GROUP: &str = "
HeatTemplateFormatVersion: '2012-12-12'
Parameters: {Size: {Type: Number, Default: 2}, Image: {Type: String, Default: v1}}
Resources:
  Launch:
    Type: AWS::AutoScaling::LaunchConfiguration
    Properties: {ImageId: {Ref: Image}, InstanceType: baremetal}
    Metadata: {image: {Ref: Image}}
  Group:
    Type: OS::Heat::InstanceGroup
    Properties: {LaunchConfigurationName: {Ref: Launch}, Size: {Ref: Size}, AvailabilityZones: [nova]}
Outputs: {List: {Value: {Fn::GetAtt: [Group, InstanceList]}}}
";

#[tokio::test]
async fn an_instance_group_gives_a_new_configuration_to_new_members_and_drops_its_oldest() {
    let rig = Rig::with(3, GROUP).await;
    rig.update(setting(json!({"Size": 3, "Image": "v2"}))).await;
    assert_eq!(rig.version("Group/0").await.metadata.unpack(), json!({"image": "v2"}));
    rig.update(setting(json!({"Size": 2}))).await;
    assert_eq!(rig.log(), ["n2 deploy v2", "n0 wipe"]);
    assert_eq!(rig.output("List").await, "198.18.0.11,198.18.0.12");

    let rolling = GROUP.replace("Group\n    Prop", "Group\n    UpdatePolicy: {RollingUpdate: {}}\n    Prop");
    let plan = rig.plan(rewriting(&rolling)).await.unwrap();
    assert_eq!(changes(&plan), ["replace Group/1", "change Group"]);
}

#[tokio::test]
async fn a_resource_group_remembers_whom_it_has_removed() {
    let group = |policy: &str| {
        hot(&format!(
            "
resources:
  g:
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      removal_policies: [{policy}]
      resource_def: {{type: OS::Heat::Value, properties: {{value: 'v%index%'}}}}
outputs: {{all: {{value: [{{get_attr: [g, attributes, value]}}, {{get_attr: [g, resource.2.value]}}]}}}}"
        ))
    };
    let rig = Rig::with(0, &group("")).await;
    let slip = rig.plan(rewriting(&group("{resource_list: [web-0]}"))).await.unwrap();
    assert!(slip.warnings[0].contains("no member's number"));
    rig.update(rewriting(&group("{resource_list: [g/0]}"))).await;
    assert!(!changes(&rig.update(rewriting(&group(""))).await).contains(&"create g/0".into()));
    assert_eq!(rig.output("all").await, json!([{"1": "v1", "2": "v2"}, "v2"]));
}

#[tokio::test]
async fn a_retained_server_leaves_the_stack_running() {
    let rig = Rig::with(1, &(hot(SERVER) + "    deletion_policy: Retain")).await;
    assert_eq!(rig.update(rewriting(&hot(""))).await.erasures().count(), 0);
    assert_eq!((rig.log(), rig.edit_node("n0", |_| {}).await.stack), (vec![], None));
}

#[tokio::test]
async fn a_nested_stacks_shape_may_depend_on_an_address() {
    let root =
        hot(SERVER) + "  inner: {type: inner.yaml, properties: {peer: {get_attr: [one, first_address]}}}";
    let inner = hot(
        "parameters: {peer: {type: string}}\nconditions: {wanted: {not: {equals: [{get_param: peer}, '']}}}",
    ) + SERVER
        + "    condition: wanted";
    let mut rig = Rig::new(2).await;
    rig.create(sources(&[("t.yaml", &root), ("inner.yaml", &inner)])).await.unwrap();
    assert_eq!(rig.log(), ["n0 deploy v1", "n1 early", "n1 deploy v1"]);
    assert!(changes(&rig.update(setting(json!({}))).await).is_empty());
    rig.delete().await;
}

#[tokio::test]
async fn a_rescued_node_is_neither_rebuilt_nor_erased_unasked_and_does_not_hold_up_a_delete() {
    let rig = Rig::with(1, &hot(SERVER)).await;
    rig.edit_node("n0", |node| node.state = undercroft_model::ProvisionState::Rescue).await;
    assert!(changes(&rig.update(setting(json!({}))).await).is_empty());
    let rebuild = rewriting(&hot(SERVER).replace("v1", "v2"));
    assert!(refusal(rig.plan(rebuild).await).contains("n0 is in state rescue"));
    let removal = rig.plan(rewriting(&hot("resources: {}"))).await.unwrap();
    assert_eq!(removal.erasures().count(), 1);
    rig.delete().await;
    assert_eq!(rig.log(), ["n0 wipe"]);
}
