//! Writing less: over an earlier image, after an early write, and an image as it is.

use std::collections::BTreeSet;
use std::fs;

use undercroft_disk::{Cleared, Device, Reuse, read_config_drive};
use undercroft_model::agent::Deploy;

use crate::fixtures::{Bench, MIB, OLD, Source, files, order, patch};

async fn cleared(bench: &Bench, source: &Source, order: &Deploy) -> Cleared {
    let device = Device::open(&bench.path("disk"), 512).unwrap();
    device.prepare(source.manifest.clone(), order, source).await.unwrap().clear().await.unwrap()
}

/// The offsets in MiB of the root image's chunks that were fetched since the last call.
fn fetched(source: &Source) -> Vec<u64> {
    let asked: BTreeSet<_> = std::mem::take(&mut source.asked.lock().unwrap());
    source.digests.iter().filter(|(_, digest)| asked.contains(digest)).map(|(at, _)| at / MIB).collect()
}

#[tokio::test]
async fn a_rebuild_fetches_only_what_differs_from_the_disk_and_not_from_the_last_image() {
    let bench = Bench::new();
    bench.gpt_image().write(&bench.used_disk(40 * MIB), 512).await.unwrap();
    // The new image differs in one chunk. The system has changed another, and written where the image has zeros.
    patch(&bench.path("image"), 4 * MIB + 7, b"new");
    patch(&bench.path("disk"), 6 * MIB + 7, b"log");
    patch(&bench.path("disk"), 9 * MIB, b"data");
    let source = Source::of(&fs::read(bench.path("image")).unwrap());

    let write = cleared(&bench, &source, &order(&[], &[])).await.write(&source, Reuse::Matching, |_| ());
    assert_eq!((write.await.unwrap(), fetched(&source)), (2 * MIB, vec![0, 4, 6]));
    bench.sh(&format!("cmp -i {MIB} -n {} image disk", 11 * MIB));
}

#[tokio::test]
async fn an_early_write_does_not_boot_and_leaves_only_the_table_and_the_config_drive_to_do() {
    let bench = Bench::new();
    let mut source = bench.gpt_image();
    let order = order(&[source.extra(&[7; 3 * MIB as usize], 3 * MIB)], &[]);
    source.deploy(&bench.used_disk(40 * MIB), 512, &order).await.unwrap();
    bench.sh("mv disk whole");

    let disk = bench.used_disk(40 * MIB);
    cleared(&bench, &source, &order).await.write_early(&source, Reuse::Nothing, |_| ()).await.unwrap();
    assert!(!bench.sh("blkid -p disk || true").contains("PTTYPE") && read_config_drive(&disk).is_err());
    fetched(&source);

    cleared(&bench, &source, &order).await.write(&source, Reuse::Root, |_| ()).await.unwrap();
    assert_eq!(fetched(&source), [0]);
    assert!(read_config_drive(&disk).unwrap() == files());
    bench.sh(&format!("cmp -i {MIB} -n {} whole disk", 30 * MIB));
}

#[tokio::test]
async fn a_copy_equals_its_image_on_a_disk_of_any_size_that_holds_it() {
    let bench = Bench::new();
    let source = bench.image("echo 2048,10M | sfdisk image; yes | head -c 1536 >> image");
    let bytes = 12 * MIB + 1536;
    let copy = async |disk_bytes, compares| {
        let disk = if compares { bench.path("disk") } else { bench.used_disk(disk_bytes) };
        Device::open(&disk, 512).unwrap().copy(&source.manifest, compares, &source, |_| ()).await
    };
    for disk_bytes in [bytes, 20 * MIB] {
        assert_eq!(copy(disk_bytes, false).await.unwrap(), 0);
        assert_eq!(fs::metadata(bench.path("disk")).unwrap().len(), disk_bytes);
        bench.sh(&format!("cmp -n {bytes} image disk"));
    }
    // An old backup GPT would contradict the new table.
    bench.sh(&format!("cmp -n {MIB} disk /dev/zero {}", 19 * MIB));
    assert_eq!(copy(0, true).await.unwrap(), 3 * MIB + 1536);
    bench.sh(&format!("cmp -n {bytes} image disk"));

    assert!(copy(bytes - 512, false).await.unwrap_err().to_string().contains("nothing was written"));
    assert!(fs::read(bench.path("disk")).unwrap().iter().all(|byte| *byte == OLD));
}
