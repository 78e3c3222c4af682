//! Collecting unused chunks, and copying images for a backup.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::time::Duration;

use tokio::time::timeout;
use undercroft_image::{Error, Imported};
use undercroft_model::Digest;
use uuid::Uuid;

use crate::Bench;

const SITE: Uuid = Uuid::from_u128(1);

/// Two images that differ in one chunk.
fn two_images() -> (Bench, Imported, Imported) {
    let bench = Bench::new();
    bench.store.claim(SITE).unwrap();
    bench.sh("cp raw other; echo other | dd of=other bs=1M seek=5 conv=notrunc");
    let (first, second) = (bench.import("raw").unwrap(), bench.import("other").unwrap());
    (bench, first, second)
}

async fn collect(bench: &Bench, site: Uuid, mentioned: &[Digest]) -> Result<u64, Error> {
    let mentioned = mentioned.iter().copied().collect();
    bench.store.collector().await?.collect(site, &mentioned).map(|collected| collected.files)
}

#[tokio::test]
async fn only_what_no_image_in_use_shares_is_collected() {
    let (bench, kept, _) = two_images();
    bench.write("store/chunks/.tmpAbc", b"left by a crash");
    bench.write("store/chunks/README", b"not ours");
    assert_eq!(collect(&bench, SITE, &[kept.digest, Digest::of(b"no image")]).await.unwrap(), 3);
    assert_eq!(bench.assemble(kept), bench.read("raw"));
    collect(&bench, SITE, &[]).await.unwrap();
    assert_eq!(["chunks", "manifests"].map(|part| bench.count(part)), [1, 0]);
}

#[tokio::test]
async fn in_doubt_nothing_is_collected() {
    let (bench, first, _) = two_images();
    let before = bench.count("chunks");
    assert!(matches!(bench.store.claim(Uuid::nil()), Err(Error::AnotherSite(_))));
    assert!(matches!(collect(&bench, Uuid::nil(), &[]).await, Err(Error::AnotherSite(_))));
    fs::write(bench.store.manifest_path(first.digest), "{}").unwrap();
    assert!(matches!(collect(&bench, SITE, &[first.digest]).await, Err(Error::UnreadableManifest(_))));
    assert_eq!(["chunks", "manifests"].map(|part| bench.count(part)), [before, 2]);
}

#[tokio::test]
async fn holds_and_a_collector_wait_for_each_other() {
    let (bench, moment) = (Bench::new(), Duration::from_millis(120));
    let store = &bench.store;
    let holds = (store.hold().await.unwrap(), store.hold().await.unwrap());
    assert!(timeout(moment, store.collector()).await.is_err());
    drop(holds);
    let _collector = store.collector().await.unwrap();
    assert!(timeout(moment, store.hold()).await.is_err());
}

#[test]
fn an_export_gives_what_is_intact_and_names_what_is_not() {
    let (bench, whole, rotten) = two_images();
    let own_chunk = Digest::of(&bench.read("other")[5 << 20..6 << 20]);
    fs::write(bench.store.chunk_path(own_chunk), "bit rot").unwrap();

    let copy = Bench::new();
    let mut export =
        bench.store.export(HashSet::from([whole.digest, rotten.digest, Digest::of(b"no image")]));
    while let Some((name, content)) = export.next_file().unwrap() {
        copy.store.receive(&name, &content).unwrap();
    }
    assert_eq!(export.images(), BTreeMap::from([(whole.digest, true), (rotten.digest, false)]));
    assert_eq!(copy.assemble(whole), bench.read("raw"));
    assert!(!copy.store.chunk_path(own_chunk).exists());
    assert!(matches!(copy.store.receive("chunks/../x", b""), Err(Error::StrayFile(_))));
}
