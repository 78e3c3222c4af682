//! The chunk store: compressed chunks and manifests, each in a file named by its digest.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;

use jiff::Timestamp;
use tempfile::NamedTempFile;
use undercroft_disk::{CHUNK_BYTES, MAX_IMAGE_BYTES, Manifest, check_image_table};
use undercroft_model::{Digest, Image, ImageTable};

use crate::source::Source;
use crate::{Error, Expected, Format};

/// Several imports, in one process or in many, may run at once. All IO blocks.
#[derive(Clone, Debug)]
pub struct ChunkStore {
    pub(crate) dir: PathBuf,
    pub(crate) chunks: PathBuf,
    pub(crate) manifests: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Imported {
    /// Of the manifest. The same disk gives the same digest, whatever format it came in.
    pub digest: Digest,
    /// The image's size as a disk.
    pub bytes: u64,
    /// What its distinct chunks take in the store, shared with other images or not.
    pub stored_bytes: u64,
    pub format: Format,
    pub table: ImageTable,
}

impl Imported {
    /// As an entry of the catalog, made now.
    pub fn named(self, name: String) -> Image {
        let Self { digest, bytes, stored_bytes, format, table } = self;
        Image {
            name,
            digest,
            format: format.to_string(),
            bytes,
            stored_bytes,
            table,
            created_at: Timestamp::now(),
        }
    }
}

struct StoredChunk {
    offset: u64,
    digest: Digest,
    stored_bytes: u64,
}

impl ChunkStore {
    /// Creates the store if it is missing.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let store =
            Self { dir: dir.to_owned(), chunks: dir.join("chunks"), manifests: dir.join("manifests") };
        for part in [&store.chunks, &store.manifests] {
            fs::create_dir_all(part).map_err(at(part))?;
        }
        sync(dir)?;
        Ok(store)
    }

    pub fn manifest_path(&self, digest: Digest) -> PathBuf {
        self.manifests.join(digest.to_string())
    }

    pub fn chunk_path(&self, digest: Digest) -> PathBuf {
        self.chunks.join(digest.to_string())
    }

    /// As [`Self::import_as`], in whichever format the file is.
    pub fn import(&self, file: &Path) -> Result<Imported, Error> {
        self.import_as(File::open(file).map_err(Error::Read)?, Expected::default())
    }

    /// Stores a raw or qcow2 image, compressed or not. Its manifest appears only once every chunk is durable.
    /// Keep a [`Self::hold`] from before this until the database names the image, or it may be collected.
    pub fn import_as(&self, file: File, expected: Expected) -> Result<Imported, Error> {
        let source = Source::open(file, expected, &self.chunks)?;
        let bytes = source.bytes();
        if bytes == 0 {
            return Err(Error::Empty);
        }
        let table = check_image_table(&source.chunk(0)?.unwrap_or_default(), bytes)?;

        let chunks = self.store_chunks(&source, Manifest::MAX_CHUNKS)?;
        sync(&self.chunks)?;
        let by_offset: BTreeMap<_, _> = chunks.iter().map(|chunk| (chunk.offset, chunk.digest)).collect();
        let json = Manifest::new(bytes, &by_offset)?.to_json()?;
        let digest = Digest::of(&json);
        publish(&self.manifests, digest, &json)?;
        sync(&self.manifests)?;

        let distinct: HashMap<_, _> = chunks.iter().map(|chunk| (chunk.digest, chunk.stored_bytes)).collect();
        Ok(Imported { digest, bytes, stored_bytes: distinct.values().sum(), format: source.format(), table })
    }

    /// On every core. Fails at the first chunk beyond `most`, without storing it.
    fn store_chunks(&self, source: &Source, most: usize) -> Result<Vec<StoredChunk>, Error> {
        let (next, found) = (AtomicU64::new(0), AtomicUsize::new(0));
        // A worker that fails stops the others, by leaving them no offset to take.
        let work = || {
            self.work(source, &next, &found, most)
                .inspect_err(|_| next.store(MAX_IMAGE_BYTES, Ordering::Relaxed))
        };
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            let mut chunks = Vec::new();
            for worker in workers {
                chunks.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(chunks)
        })
    }

    fn work(
        &self,
        source: &Source,
        next: &AtomicU64,
        found: &AtomicUsize,
        most: usize,
    ) -> Result<Vec<StoredChunk>, Error> {
        let mut stored = Vec::new();
        loop {
            let offset = next.fetch_add(CHUNK_BYTES, Ordering::Relaxed);
            if offset >= source.bytes() {
                return Ok(stored);
            }
            if let Some(content) = source.chunk(offset)? {
                if found.fetch_add(1, Ordering::Relaxed) >= most {
                    return Err(undercroft_disk::Error::TooMuchData.into());
                }
                let digest = Digest::of(&content);
                stored.push(StoredChunk {
                    offset,
                    digest,
                    stored_bytes: self.store_chunk(digest, &content)?,
                });
            }
        }
    }

    /// A chunk that is already there is kept only if it is intact, so importing again repairs an image.
    fn store_chunk(&self, digest: Digest, content: &[u8]) -> Result<u64, Error> {
        let path = self.chunk_path(digest);
        if let Ok(frame) = fs::read(&path)
            && zstd::bulk::decompress(&frame, content.len()).is_ok_and(|stored| stored == content)
        {
            return Ok(frame.len() as u64);
        }
        let frame = zstd::bulk::compress(content, zstd::DEFAULT_COMPRESSION_LEVEL).map_err(at(&path))?;
        publish(&self.chunks, digest, &frame)?;
        Ok(frame.len() as u64)
    }
}

/// The file appears whole or not at all. Its name is durable once `dir` is synced.
pub(crate) fn publish(dir: &Path, name: impl ToString, bytes: &[u8]) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let mut file = NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(dir.join(name.to_string()))?;
        Ok(())
    };
    write().map_err(at(dir))
}

pub(crate) fn sync(dir: &Path) -> Result<(), Error> {
    File::open(dir).and_then(|dir| dir.sync_all()).map_err(at(dir))
}

pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Store { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storing_stops_where_the_manifest_is_full() {
        let dir = tempfile::tempdir().unwrap();
        let (store, image) = (ChunkStore::open(dir.path()).unwrap(), dir.path().join("image"));
        let chunks = [1, 0, 2, 3, 4, 5].map(|byte| vec![byte; CHUNK_BYTES as usize]);
        fs::write(&image, chunks.concat()).unwrap();
        let source = Source::open(File::open(image).unwrap(), Expected::default(), dir.path()).unwrap();

        let error = store.store_chunks(&source, 2).err().unwrap();
        assert!(error.is_bad_image() && error.to_string().contains("more data"), "{error}");
        assert_eq!(fs::read_dir(&store.chunks).unwrap().count(), 2);
        assert_eq!(store.store_chunks(&source, 5).unwrap().len(), 5);
    }
}
