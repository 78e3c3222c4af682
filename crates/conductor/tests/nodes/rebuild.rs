//! Rebuilds, protection, and the record of the ephemeral partition.

use std::time::Duration;

use serde_json::json;
use undercroft_conductor::{Deployment, Request, Settings, check_preserving, runs_new_system};
use undercroft_model::PowerState::On;
use undercroft_model::ProvisionState::{Active, Available, DeployFailed};
use undercroft_model::agent::{Deploy, Status, Task};
use undercroft_model::{Digest, Disk, Fault, Image, ImageTable, Layout, Volume};
use uuid::Uuid;

use crate::rig::{ADDRESS, Rig, deployment, done};

const MIB: u64 = 1 << 20;
const EPHEMERAL: Volume = Volume::Ephemeral { bytes: 100 * MIB };

fn layout(cleared: bool) -> Layout {
    let disk = json!({"name": "/dev/sda", "bytes": 201 * MIB, "sector_size": 512, "rotational": true});
    let ephemeral = json!([{"start": 100 * MIB, "end": 200 * MIB}]);
    serde_json::from_value(json!({"disk": disk, "ephemeral": ephemeral, "cleared": cleared})).unwrap()
}

fn with_ephemeral(preserve_ephemeral: bool) -> Box<Deployment> {
    Box::new(Deployment { volumes: vec![EPHEMERAL], preserve_ephemeral, ..deployment() })
}

fn failed(fault: Option<Fault>) -> Status {
    Status::Failed { message: "it broke".into(), fault, cause: None }
}

fn as_deploy(task: Task) -> Deploy {
    let Task::Deploy(deploy) = task else { panic!("a wipe was ordered") };
    deploy
}

async fn active() -> Rig {
    let rig = Rig::start(Settings::default()).await;
    rig.play(Request::Deploy(with_ephemeral(false)), [Status::Layout { layout: layout(true) }, done()]).await;
    rig
}

#[tokio::test]
async fn the_layout_outlasts_a_failed_rebuild_and_a_restart_and_goes_with_the_wipe() {
    let mut rig = active().await;
    rig.play(Request::Rebuild(with_ephemeral(true)), [failed(Some(Fault::Disk))]).await;
    assert_eq!(rig.reaches(DeployFailed).await.fault, Some(Fault::Disk));
    rig.restart().await;

    let again = as_deploy(rig.play(Request::Rebuild(with_ephemeral(true)), [done()]).await);
    assert_eq!((again.previous, again.preserved), (Some(layout(true)), layout(true).ephemeral));
    let node = rig.reaches(Active).await;
    assert!(runs_new_system(&node) && node.fault.is_none() && node.address.map(Into::into) == Some(ADDRESS));

    let erasing = as_deploy(rig.play(Request::Rebuild(with_ephemeral(false)), [done()]).await);
    assert!(erasing.preserved.is_empty() && erasing.keep_disk);

    let wipe = rig.play(Request::Undeploy, [done()]).await;
    assert!(matches!(wipe, Task::Wipe(wipe) if wipe.layout.is_some()));
    assert_eq!(rig.reaches(Available).await.layout, None);
}

#[tokio::test]
async fn a_partition_that_was_never_cleared_is_not_preserved() {
    let rig = Rig::start(Settings::default()).await;
    let reports = [Status::Layout { layout: layout(false) }, failed(None)];
    rig.play(Request::Deploy(with_ephemeral(true)), reports).await;
    assert!(as_deploy(rig.play(Request::Deploy(with_ephemeral(true)), [done()]).await).preserved.is_empty());
}

#[tokio::test]
async fn a_rebuild_that_cannot_work_is_refused_with_the_node_still_running() {
    let rig = active().await;
    let node = rig.reaches(Active).await;
    assert_eq!(check_preserving(&node, 92 * MIB, &[EPHEMERAL]), Ok(()));
    assert!(check_preserving(&node, 92 * MIB + 1, &[EPHEMERAL]).unwrap_err().contains("overlap"));

    let gpt = ImageTable::Gpt { free_entries: 9, sector_size: 512 };
    for (table, mib, preserve, cause) in [
        (gpt, 93, true, "would overlap"),
        (gpt, 93, false, "the root disk would be"),
        (ImageTable::Gpt { free_entries: 9, sector_size: 4096 }, 1, false, "4096-byte sectors"),
        (ImageTable::None, 1, false, "no partition table"),
        (ImageTable::Mbr { free_entries: 1 }, 1, false, "an MBR holds four"),
    ] {
        let (name, format, created_at) = ("image".into(), "raw".into(), Default::default());
        let image = Image {
            name,
            digest: Digest::of(b""),
            format,
            bytes: mib * MIB,
            stored_bytes: 1,
            table,
            created_at,
        };
        let mut writer = rig.store.write().await.unwrap();
        writer.put_entry(&image).await.unwrap();
        writer.commit().await.unwrap();
        let error = rig.try_to(Request::Rebuild(with_ephemeral(preserve))).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(rig.until(|_| true).await, node);
}

#[tokio::test]
async fn a_protected_node_is_neither_rebuilt_nor_undeployed() {
    let rig = active().await;
    rig.change(|node| (node.protected, node.protected_reason) = (true, Some("the database".into()))).await;
    for request in [Request::Rebuild(with_ephemeral(true)), Request::Undeploy] {
        assert!(rig.try_to(request).await.unwrap_err().to_string().contains("is protected (the database)"));
    }
}

#[tokio::test]
async fn a_rebuild_cuts_no_power_through_another_machines_bmc() {
    let rig = active().await;
    *rig.machine.uuid.lock() = Uuid::from_u128(0xfedc_ba98_7654_3211);
    rig.ask(Request::Rebuild(with_ephemeral(true))).await;
    assert_eq!(rig.reaches(DeployFailed).await.fault, Some(Fault::Bmc));
    assert_eq!((*rig.machine.power.lock(), rig.machine.boots.lock().len()), (On, 2));
}

#[tokio::test]
async fn a_repeated_deploy_tells_the_agent_of_the_last_disk_and_the_flavors_size() {
    let rig = Rig::start(Settings::default()).await;
    rig.play(Request::Deploy(with_ephemeral(false)), [Status::Layout { layout: layout(true) }, failed(None)])
        .await;
    let again = Deployment { least_bytes: 150 * MIB, ..deployment() };
    let again = as_deploy(rig.play(Request::Deploy(Box::new(again)), [done()]).await);
    assert_eq!((again.previous, again.keep_disk, again.least_bytes), (Some(layout(true)), false, 150 * MIB));
}

#[tokio::test]
async fn hints_that_the_last_report_contradicts_are_refused_with_the_node_still_running() {
    let rig = active().await;
    let other = Disk { name: "/dev/sdb".into(), bytes: 900 * MIB, ..layout(true).disk };
    rig.change(|node| node.hardware.as_mut().unwrap().disks = vec![layout(true).disk, other]).await;
    for (hints, cause) in [
        (json!({"serial": "none"}), "match 0 disks"),
        (json!({"name": "/dev/sdb"}), "the partition to preserve is on /dev/sda"),
    ] {
        rig.change(|node| node.settings.properties.root_device = serde_json::from_value(hints).unwrap())
            .await;
        let error = rig.try_to(Request::Rebuild(with_ephemeral(true))).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(rig.node().await.state, Active);
}

#[tokio::test]
async fn a_system_whose_data_is_kept_is_asked_to_shut_down_and_cut_off_if_it_does_not() {
    let rig = Rig::start(Settings { soft_off_timeout: Duration::from_secs(1), ..Settings::default() }).await;
    rig.play(Request::Deploy(with_ephemeral(false)), [Status::Layout { layout: layout(true) }, done()]).await;
    for (preserve, deaf, asked) in [(false, false, 0), (true, false, 1), (true, true, 2)] {
        *rig.machine.deaf.lock() = deaf;
        rig.play(Request::Rebuild(with_ephemeral(preserve)), [done()]).await;
        assert_eq!((rig.node().await.state, *rig.machine.soft_offs.lock()), (Active, asked));
    }
}
