//! A block device or a disk file, written with direct IO.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::{Deref, DerefMut, Range};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustix::fs::{FallocateFlags, Mode, OFlags};
use rustix::io::Errno;
use undercroft_model::Digest;

use crate::{Error, MIB};

/// An alignment that suits direct IO at every supported sector size.
pub(crate) const BLOCK: usize = 4096;

/// A disk that is open for writing. Dropping it waits for the writes under way and stops all others, so a
/// cancelled future leaves no thread behind that still writes.
pub struct Device {
    name: String,
    pub(crate) bytes: u64,
    pub(crate) sector_size: u64,
    handle: Arc<Handle>,
}

struct Handle {
    file: File,
    /// Every change to the disk is made under a read lock on this.
    writable: RwLock<bool>,
}

impl Device {
    /// Opens a block device exclusively, or an existing regular file. A block device knows its own sector
    /// size; a file is taken to have `file_sector_size`.
    pub fn open(path: &Path, file_sector_size: u32) -> Result<Self, Error> {
        let name = path.display().to_string();
        match open(path, file_sector_size) {
            Ok((file, bytes, sector_size)) => {
                let handle = Arc::new(Handle { file, writable: RwLock::new(true) });
                Ok(Self { name, bytes, sector_size, handle })
            }
            Err(cause) => Err(Error::Io { action: "open", disk: name, cause }),
        }
    }

    pub(crate) fn name(&self) -> String {
        self.name.clone()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether the first `length` bytes of `place` hash to `digest`. What cannot be read may yet be written.
    pub(crate) async fn holds(&self, place: Range<u64>, length: usize, digest: Digest, slot: &Slot) -> bool {
        let slot = slot.clone();
        let compare = self.run("read", move |handle| {
            slot.with((place.end - place.start) as usize, |bytes| {
                handle.transfer(|file| file.read_exact_at(bytes, place.start))?;
                Ok(bytes.get(..length).is_some_and(|content| Digest::of(content) == digest))
            })
        });
        compare.await.unwrap_or(false)
    }

    pub(crate) async fn write_from(&self, place: Range<u64>, slot: &Slot) -> Result<(), Error> {
        let (slot, length) = (slot.clone(), (place.end - place.start) as usize);
        self.run("write to", move |handle| slot.with(length, |bytes| handle.write(place.start, bytes))).await
    }

    pub(crate) async fn read(&self, offset: u64, length: u64) -> Result<Buffer, Error> {
        self.run("read", move |handle| {
            let mut buffer = Buffer::new(length as usize);
            handle.transfer(|file| file.read_exact_at(&mut buffer, offset))?;
            Ok(buffer)
        })
        .await
    }

    pub(crate) async fn write(&self, offset: u64, buffer: Buffer) -> Result<(), Error> {
        self.run("write to", move |handle| handle.write(offset, &buffer)).await
    }

    pub(crate) async fn zero(&self, range: Range<u64>) -> Result<(), Error> {
        self.run("zero part of", move |handle| handle.zero(range)).await
    }

    /// Writes real zeros, since a device that is asked to zero a range may only forget where the data lies.
    /// A file stays sparse.
    pub(crate) async fn overwrite(&self, range: Range<u64>) -> Result<(), Error> {
        self.run("overwrite", move |handle| {
            if handle.file.metadata()?.is_file() { handle.zero(range) } else { handle.write_zeros(range) }
        })
        .await
    }

    /// For commands to the drive itself. Once `work` has begun, nothing cancels it.
    pub(crate) async fn command<T: Send + 'static>(
        &self,
        action: &'static str,
        work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.run(action, move |handle| handle.change(|| Ok(&handle.file)).and_then(work)).await
    }

    /// Zeroes up to `length` bytes at each end of `range`.
    pub(crate) async fn zero_ends(&self, range: Range<u64>, length: u64) -> Result<(), Error> {
        let length = length.min(range.end - range.start);
        self.zero(range.start..range.start + length).await?;
        self.zero(range.end - length..range.end).await
    }

    pub(crate) async fn flush(&self) -> Result<(), Error> {
        self.run("flush", |handle| handle.file.sync_data()).await
    }

    async fn run<T: Send + 'static>(
        &self,
        action: &'static str,
        work: impl FnOnce(&Handle) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let handle = self.handle.clone();
        blocking(move || work(&handle)).await.map_err(|cause| Error::Io { action, disk: self.name(), cause })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        *self.handle.writable.write().unwrap_or_else(PoisonError::into_inner) = false;
    }
}

fn open(path: &Path, file_sector_size: u32) -> io::Result<(File, u64, u64)> {
    // Without O_CREAT, O_EXCL claims a block device against mounts and other writers, and files ignore it.
    let mut file = match rustix::fs::open(path, OFlags::RDWR | OFlags::EXCL | OFlags::CLOEXEC, Mode::empty())
    {
        Err(Errno::BUSY) => return Err(io::Error::other("it is mounted or otherwise in use")),
        opened => File::from(opened?),
    };
    let sector_size = u64::from(match file.metadata()?.file_type() {
        kind if kind.is_block_device() => rustix::fs::ioctl_blksszget(&file)?,
        kind if kind.is_file() => file_sector_size,
        _ => return Err(io::Error::other("it is neither a block device nor a regular file")),
    });
    if ![512, 1024, 2048, 4096].contains(&sector_size) {
        return Err(io::Error::other(format!("{sector_size}-byte sectors are not supported")));
    }
    // A file system without direct IO refuses the flag, and its page cache will do.
    let _ = rustix::fs::fcntl_setfl(&file, OFlags::DIRECT);
    let bytes = file.seek(SeekFrom::End(0))? / sector_size * sector_size;
    Ok((file, bytes, sector_size))
}

impl Handle {
    fn change<T>(&self, change: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let writable = self.writable.read().unwrap_or_else(PoisonError::into_inner);
        if *writable { change() } else { Err(io::Error::other("it was closed")) }
    }

    /// A file system may accept the direct flag, yet refuse a transfer aligned only to a 512-byte sector.
    fn transfer(&self, mut transfer: impl FnMut(&File) -> io::Result<()>) -> io::Result<()> {
        match transfer(&self.file) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                rustix::fs::fcntl_setfl(&self.file, OFlags::empty())?;
                transfer(&self.file)
            }
            result => result,
        }
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.change(|| self.transfer(|file| file.write_all_at(bytes, offset)))
    }

    /// Both modes guarantee zeros, unlike a discard. On a block device the first uses the device's own
    /// command, and the second lets the kernel write them.
    fn zero(&self, range: Range<u64>) -> io::Result<()> {
        for mode in [FallocateFlags::PUNCH_HOLE, FallocateFlags::ZERO_RANGE] {
            let (mode, length) = (mode | FallocateFlags::KEEP_SIZE, range.end - range.start);
            if self.change(|| Ok(rustix::fs::fallocate(&self.file, mode, range.start, length)))?.is_ok() {
                return Ok(());
            }
        }
        self.write_zeros(range)
    }

    fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        let (zeros, end) = (Buffer::new(MIB as usize), range.end);
        range.step_by(zeros.len()).try_for_each(|at| self.write(at, &zeros[..MIB.min(end - at) as usize]))
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// A buffer that blocking tasks use one after another.
#[derive(Clone, Default)]
pub(crate) struct Slot(Arc<Mutex<Buffer>>);

impl Slot {
    /// Lends its first `length` bytes, as the last user left them unless that needed fewer.
    pub(crate) fn with<T>(&self, length: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
        let mut buffer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if buffer.len() < length {
            *buffer = Buffer::new(length);
        }
        work(&mut buffer[..length])
    }

    pub(crate) fn take(&self) -> Buffer {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Zeroed memory at an address that direct IO accepts.
#[derive(Default)]
pub(crate) struct Buffer {
    memory: Vec<u8>,
    range: Range<usize>,
}

impl Buffer {
    pub(crate) fn new(length: usize) -> Self {
        let memory = vec![0; length + BLOCK];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK;
        Self { memory, range: start..start + length }
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        let mut buffer = Self::new(bytes.len());
        buffer.copy_from_slice(bytes);
        buffer
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.range.clone()]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.range.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk() -> (tempfile::NamedTempFile, Device) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![0xaa; 3 << 20]).unwrap();
        let device = Device::open(file.path(), 512).unwrap();
        (file, device)
    }

    #[test]
    fn the_fallbacks_change_exactly_their_bytes() {
        let (file, device) = disk();
        device.handle.write_zeros(512..2 * MIB).unwrap();
        // No file system takes this as direct IO.
        device.handle.write(7, b"odd").unwrap();
        let mut expected = vec![0xaa; 3 << 20];
        expected[512..2 << 20].fill(0);
        expected[7..10].copy_from_slice(b"odd");
        assert!(std::fs::read(file).unwrap() == expected);
    }

    #[test]
    fn work_that_outlives_the_device_changes_nothing() {
        let (file, device) = disk();
        let queued = device.handle.clone();
        drop(device);
        assert!(queued.write(0, &Buffer::new(BLOCK)).is_err());
        assert!(queued.zero(0..MIB).is_err());
        assert!(std::fs::read(file).unwrap() == vec![0xaa; 3 << 20]);
    }
}
