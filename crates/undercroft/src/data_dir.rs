//! The files in a server's data directory.

mod upkeep;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use undercroft_image::ChunkStore;
use undercroft_model::{Secret, Token};
use uuid::Uuid;

const ADMIN_TOKEN: &str = "admin-token";
const SITE_KEY: &str = "site-key";
const DATABASE: &str = "undercroft.db";
const AUTHORITY: &str = "ca.pem";
const URL: &str = "url";
const LOCK: &str = "lock";
const IMAGES: &str = "images";

pub(crate) struct DataDir(PathBuf);

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) uid: u32,
    gid: u32,
}

impl DataDir {
    /// `None` is the usual place for this user.
    pub(crate) fn at(dir: Option<PathBuf>) -> Result<Self> {
        let usual = || {
            if geteuid().is_root() {
                return Some(PathBuf::from("/var/lib/undercroft"));
            }
            let chosen = std::env::var_os("XDG_DATA_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
            Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("undercroft"))
        };
        Ok(Self(std::path::absolute(
            dir.or_else(usual).context("there is no home directory; give --data-dir")?,
        )?))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn boot(&self) -> PathBuf {
        self.0.join("boot")
    }

    pub(crate) fn images(&self) -> PathBuf {
        self.0.join(IMAGES)
    }

    /// The files that let their reader in, or open the database's secrets.
    pub(crate) fn secrets(&self) -> [PathBuf; 2] {
        [ADMIN_TOKEN, SITE_KEY].map(|name| self.0.join(name))
    }

    pub(crate) fn sqlite_file(&self) -> PathBuf {
        self.0.join(DATABASE)
    }

    /// Refuses a site that has lost its database, for which SQLite would make an empty one.
    pub(crate) fn check_sqlite_file(&self) -> Result<()> {
        let is_there = fs::metadata(self.sqlite_file()).is_ok_and(|file| file.len() > 0);
        ensure!(
            is_there || !self.images().exists() || !ChunkStore::open(&self.images())?.is_claimed(),
            "{} holds a site but no {DATABASE}; put that back, set `database`, or restore a backup",
            self.0.display()
        );
        Ok(())
    }

    /// `mode` is SQLite's: `rwc`, `rw` or `ro`.
    pub(crate) fn sqlite_url(&self, mode: &str) -> String {
        let file = self.sqlite_file();
        format!(
            "sqlite:{}?mode={mode}",
            percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
        )
    }

    /// Whose directory it is, if we are root and it is not ours. That user runs the server.
    pub(crate) fn other_owner(&self) -> Option<Owner> {
        let dir = fs::metadata(&self.0).ok().filter(|dir| geteuid().is_root() && dir.uid() != 0)?;
        Some(Owner { uid: dir.uid(), gid: dir.gid() })
    }

    /// Does `work` with the rights of the server's user. So root sees what the server would, leaves files that
    /// it can use, and cannot be led elsewhere by a link that it made.
    pub(crate) fn as_owner<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let Some(Owner { uid, gid }) = self.other_owner() else { return work() };
        let become_owner = || {
            let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
            set_thread_groups(&[])?;
            set_thread_res_gid(gid, gid, gid)?;
            set_thread_res_uid(uid, uid, uid)
        };
        // On Linux, each thread has rights of its own.
        let work = || become_owner().map_err(Into::into).and_then(|()| work());
        let done = std::thread::scope(|scope| scope.spawn(work).join());
        done.unwrap_or_else(|_| Err(anyhow!("the work was cut short")))
            .with_context(|| format!("as user {uid}, who owns {}", self.0.display()))
    }

    /// Has `build` fill a scratch folder, and makes its files the server's boot files.
    pub(crate) fn fill_boot<T>(&self, build: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let boot = self.boot();
        self.create()?;
        self.as_owner(|| {
            fs::create_dir_all(&boot).with_context(|| format!("cannot create {}", boot.display()))
        })?;
        let scratch = tempfile::tempdir()?;
        let built = build(scratch.path())?;
        for entry in fs::read_dir(&scratch)? {
            let entry = entry?;
            let (name, bytes) = (entry.file_name(), fs::read(entry.path())?);
            self.as_owner(|| replace(&boot, Path::new(&name), &bytes))?;
        }
        Ok(built)
    }

    pub(crate) fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.with_context(|| format!("cannot create the data directory {}", self.0.display()))
    }

    /// Keeps other servers out for as long as the returned file is open.
    pub(crate) fn lock(&self) -> Result<File> {
        self.check_usable()?;
        self.create()?;
        let dir = self.0.display();
        let lock = File::options().create(true).append(true).open(self.0.join(LOCK));
        let mut lock = lock.with_context(|| format!("cannot write in {dir}"))?;
        lock.try_lock().with_context(|| format!("another server is using {dir}"))?;
        lock.set_len(0)?;
        writeln!(lock, "{}", std::process::id())?;
        Ok(lock)
    }

    /// The process id of the server that holds the lock.
    pub(crate) fn running_server(&self) -> Option<u32> {
        let lock = File::open(self.0.join(LOCK)).ok()?;
        let held = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        held.then(|| self.read(LOCK).ok()?.parse().ok())?
    }

    /// An empty folder for uploads. Call it under the lock: it drops what an earlier run left.
    pub(crate) fn fresh_uploads(&self) -> Result<PathBuf> {
        let dir = self.0.join("uploads");
        fs::create_dir_all(&dir)?;
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".tmp") {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(dir)
    }

    pub(crate) fn admin_token(&self) -> Result<Secret> {
        // The prefix keeps it out of the audit trail, should it be given in place of a name.
        self.kept(ADMIN_TOKEN, || Ok(format!("{}{}", Token::PREFIX, random_secret()?))).map(Secret::from)
    }

    pub(crate) fn site_key(&self) -> Result<Secret> {
        self.stored_site_key()?.map_or_else(|| self.kept(SITE_KEY, random_secret).map(Secret::from), Ok)
    }

    /// None before the first start.
    pub(crate) fn stored_site_key(&self) -> Result<Option<Secret>> {
        self.check_usable()?;
        if self.0.join(SITE_KEY).exists() {
            return Ok(Some(self.read(SITE_KEY)?.into()));
        }
        let dir = self.0.display();
        ensure!(!self.sqlite_file().exists(), "{dir} has a database but no {SITE_KEY}; restore that file");
        Ok(None)
    }

    /// Tells a restarted server from another of its name.
    pub(crate) fn server_id(&self) -> Result<Uuid> {
        self.kept("server-id", || Ok(Uuid::new_v4().to_string()))?
            .parse()
            .context("the file server-id holds no UUID")
    }

    /// Tells clients on this machine where the server listens.
    pub(crate) fn announce(&self, url: &str) -> Result<()> {
        self.write(URL, url)
    }

    /// The certificate by which clients trust the operators' listener.
    pub(crate) fn authority_file(&self) -> PathBuf {
        self.0.join(AUTHORITY)
    }

    pub(crate) fn publish_authority(&self, pem: &str) -> Result<()> {
        self.write(AUTHORITY, pem.trim_end())
    }

    /// The URL and the token of the server that last ran here.
    pub(crate) fn local_server(&self) -> Result<(String, String)> {
        Ok((self.read(URL)?, self.read(ADMIN_TOKEN)?))
    }

    fn kept(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
        if !self.0.join(name).exists() {
            self.write(name, &make()?)?;
        }
        self.read(name)
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.0.join(name);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        // An empty token would let anybody in.
        ensure!(!text.trim().is_empty(), "{} is empty; restore or remove it", path.display());
        Ok(text.trim().to_owned())
    }

    fn write(&self, name: &str, line: &str) -> Result<()> {
        replace(&self.0, Path::new(name), format!("{line}\n").as_bytes())
    }
}

/// Whole or not at all, durably, and with mode 0600.
fn replace(dir: &Path, name: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(dir.join(name))?;
        File::open(dir)?.sync_all()
    };
    write().with_context(|| format!("cannot write {} in {}", name.display(), dir.display()))
}

fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
