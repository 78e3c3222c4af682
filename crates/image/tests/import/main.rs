//! Imports images that qemu-img and other tools made.
#![cfg(test)]

mod checksums;
mod compressed;
mod downloads;
mod hostile;
mod partitions;
mod upkeep;

use std::fs::{self, File};
use std::process::Command;

use undercroft_image::{ChunkStore, Error, Expected, Format, Imported};
use undercroft_model::ImageTable;

const PACKAGES: &str =
    "qemu-utils gdisk fdisk dosfstools mtools xz-utils zstd bzip2 e2fsprogs xfsprogs btrfs-progs openssl";

struct Bench {
    dir: tempfile::TempDir,
    store: ChunkStore,
}

impl Bench {
    /// Starts with `raw`: a GPT disk of just over 8 MiB, with text, noise and holes.
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let bench = Self { store: ChunkStore::open(&dir.path().join("store")).unwrap(), dir };
        bench.sh("truncate -s 8193K raw; sgdisk -n1:2048:+6M raw
             seq 200000 | dd of=raw bs=1M seek=1 conv=notrunc
             head -c 300000 /dev/urandom | dd of=raw bs=1M seek=5 conv=notrunc");
        bench
    }

    fn sh(&self, script: &str) -> String {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
        let output = Command::new("sh").args(["-ec", &script]).current_dir(&self.dir).output().unwrap();
        assert!(output.status.success(), "{script} (needs {PACKAGES}): {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn open(&self, name: &str) -> File {
        File::open(self.dir.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.dir.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.dir.path().join(name)).unwrap()
    }

    fn import(&self, name: &str) -> Result<Imported, Error> {
        self.store.import(&self.dir.path().join(name))
    }

    fn import_bytes(&self, bytes: &[u8]) -> Result<Imported, Error> {
        self.write("upload", bytes);
        self.import("upload")
    }

    fn count(&self, part: &str) -> usize {
        fs::read_dir(self.dir.path().join("store").join(part)).unwrap().count()
    }

    /// Puts the disk together as the manual says.
    fn assemble(&self, image: Imported) -> Vec<u8> {
        let json = fs::read(self.store.manifest_path(image.digest)).unwrap();
        let manifest: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let mut disk = vec![0; manifest["bytes"].as_u64().unwrap() as usize];
        for chunk in manifest["chunks"].as_array().unwrap() {
            let path = self.store.chunk_path(chunk["digest"].as_str().unwrap().parse().unwrap());
            let content = zstd::decode_all(File::open(path).unwrap()).unwrap();
            disk[chunk["offset"].as_u64().unwrap() as usize..][..content.len()].copy_from_slice(&content);
        }
        disk
    }
}

#[test]
fn every_form_of_one_disk_is_one_image() {
    let bench = Bench::new();
    let raw = bench.import("raw").unwrap();
    assert_eq!((raw.format, raw.bytes, bench.count("chunks")), (Format::Raw, 8193 << 10, 6));
    assert!(bench.assemble(raw) == bench.read("raw"));
    for options in [
        "",
        "-c",
        "-o compat=0.10",
        "-o cluster_size=512",
        "-c -o cluster_size=2M",
        "-o preallocation=metadata",
        "-o lazy_refcounts=on,refcount_bits=1",
    ] {
        bench.sh(&format!("qemu-img convert -f raw -O qcow2 {options} raw image"));
        assert_eq!(bench.import("image").unwrap(), Imported { format: Format::Qcow2, ..raw }, "{options}");
    }
    bench.sh("qemu-img convert -O qcow2 raw image; qemu-img snapshot -c before image");
    assert_eq!(bench.import("image").unwrap().digest, raw.digest);
    assert_eq!((bench.count("chunks"), bench.count("manifests")), (6, 1));
}

#[test]
fn images_share_chunks_and_an_import_repairs_them() {
    let bench = Bench::new();
    let first = bench.import("raw").unwrap();
    bench.sh("cp raw other; echo changed | dd of=other bs=1M seek=5 conv=notrunc");
    assert_ne!(bench.import("other").unwrap().digest, first.digest);
    assert_eq!(bench.count("chunks"), 7);

    bench.sh("truncate -s 10 store/chunks/*");
    assert!(bench.assemble(bench.import("raw").unwrap()) == bench.read("raw"));
}

#[test]
fn a_file_without_a_partition_table_is_stored_and_marked() {
    let bench = Bench::new();
    assert_eq!(bench.import("raw").unwrap().table, ImageTable::Gpt { free_entries: 127, sector_size: 512 });
    for script in ["echo text > plain", "truncate -s 4M plain; mkfs.vfat plain", "truncate -s 3M plain"] {
        bench.sh(&format!("rm -f plain; {script}"));
        let image = bench.import("plain").unwrap();
        assert_eq!(image.table, ImageTable::None, "{script}");
        assert!(bench.assemble(image) == bench.read("plain"), "{script}");
    }
}

#[test]
fn bad_images_are_refused_with_the_cause_and_store_nothing() {
    let bench = Bench::new();
    for (script, cause) in [
        (": > bad", "is empty"),
        ("qemu-img create -f qcow2 bad 0", "is empty"),
        ("qemu-img create -f qcow2 bad 100T", "the limit is"),
        ("head -c 8192K raw > bad", "truncated"),
        ("head -c 2000 raw > bad", "truncated"),
        ("truncate -s 4M bad; echo ,2M | sfdisk bad; truncate -s 2M bad", "truncated"),
        ("head -c 4M raw > cut; qemu-img convert -f raw -O qcow2 cut bad", "truncated"),
        ("qemu-img create -f qcow2 -b raw -F raw bad", "names a backing file"),
        ("qemu-img convert -O qcow2 -o data_file=data raw bad", "names an external data file"),
        (
            "qemu-img create -f qcow2 --object secret,id=k,data=x -o encrypt.format=aes,encrypt.key-secret=k bad 1M",
            "encrypted",
        ),
        ("qemu-img convert -c -O qcow2 -o compression_type=zstd raw bad", "zstd-compressed qcow2"),
        ("qemu-img convert -O qcow2 -o extended_l2=on raw bad", "extended L2"),
        (
            "qemu-img convert -O qcow2 raw bad; printf @ | dd of=bad bs=1 seek=78 conv=notrunc",
            "unknown features",
        ),
        ("bzip2 -1 < raw > bad", "bzip2 -dc"),
        ("xz -0 --format=lzma < raw > bad", "xz --format=lzma -dc"),
        ("tar -cf bad raw", "tar -xf"),
        ("tar -czf bad raw", "as by `gzip -dc`, the image is a tar archive"),
        ("zstd < raw | gzip > bad", "still compressed"),
        ("gzip < /dev/null > bad", "is empty"),
        ("qemu-img create -f qcow2 -b raw -F raw child; xz < child > bad", "names a backing file"),
        ("qemu-img convert -O parallels raw bad", "-f parallels"),
        ("qemu-img convert -O qed raw bad", "-f qed"),
        ("qemu-img convert -O vmdk -o subformat=monolithicFlat raw bad", "-f vmdk"),
        ("qemu-img convert -O vmdk raw bad", "-f vmdk"),
        ("qemu-img convert -O vpc raw bad", "-f vpc"),
        ("qemu-img convert -O vpc -o subformat=fixed raw bad", "-f vpc"),
        ("qemu-img convert -O vhdx raw bad", "-f vhdx"),
        ("qemu-img convert -O vdi raw bad", "-f vdi"),
        ("qemu-img convert -O qcow raw bad", "-f qcow "),
    ] {
        bench.sh(&format!("rm -f bad; {script}"));
        let error = bench.import("bad").unwrap_err();
        assert!(error.is_bad_image() && error.to_string().contains(cause), "{script}: {error}");
    }
    assert_eq!((bench.count("chunks"), bench.count("manifests")), (0, 0));
    assert!(!bench.import("absent").unwrap_err().is_bad_image());
}

#[test]
fn the_command_in_a_refusal_makes_an_image_that_imports() {
    let bench = Bench::new();
    bench.sh("truncate -s 9M raw; sgdisk -e raw");
    let raw = bench.import("raw").unwrap();
    for options in ["vmdk", "vhdx", "vdi", "vpc -o force_size", "qcow2 -c -o compression_type=zstd"] {
        bench.sh(&format!("qemu-img convert -O {options} raw FILE"));
        let refusal = bench.import("FILE").unwrap_err().to_string();
        bench.sh(refusal.split('`').nth(1).unwrap());
        assert_eq!(bench.import("image.qcow2").unwrap().digest, raw.digest, "{refusal}");
    }
}

#[test]
fn a_format_other_than_the_declared_one_is_refused() {
    let bench = Bench::new();
    bench.sh("qemu-img convert -O qcow2 raw qcow2; zstd -q raw qcow2");
    let import = |name, format| bench.store.import_as(bench.open(name), Expected::new(Some(format), 1));
    for (name, is, is_not) in [
        ("qcow2", Format::Qcow2, Format::Raw),
        ("qcow2.zst", Format::Qcow2, Format::Raw),
        ("raw", Format::Raw, Format::Qcow2),
        ("raw.zst", Format::Raw, Format::Qcow2),
    ] {
        let error = import(name, is_not).unwrap_err();
        let expected = format!("declared to be {is_not}, but its content is {is}");
        assert!(error.is_bad_image() && error.to_string().contains(&expected), "{name}: {error}");
        assert_eq!(import(name, is).unwrap().format, is);
    }
}

#[test]
fn a_qcow2_cut_anywhere_is_refused() {
    let bench = Bench::new();
    for options in ["", "-c"] {
        bench
            .sh(&format!("truncate -s 9M raw; sgdisk -e raw; qemu-img convert -O qcow2 {options} raw image"));
        let whole = bench.read("image");
        for length in (4..whole.len()).step_by(50_021).chain([whole.len() - 1]) {
            let error = bench.import_bytes(&whole[..length]).unwrap_err();
            assert!(matches!(error, Error::Truncated { .. }), "{options} at {length}: {error}");
        }
    }
}

#[test]
fn no_damage_to_a_qcow2_header_panics_or_blames_the_server() {
    let bench = Bench::new();
    bench.sh("truncate -s 2M small; sgdisk -n1:2048:+1K small; qemu-img convert -O qcow2 small image");
    let whole = bench.read("image");
    for (at, value) in (4..128).flat_map(|at| [(at, 0), (at, 0xff)]) {
        let mut damaged = whole.clone();
        damaged[at] = value;
        if let Err(error) = bench.import_bytes(&damaged) {
            assert!(error.is_bad_image(), "byte {at} = {value}: {error}");
        }
    }
}
