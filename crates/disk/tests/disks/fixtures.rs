//! Images made by other tools, a source that serves them, and disks full of old data.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use undercroft_disk::{CHUNK_BYTES, ChunkSource, Device, Error, Manifest, Reuse};
use undercroft_model::agent::Deploy;
use undercroft_model::{Digest, Volume};

pub(crate) const MIB: u64 = 1 << 20;
pub(crate) const OLD: u8 = 0xa5;

pub(crate) struct Bench(tempfile::TempDir);

impl Bench {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a script that must succeed in the bench's directory.
    pub(crate) fn sh(&self, script: &str) -> String {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let output = Command::new("sh").args(["-ec", &script]).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{script} (needs gdisk, fdisk, dosfstools, mtools): {text}");
        text
    }

    /// Makes the file `image`: 12 MiB, partitioned by `script`, with boot code, data and holes.
    pub(crate) fn image(&self, script: &str) -> Source {
        self.sh(&format!("rm -f image; truncate -s 12M image; {script}"));
        let data: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(10_000);
        patch(&self.path("image"), 0, &[0x90; 440]);
        patch(&self.path("image"), 4 * MIB + 100, &data);
        Source::of(&fs::read(self.path("image")).unwrap())
    }

    pub(crate) fn gpt_image(&self) -> Source {
        self.image("sgdisk -n1:2048:+2M -A1:set:2 -n3:0:+6M -c3:root image")
    }

    /// Makes the file `disk`.
    pub(crate) fn used_disk(&self, bytes: u64) -> PathBuf {
        fs::write(self.path("disk"), vec![OLD; bytes as usize]).unwrap();
        self.path("disk")
    }
}

pub(crate) fn patch(file: &Path, offset: u64, bytes: &[u8]) {
    File::options().write(true).open(file).unwrap().write_all_at(bytes, offset).unwrap();
}

pub(crate) fn files() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("ec2/latest/meta-data.json".into(), String::new()),
        ("openstack/latest/meta_data.json".into(), r#"{"name":"nœud"}"#.into()),
        ("openstack/latest/network_data.json".into(), "{}".into()),
        ("openstack/latest/user_data".into(), "#cloud-config\r\n".repeat(9000)),
    ])
}

pub(crate) fn order(volumes: &[Volume], preserved: &[Range<u64>]) -> Deploy {
    let (volumes, preserved) = (volumes.to_vec(), preserved.to_vec());
    Deploy { volumes, preserved, config_drive: files(), ..Deploy::of(Digest([0; 32])) }
}

pub(crate) struct Source {
    pub manifest: Manifest,
    pub digests: BTreeMap<u64, Digest>,
    frames: HashMap<Digest, Vec<u8>>,
    /// Those of the extra images.
    manifests: HashMap<Digest, Vec<u8>>,
    /// Answers to give for a chunk before the right one.
    pub faults: Mutex<HashMap<Digest, Vec<io::Result<Vec<u8>>>>>,
    /// The chunks that have been asked for.
    pub asked: Mutex<BTreeSet<Digest>>,
}

impl Source {
    pub(crate) fn of(image: &[u8]) -> Self {
        let (mut digests, mut frames) = (BTreeMap::new(), HashMap::new());
        for (index, chunk) in image.chunks(CHUNK_BYTES as usize).enumerate() {
            if chunk != vec![0; chunk.len()] {
                digests.insert(index as u64 * CHUNK_BYTES, Digest::of(chunk));
                frames.insert(Digest::of(chunk), zstd::bulk::compress(chunk, 1).unwrap());
            }
        }
        let manifest = Manifest::new(image.len() as u64, &digests).unwrap();
        Self {
            manifest,
            digests,
            frames,
            manifests: HashMap::new(),
            faults: Mutex::default(),
            asked: Mutex::default(),
        }
    }

    pub(crate) async fn write(&self, disk: &Path, sector_size: u32) -> Result<(), Error> {
        self.deploy(disk, sector_size, &order(&[], &[])).await.map(drop)
    }

    /// Returns the ephemeral partitions.
    pub(crate) async fn deploy(
        &self,
        disk: &Path,
        sector_size: u32,
        order: &Deploy,
    ) -> Result<Vec<Range<u64>>, Error> {
        let prepared = Device::open(disk, sector_size)?.prepare(self.manifest.clone(), order, self).await?;
        let ephemeral = prepared.ephemeral().to_vec();
        prepared.clear().await?.write(self, Reuse::Nothing, |_| ()).await?;
        Ok(ephemeral)
    }

    /// Serves `content` too, as an image for a volume of `bytes`.
    pub(crate) fn extra(&mut self, content: &[u8], bytes: u64) -> Volume {
        let other = Self::of(content);
        let json = other.manifest.to_json().unwrap();
        let digest = Digest::of(&json);
        self.manifests.insert(digest, json);
        self.frames.extend(other.frames);
        Volume::Image { digest, bytes }
    }
}

impl ChunkSource for Source {
    async fn manifest(&self, digest: Digest, _: usize) -> io::Result<Vec<u8>> {
        Ok(self.manifests.get(&digest).cloned().unwrap_or_else(|| self.manifest.to_json().unwrap()))
    }

    async fn chunk(&self, digest: Digest, _: usize) -> io::Result<Vec<u8>> {
        self.asked.lock().unwrap().insert(digest);
        let fault = self.faults.lock().unwrap().get_mut(&digest).and_then(Vec::pop);
        fault.unwrap_or_else(|| self.frames.get(&digest).cloned().ok_or(ErrorKind::NotFound.into()))
    }
}
