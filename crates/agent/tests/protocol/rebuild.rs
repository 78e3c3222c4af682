//! Ephemeral partitions, and whose fault a failure is.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use undercroft_model::agent::{Deploy, Task, Wipe};
use undercroft_model::{Disk, Layout, Volume};

use crate::{Bench, machine_with, order};

const DATA_AT: usize = 17 << 20;

fn with_ephemeral(bench: &Bench, serial: &str) -> Deploy {
    Deploy { volumes: vec![Volume::Ephemeral { bytes: 2 << 20 }], ..bench.task(serial) }
}

/// Deploys to disk b, and fills its ephemeral partition.
async fn in_use(bench: &Bench) -> Layout {
    bench.run(order(Task::Deploy(with_ephemeral(bench, "b")))).await;
    let layouts = std::mem::take(&mut bench.script().layouts);
    assert_eq!(Vec::from_iter(layouts.iter().map(|layout| layout.cleared)), [false, true]);
    let disk = File::options().write(true).open(bench.path("b")).unwrap();
    disk.write_all_at(&vec![1; 2 << 20], DATA_AT as u64).unwrap();
    layouts[1].clone()
}

#[tokio::test]
async fn nothing_is_written_until_the_server_has_the_layout() {
    let bench = Bench::new();
    bench.script().refuse_layouts = true;
    let reports = bench.run(order(Task::Deploy(with_ephemeral(&bench, "b")))).await;
    assert!(reports[1].contains("status 409") && bench.untouched("b"), "{reports:?}");
}

#[tokio::test]
async fn a_preserving_rebuild_keeps_to_its_disk_and_spares_the_data() {
    let bench = Bench::new();
    let layout = in_use(&bench).await;
    let rebuild = Deploy {
        previous: Some(layout.clone()),
        preserved: layout.ephemeral.clone(),
        ..with_ephemeral(&bench, "a")
    };
    let reports = bench.run(order(Task::Deploy(rebuild.clone()))).await;
    assert!(reports[0].contains("does not hold the ephemeral partition"), "{reports:?}");

    let reports = bench.run(order(Task::Deploy(Deploy { root_device: [].into(), ..rebuild }))).await;
    assert!(reports[1].contains("to b, sparing the ephemeral data"), "{reports:?}");
    assert!(bench.script().layouts.iter().all(|reported| *reported == layout));
    assert!(
        fs::read(bench.path("b")).unwrap()[DATA_AT..][..2 << 20] == vec![1; 2 << 20] && bench.untouched("a")
    );
}

#[tokio::test]
async fn a_wipe_reaches_a_recorded_partition_that_no_table_lists() {
    let bench = Bench::new();
    let ephemeral = Vec::from_iter(Some(9 << 20..11 << 20));
    let layout = Layout { disk: bench.disks()[1].clone(), ephemeral, cleared: true, mark: None };
    bench.run(order(Task::Wipe(Wipe { layout: Some(layout), ..Wipe::default() }))).await;
    assert_eq!(["a", "b"].map(|disk| fs::read(bench.path(disk)).unwrap()[9 << 20]), [0xa5, 0]);
}

#[tokio::test]
async fn a_missing_or_broken_disk_is_the_nodes_fault_and_a_large_image_is_not() {
    let bench = Bench::new();
    let huge = Deploy { volumes: vec![Volume::Ephemeral { bytes: 1 << 30 }], ..bench.task("a") };
    for task in [huge.clone(), Deploy { root_device: [].into(), ..huge }] {
        let reports = bench.run(order(Task::Deploy(task))).await;
        assert!(reports.last().unwrap().starts_with("failed "), "{reports:?}");
    }
    let reports = bench.run_with_disks(bench.deploy(1, "a"), &[0, 0]).await;
    assert!(reports[0].starts_with("disk fault the agent found no disks"), "{reports:?}");

    fs::remove_file(bench.path("a")).unwrap();
    let reports = bench.run([bench.deploy(1, "a")]).await;
    assert!(reports[1].starts_with("disk fault cannot open a"), "{reports:?}");
}

#[tokio::test]
async fn twin_disks_that_swap_names_are_told_apart_by_the_mark() {
    for serial in [None, Some("same".to_owned())] {
        let bench = Bench::new();
        let twins = bench.disks().map(|disk| Disk { serial: serial.clone(), ..disk });
        let first = Deploy { root_device: [].into(), ..with_ephemeral(&bench, "") };
        bench.run_on(machine_with(&twins), order(Task::Deploy(first.clone()))).await;
        let layout = bench.script().layouts[1].clone();
        crate::sh(bench.dir.path(), "mv a c; mv b a; mv c b");

        let rebuild =
            |layout| order(Task::Deploy(Deploy { previous: Some(layout), keep_disk: true, ..first.clone() }));
        for _ in 0..2 {
            let reports = bench.run_on(machine_with(&twins), rebuild(layout.clone())).await;
            assert!(reports[1].contains("config drive to b;"), "{reports:?}");
        }
        let reports = bench.run_on(machine_with(&twins[..1]), rebuild(layout.clone())).await;
        assert!(reports[0].contains("which is not there"), "{reports:?}");
        let reports = bench.run_on(machine_with(&twins), rebuild(Layout { mark: None, ..layout })).await;
        assert!(reports[0].contains("cannot tell which of a, b"), "{reports:?}");
        assert!(bench.untouched("a"));
    }
}

#[tokio::test]
async fn a_deploy_to_another_disk_leaves_the_old_one_unbootable() {
    let bench = Bench::new();
    let moved = Deploy { previous: Some(in_use(&bench).await), keep_disk: true, ..bench.task("a") };
    let reports = bench.run_on(machine_with(&bench.disks()[..1]), order(Task::Deploy(moved.clone()))).await;
    assert!(reports[0].contains("may boot if it returns") && reports[2].starts_with("done"), "{reports:?}");

    bench.run(order(Task::Deploy(moved))).await;
    let has_drive = |disk| undercroft_disk::read_config_drive(&bench.path(disk)).is_ok();
    assert!(has_drive("a") && !has_drive("b"));
}

#[tokio::test]
async fn an_old_disk_that_is_spared_or_shared_is_not_wiped() {
    let bench = Bench::new();
    let moved = Deploy { previous: Some(in_use(&bench).await), ..bench.task("a") };
    let sparing = Deploy { spare: vec![bench.task("b").root_device], ..moved.clone() };
    for (task, script) in [(sparing, "true"), (moved, "sgdisk -t1:fb00 b")] {
        crate::sh(bench.dir.path(), script);
        let before = fs::read(bench.path("b")).unwrap();
        let reports = bench.run(order(Task::Deploy(task))).await;
        assert!(reports[1].starts_with("step not wiping b") && reports[2].starts_with("done"), "{reports:?}");
        assert!(fs::read(bench.path("b")).unwrap() == before);
    }
}

#[tokio::test]
async fn an_unchanged_name_hint_follows_its_disk_when_names_swap() {
    let bench = Bench::new();
    let mut layout = in_use(&bench).await;
    let root_device = [("name".into(), layout.disk.name.as_str().into())].into();
    let rebuild = Deploy { root_device, keep_disk: true, ..bench.task("") };
    crate::sh(bench.dir.path(), "mv a c; mv b a; mv c b");
    let [a, b] = bench.disks();
    let swapped = [Disk { name: a.name.clone(), ..b.clone() }, Disk { name: b.name, ..a }];
    for _ in 0..2 {
        let task = Task::Deploy(Deploy { previous: Some(layout), ..rebuild.clone() });
        let reports = bench.run_on(machine_with(&swapped), order(task)).await;
        assert!(reports[1].contains("config drive to a;") && bench.untouched("b"), "{reports:?}");
        layout = bench.script().layouts.last().unwrap().clone();
    }
}
