//! Loads the kernel that a written disk would boot, so that it can be started without the firmware.

pub(crate) mod entry;
mod syscalls;

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, OFlags, ResolveFlags, memfd_create, openat2};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use undercroft_model::Disk;

use self::entry::{Entry, Files};
use crate::error::{Doing, Error};
use crate::modules::FILE_SYSTEMS;
use crate::sysfs::{attribute, entries};
use crate::system;

const FAT: &str = "vfat";
/// Each with the option that keeps it from replaying its journal, which would change the disk.
const KINDS: [(&str, &CStr); 3] = [(FAT, c""), ("ext4", c"noload"), ("xfs", c"norecovery")];
const MAX_CONFIG_BYTES: u64 = 1 << 20;
/// They are gathered in memory.
const MAX_INITRD_BYTES: u64 = 512 << 20;

/// Looks in the partitions within the disk's first `image_bytes`, and says what it has loaded. Blocks.
pub(crate) fn load(disk: &Disk, image_bytes: u64) -> Result<String, Error> {
    system::load_named(FILE_SYSTEMS);
    let partitions = partitions(Path::new(&disk.name), image_bytes).doing("read the new partition table")?;
    let mounted = Vec::from_iter(partitions.iter().filter_map(|device| Mounted::new(device)));
    let (partition, entry) = choose(&mounted).doing("find the image's boot entry")?;

    let open = |path: &str| partition.open(path).doing(format_args!("open the image's {path}"));
    let mut initrd = File::from(memfd_create("initrd", MemfdFlags::CLOEXEC).doing("gather the initrds")?);
    let mut room = MAX_INITRD_BYTES;
    for path in &entry.initrds {
        append(open(path)?, &mut initrd, &mut room).doing(format_args!("read the image's {path}"))?;
    }
    let cmdline = CString::new(&*entry.cmdline).doing("use the image's kernel arguments")?;
    let initrd = Some(&initrd).filter(|_| !entry.initrds.is_empty());
    syscalls::load(&open(&entry.kernel)?, initrd, &cmdline).doing(format_args!("load {}", entry.kernel))?;
    Ok(format!("{} {}", entry.kernel, entry.cmdline))
}

/// Adds an archive to the initrd, and takes its length from `room`.
fn append(archive: impl Read, initrd: &mut impl Write, room: &mut u64) -> io::Result<()> {
    let bytes = io::copy(&mut archive.take(*room + 1), initrd)?;
    *room = room.checked_sub(bytes).ok_or_else(|| io::Error::other("the initrds exceed 512 MiB"))?;
    // The kernel looks for the next archive at a multiple of four bytes.
    io::copy(&mut io::repeat(0).take(bytes.next_multiple_of(4) - bytes), initrd).map(drop)
}

/// Firmware goes to the FAT partition first. Among other partitions, the loader's choice cannot be told.
fn choose(mounted: &[Mounted]) -> Result<(&Mounted, Entry), String> {
    let mut found = Vec::new();
    for partition in mounted {
        match entry::default(partition).transpose() {
            Some(entry) if partition.kind == FAT => return Ok((partition, entry?)),
            entry => found.extend(entry.map(|entry| (partition, entry))),
        }
    }
    match found.pop() {
        Some((partition, entry)) if found.is_empty() => Ok((partition, entry?)),
        Some(_) => Err("several partitions have one".into()),
        None => {
            Err("no FAT, ext4 or XFS partition has a grub.cfg or loader/entries that names a kernel".into())
        }
    }
}

fn partitions(disk: &Path, image_bytes: u64) -> io::Result<Vec<PathBuf>> {
    syscalls::reread_table(&File::open(disk)?)?;
    let in_image = |dir: &Path| {
        let start = attribute(dir, "start").and_then(|sector| sector.parse::<u64>().ok());
        start.is_some_and(|sector| sector < image_bytes / 512)
    };
    let listed = entries(&Path::new("/sys/block").join(disk.file_name().unwrap_or_default()));
    Ok(listed.iter().filter(|(_, dir)| in_image(dir)).map(|(name, _)| disk.with_file_name(name)).collect())
}

/// A file system that can be read until this is dropped.
struct Mounted {
    dir: PathBuf,
    kind: &'static str,
}

impl Mounted {
    fn new(device: &Path) -> Option<Self> {
        let dir = Path::new("/mnt").join(device.file_name()?);
        fs::create_dir_all(&dir).ok()?;
        let flags = MountFlags::RDONLY | MountFlags::NODEV | MountFlags::SILENT;
        let (kind, _) =
            KINDS.into_iter().find(|(kind, option)| mount(device, &dir, *kind, flags, *option).is_ok())?;
        Some(Self { dir, kind })
    }

    /// The image's links must not lead into the ramdisk, nor a pipe hold the agent up.
    fn open(&self, path: &str) -> io::Result<File> {
        let (root, flags) = (File::open(&self.dir)?, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK);
        Ok(openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)?.into())
    }
}

impl Files for Mounted {
    fn read(&self, path: &str) -> Option<String> {
        io::read_to_string(self.open(path).ok()?.take(MAX_CONFIG_BYTES)).ok()
    }

    fn list(&self, dir: &str) -> Vec<String> {
        entries(&self.dir.join(dir)).into_iter().map(|(name, _)| name).collect()
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = unmount(&self.dir, UnmountFlags::DETACH);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archives_are_aligned_and_bounded_together() {
        let (mut initrd, mut room) = (Vec::new(), 10);
        append(&b"first"[..], &mut initrd, &mut room).unwrap();
        append(&b"next"[..], &mut initrd, &mut room).unwrap();
        assert_eq!(initrd, b"first\0\0\0next");
        assert!(append(io::repeat(1), &mut initrd, &mut room).is_err());
    }
}
