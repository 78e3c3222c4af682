//! What the store promises, whichever database is under it.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::json;
use sqlx::{Connection, Row};
use undercroft_model::{
    Allocation, AuditEntry, CTLPLANE, Caller, Event, EventKind, EventSink, Fault, Flavor, MacAddr, Network,
    Node, Port, PortGroup, PowerState, ProvisionState, Record, Role, Stack, StackEvent, StackStatus,
};
use undercroft_store::{Error, Member, Recorder, SiteKey, Store, Work};
use uuid::Uuid;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 9);
pub(crate) const THEN: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub(crate) fn member(name: &str) -> Member {
    Member { name: name.into(), id: Uuid::nil(), groups: vec![String::new()] }
}

pub(crate) async fn open(url: &str) -> Store {
    Store::open(url, SiteKey::new(b"site")).await.unwrap()
}

pub(crate) fn node(name: &str, bmc: &str, macs: &[u8]) -> Node {
    let settings = json!({
        "name": name, "driver": "ipmi", "extra": {"rack": "é\0"},
        "driver_info": {"ipmi_address": bmc, "ipmi_password": "hunter2"},
    });
    let mut node = Node::new(Uuid::new_v4(), serde_json::from_value(settings).unwrap(), THEN);
    for last in macs {
        let mac = MacAddr([2, 0, 0, 0, 0, *last]);
        node.ports.push(Port::new(node.id, mac, true, THEN));
    }
    node
}

fn ctlplane() -> Network {
    let cidr = "198.18.0.0/24".parse().unwrap();
    let (pools, dns, ntp) = Default::default();
    Network {
        name: CTLPLANE.into(),
        cidr,
        pools,
        gateway: None,
        dns,
        ntp,
        mtu: 1500,
        external: false,
        vlan: None,
        physical_network: None,
        racks: Vec::new(),
    }
}

pub(crate) fn stack() -> Stack {
    Stack {
        id: Uuid::new_v4(),
        name: "overcloud".into(),
        project: "admin".into(),
        description: String::new(),
        status: StackStatus::CreateInProgress,
        reason: String::new(),
        timeout_mins: None,
        tags: Vec::new(),
        created_at: THEN,
        updated_at: None,
    }
}

pub(crate) async fn nodes_come_back_whole_after_reopening(url: &str) {
    let store = open(url).await;
    let (mut first, second) = (node("z", "bmc1", &[9, 1]), node("a", "bmc2", &[]));
    let mut writer = store.write().await.unwrap();
    writer.put_entry(&ctlplane()).await.unwrap();
    writer.add_node(&first).await.unwrap();
    writer.add_node(&second).await.unwrap();
    writer.reserve_address(CTLPLANE, ADDRESS, first.id).await.unwrap();
    (first.state, first.power, first.address) =
        (ProvisionState::DeployWait, Some(PowerState::On), Some(ADDRESS));
    (first.fault, first.protected, first.protected_reason) = (Some(Fault::Disk), true, Some("data".into()));
    let disk = json!({"name": "/dev/sda", "bytes": 9, "sector_size": 512, "rotational": true});
    let layout = json!({"disk": disk, "ephemeral": [{"start": 1, "end": 2}], "cleared": true});
    first.layout = serde_json::from_value(layout).unwrap();
    (first.media, first.findings.discovered) = (Some(Uuid::new_v4()), true);
    for (node, shown) in [(first.id, "old"), (first.id, "login:\0"), (Uuid::new_v4(), "of no node")] {
        writer.put_console(node, shown).await.unwrap();
    }
    writer.save_node(&mut first).await.unwrap();
    first.ports[1].physical_network = Some("storage".into());
    writer.save_port(&first.ports[1]).await.unwrap();
    writer.commit().await.unwrap();
    store.close().await;

    let mut reader = open(url).await.read().await.unwrap();
    first.updated_at = Timestamp::from_millisecond(first.updated_at.unwrap().as_millisecond()).ok();
    assert_eq!(reader.nodes().await.unwrap(), [first.clone(), second]);
    assert_eq!(reader.console(first.id).await.unwrap().as_deref(), Some("login:\0"));
    assert_eq!(reader.node_with_mac(first.ports[1].mac).await.unwrap(), Some(first));
    assert_eq!(reader.find_node("no\0body").await.unwrap(), None);
}

pub(crate) async fn names_macs_bmcs_and_addresses_are_unique(url: &str) {
    let store = open(url).await;
    let (first, second) = (node("a", "bmc1", &[1]), node("b", "bmc2", &[2]));
    let mut writer = store.write().await.unwrap();
    writer.put_entry(&ctlplane()).await.unwrap();
    writer.add_node(&first).await.unwrap();
    writer.add_node(&second).await.unwrap();
    writer.reserve_address(CTLPLANE, ADDRESS, first.id).await.unwrap();
    assert!(matches!(writer.reserve_address(CTLPLANE, ADDRESS, second.id).await, Err(Error::Conflict(_))));
    writer.commit().await.unwrap();

    for (clash, message) in [
        (node("a", "bmc3", &[]), "a node named a exists already"),
        (node("c", "BMC1", &[]), "node c: the BMC ipmi://bmc1:623 belongs to node a"),
        (node("c", "bmc3", &[2]), "the MAC 02:00:00:00:00:02 belongs to node b"),
    ] {
        assert_eq!(store.write().await.unwrap().add_node(&clash).await.unwrap_err().to_string(), message);
    }

    let mut writer = store.write().await.unwrap();
    assert_eq!(writer.nodes().await.unwrap().len(), 2, "a dropped transaction leaves nothing");
    writer.delete_node(first.id).await.unwrap();
    assert!(writer.reserved_addresses(CTLPLANE).await.unwrap().is_empty());
    writer.add_node(&node("a", "bmc1", &[1])).await.unwrap();
}

pub(crate) async fn secrets_are_sealed_under_the_site_key(url: &str) {
    let (store, stack) = (open(url).await, stack());
    let mut writer = store.write().await.unwrap();
    writer.add_node(&node("a", "bmc", &[])).await.unwrap();
    writer.add_stack(&stack, &"hunter2").await.unwrap();
    writer.put_resource(stack.id, "Key", "id", None, &"hunter2").await.unwrap();
    writer.put_signal(stack.id, "Handle", "id", &"hunter2").await.unwrap();
    writer.start_operation(Work::Stack, stack.id, &"hunter2").await.unwrap();
    writer.commit().await.unwrap();

    let mut raw = sqlx::AnyConnection::connect(url).await.unwrap();
    for table in ["node", "stack", "resource", "signal", "operation"] {
        let query = sqlx::query(sqlx::AssertSqlSafe(format!("SELECT * FROM {table}")));
        let row = query.fetch_one(&mut raw).await.unwrap();
        let texts: String =
            (0..row.len()).filter_map(|column| row.try_get::<String, _>(column).ok()).collect();
        assert!(texts.contains("1:") && !texts.contains("hunter2"), "{table}: {texts}");
    }
    assert!(matches!(Store::open(url, SiteKey::new(b"other")).await, Err(Error::WrongKey)));
}

pub(crate) async fn a_lease_ends_when_its_work_is_claimed_again(url: &str) {
    let store = open(url).await;
    store.join(member("a")).await.unwrap();
    let subject = Uuid::new_v4();
    let mut writer = store.write().await.unwrap();
    writer.start_operation(Work::Node, subject, &1).await.unwrap();
    writer.commit().await.unwrap();

    assert_eq!(store.claim(Work::Stack, &store.term()).await.unwrap(), []);
    let old = store.claim(Work::Node, &store.term()).await.unwrap()[0];
    assert_eq!(store.claim(Work::Node, &store.term()).await.unwrap(), [], "it is taken");
    let restarted = open(url).await;
    restarted.join(member("a")).await.unwrap();
    let new = restarted.claim(Work::Node, &restarted.term()).await.unwrap()[0];
    assert_eq!((new.operation, new.epoch), (old.operation, old.epoch + 1));

    let mut writer = store.write().await.unwrap();
    assert!(writer.save_operation(old, &2).await.is_err());
    assert!(writer.end_operation(old).await.is_err());
    assert_eq!(writer.leased::<i32>(old).await.unwrap(), None);
    writer.save_operation(new, &3).await.unwrap();
    assert_eq!(writer.leased(new).await.unwrap(), Some(3));
    writer.commit().await.unwrap();
}

pub(crate) async fn writers_in_two_processes_take_turns(url: &str) {
    async fn count_up(store: Store) {
        for _ in 0..20 {
            let mut writer = store.write().await.unwrap();
            let mut flavor: Flavor = writer.entry("baremetal").await.unwrap().unwrap();
            flavor.cpus += 1;
            writer.put_entry(&flavor).await.unwrap();
            writer.commit().await.unwrap();
        }
    }
    let (one, two) = (open(url).await, open(url).await);
    tokio::join!(count_up(one.clone()), count_up(two));
    assert_eq!(one.read().await.unwrap().entries::<Flavor>().await.unwrap()[0].cpus, 40);
}

pub(crate) async fn catalog_and_timeline_keep_their_order(url: &str) {
    let store = open(url).await;
    let mut writer = store.write().await.unwrap();
    let flavor = Flavor { name: "Big".into(), ..Flavor::default() };
    writer.add_entry(&flavor).await.unwrap();
    assert!(matches!(writer.add_entry(&flavor).await, Err(Error::Conflict(_))));
    let names: Vec<String> = writer.entries::<Flavor>().await.unwrap().into_iter().map(|f| f.name).collect();
    assert_eq!(names, ["Big", "baremetal"]);
    writer.commit().await.unwrap();

    let (recorder, node) = (Recorder::start(store.clone()), Uuid::new_v4());
    for (owner, message) in [(Some(node), "one"), (None, "stranger"), (Some(node), "t\0o")] {
        recorder.record(Event::now(owner, EventKind::Step, message));
    }
    recorder.flush().await;
    let mut reader = store.read().await.unwrap();
    let events = reader.timeline(node, 0, 10).await.unwrap();
    assert_eq!(events.iter().map(|(_, event)| &event.message).collect::<Vec<_>>(), ["one", "t\u{fffd}o"]);
    assert_eq!(reader.timeline(node, events[0].0, 10).await.unwrap(), events[1..]);
}

pub(crate) async fn a_deleted_stack_frees_its_name_and_keeps_its_events(url: &str) {
    let (store, old) = (open(url).await, stack());
    let event = |resource: &str| StackEvent {
        id: Uuid::new_v4(),
        at: THEN,
        resource: resource.into(),
        physical_id: String::new(),
        status: StackStatus::CreateComplete,
        reason: String::new(),
    };
    let events = [event("one"), event("two")];
    let mut writer = store.write().await.unwrap();
    writer.add_stack(&old, &"template").await.unwrap();
    writer.add_stack_events(old.id, &events).await.unwrap();
    writer.put_resource(old.id, "Key", "AKID", None, &7).await.unwrap();
    writer.put_resource(old.id, "Server", "uuid", Some(Uuid::new_v4()), &8).await.unwrap();
    assert_eq!(writer.servers(old.id, |record: i32| record).await.unwrap(), [8]);
    assert_eq!(writer.physical_resource("AKID").await.unwrap(), Some((old.id, 7)));
    assert_eq!(writer.put_signal(old.id, "Handle", "a", &1).await.unwrap(), 1);
    assert_eq!(writer.put_signal(old.id, "Handle", "a", &2).await.unwrap(), 1);
    assert_eq!(writer.signals(old.id).await.unwrap(), [("Handle".to_owned(), 2)]);
    assert!(matches!(writer.add_stack(&stack(), &"template").await, Err(Error::Conflict(_))));

    writer.empty_stack(old.id).await.unwrap();
    assert_eq!(writer.stacks().await.unwrap(), []);
    assert_eq!(writer.physical_resource::<i32>("AKID").await.unwrap(), None);
    assert_eq!(writer.stack_events(old.id, None).await.unwrap(), events);
    assert_eq!(writer.stack_events(old.id, Some(events[0].id)).await.unwrap(), events[1..]);
    writer.add_stack(&stack(), &"template").await.unwrap();
}

pub(crate) async fn a_database_is_examined_and_counted(url: &str) {
    use prometheus::core::Collector;
    use undercroft_store::Condition;

    let key = |text: &str| SiteKey::new(text.as_bytes());
    for _ in 0..2 {
        assert_eq!(Store::examine(url, None).await.unwrap(), Condition::Empty);
    }
    let store = Store::open(url, key("ours")).await.unwrap();
    assert_eq!(Store::examine(url, Some(key("ours"))).await.unwrap(), Condition::Sound);
    assert!(matches!(Store::examine(url, Some(key("other"))).await, Err(Error::WrongKey)));

    let mut writer = store.write().await.unwrap();
    writer.add_node(&node("n1", "bmc1", &[1])).await.unwrap();
    writer.commit().await.unwrap();
    let families = Vec::from_iter(store.census().await.unwrap().iter().flat_map(Collector::collect));
    let nodes = prometheus::TextEncoder::new().encode_to_string(&families[..1]).unwrap();
    assert!(nodes.contains(r#"{maintenance="false",power="unknown",state="enroll"} 1"#), "{nodes}");

    store.ping().await.unwrap();
    store.close().await;
    assert!(store.ping().await.is_err());
}

pub(crate) async fn an_allocation_ends_with_its_instance_and_a_port_group_with_its_node(url: &str) {
    let mut writer = open(url).await.write().await.unwrap();
    let claim = Record::new(Uuid::new_v4(), None, Allocation::default());
    let new = Node { instance: Some(claim.id), ..node("a", "bmc-a", &[1]) };
    writer.add_node(&new).await.unwrap();
    writer.add_record(&Record { node: Some(new.id), ..claim.clone() }).await.unwrap();
    let group = |name: &str| {
        Record::new(Uuid::new_v4(), Some(new.id), PortGroup { name: Some(name.into()), ..Default::default() })
    };
    let (first, mut second) = (group("z"), group("y"));
    writer.add_record(&first).await.unwrap();
    writer.add_record(&second).await.unwrap();
    assert!(matches!(writer.add_record(&group("z")).await, Err(Error::Conflict(_))));
    second.body.name = None;
    writer.save_record(&mut second).await.unwrap();
    let groups = writer.records_of::<PortGroup>(new.id).await.unwrap();
    assert_eq!(Vec::from_iter(groups.into_iter().map(|group| group.body)), [first.body, second.body]);

    let mut held = writer.node_with_instance(claim.id).await.unwrap().unwrap();
    assert_eq!(held.allocation, Some(claim.id));
    held.instance = None;
    writer.save_node(&mut held).await.unwrap();
    assert_eq!(writer.records::<Allocation>().await.unwrap(), []);
    writer.delete_node(new.id).await.unwrap();
    assert_eq!(writer.find_record::<PortGroup>("z").await.unwrap(), None);
}

pub(crate) async fn a_revocation_and_the_audit_trail_reach_every_server(url: &str) {
    let (one, other) = (open(url).await, open(url).await);
    let caller = Caller { name: "ci".into(), role: Role::Operator };
    let entry = |token: &str| AuditEntry {
        at: THEN,
        token: token.into(),
        peer: ADDRESS.into(),
        method: "PUT".into(),
        path: "/v1/nodes/a/states/power".into(),
        target: (token == "ci").then(|| "power on".into()),
        status: 202,
    };
    let mut writer = one.write().await.unwrap();
    let secret = writer.add_token(&caller, THEN).await.unwrap();
    assert!(matches!(writer.add_token(&caller, THEN).await, Err(Error::Conflict(_))));
    writer.commit().await.unwrap();
    let begun = |token| AuditEntry { status: 0, ..entry(token) };
    let changes_twice = async {
        for _ in 0..2 {
            one.write().await.unwrap().commit().await.unwrap();
            // This is what a crash would leave.
            assert_eq!(
                other.read().await.unwrap().audit_trail(None, 9, 9).await.unwrap(),
                [(1, begun("ci"))]
            );
        }
    };
    one.audited(begun("ci"), changes_twice, |()| 202).await;
    one.audited(begun("admin"), async { drop(one.write().await.unwrap()) }, |()| 202).await;
    one.audited(begun("ci"), async {}, |()| 202).await;

    let mut reader = other.read().await.unwrap();
    assert_eq!(reader.token_with_secret(secret.expose()).await.unwrap().unwrap().caller, caller);
    let mut writer = one.write().await.unwrap();
    assert!(writer.delete_token("ci").await.unwrap());
    writer.commit().await.unwrap();
    assert_eq!(reader.token_with_secret(secret.expose()).await.unwrap(), None);
    assert_eq!(reader.audit_trail(Some("ci"), 9, 9).await.unwrap(), [(3, entry("ci")), (1, entry("ci"))]);
    assert_eq!(reader.audit_trail(None, 3, 1).await.unwrap(), [(2, entry("admin"))]);
    for (cutoff, left) in [(THEN, 3), (Timestamp::MAX, 0)] {
        one.expire_audit_trail(cutoff).await.unwrap();
        assert_eq!(reader.audit_trail(None, 9, 9).await.unwrap().len(), left);
    }
}
