//! Removes the chunks and manifests that nothing uses.
//!
//! The database says which images are in use. What it cannot know of, an import or a backup, takes a [`Hold`].

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use undercroft_model::Digest;
use uuid::Uuid;

use crate::store::{at, publish, sync};
use crate::{ChunkStore, Error};

const LOCK: &str = "lock";
const OWNER: &str = "owner";
const LOCK_POLL: Duration = Duration::from_millis(50);

/// Nothing is collected, by any process, for as long as this lives.
#[must_use]
pub struct Hold {
    _lock: File,
}

/// Keeps every [`Hold`] waiting. Take it before reading which images are in use.
pub struct Collector {
    store: ChunkStore,
    _lock: File,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    pub files: u64,
    pub bytes: u64,
}

impl ChunkStore {
    /// Waits for a collection that is under way.
    pub async fn hold(&self) -> Result<Hold, Error> {
        Ok(Hold { _lock: self.lock(File::try_lock_shared).await? })
    }

    /// Waits until there is no hold.
    pub async fn collector(&self) -> Result<Collector, Error> {
        Ok(Collector { store: self.clone(), _lock: self.lock(File::try_lock).await? })
    }

    /// Whether a server has used it.
    pub fn is_claimed(&self) -> bool {
        self.dir.join(OWNER).exists()
    }

    /// Makes the store this site's, and fails if it is another's.
    pub fn claim(&self, site: Uuid) -> Result<(), Error> {
        if !self.is_claimed() {
            publish(&self.dir, OWNER, format!("{site}\n").as_bytes())?;
        }
        self.check_owner(site)
    }

    fn check_owner(&self, site: Uuid) -> Result<(), Error> {
        match read(&self.dir.join(OWNER))? {
            Some(text) if text.trim_ascii() == site.to_string().as_bytes() => Ok(()),
            _ => Err(Error::AnotherSite(self.dir.clone())),
        }
    }

    async fn lock(&self, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<File, Error> {
        let path = self.dir.join(LOCK);
        let file = File::options().create(true).read(true).append(true).open(&path).map_err(at(&path))?;
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            }
        }
    }
}

impl Collector {
    /// Keeps the images whose digests the database of `site` has `mentioned`. In any doubt it removes nothing.
    pub fn collect(self, site: Uuid, mentioned: &HashSet<Digest>) -> Result<Collected, Error> {
        let store = &self.store;
        // To a server that is given the wrong database, every image looks unused.
        store.check_owner(site)?;
        let mut chunks = HashSet::new();
        for &digest in mentioned {
            if let Some(json) = read(&store.manifest_path(digest))? {
                let manifest = crate::copy::intact_manifest(digest, &json);
                chunks.extend(manifest.ok_or(Error::UnreadableManifest(digest))?.digests());
            }
        }
        // Manifests go first, so that a crash leaves none without its chunks.
        let mut collected = Collected::default();
        sweep(&store.manifests, mentioned, &mut collected)?;
        sweep(&store.chunks, &chunks, &mut collected)?;
        Ok(collected)
    }
}

/// Also removes the temporary files of imports that crashed.
fn sweep(dir: &Path, kept: &HashSet<Digest>, collected: &mut Collected) -> Result<(), Error> {
    for entry in fs::read_dir(dir).map_err(at(dir))? {
        let entry = entry.map_err(at(dir))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.parse::<Digest>().map_or(name.starts_with(".tmp"), |digest| !kept.contains(&digest)) {
            collected.bytes += entry.metadata().map_err(at(&path))?.len();
            collected.files += 1;
            fs::remove_file(&path).map_err(at(&path))?;
        }
    }
    sync(dir)
}

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| Error::ReadStore { path: path.to_owned(), cause }),
    }
}
