//! The files in a server's data directory.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use undercroft_model::Secret;
use uuid::Uuid;

const ADMIN_TOKEN: &str = "admin-token";
const SITE_KEY: &str = "site-key";
const DATABASE: &str = "undercroft.db";
const URL: &str = "url";

pub(crate) struct DataDir(PathBuf);

impl DataDir {
    /// `None` is the usual place for this user.
    pub(crate) fn at(dir: Option<PathBuf>) -> Result<Self> {
        let usual = || {
            if rustix::process::geteuid().is_root() {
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
        self.0.join("images")
    }

    pub(crate) fn sqlite_url(&self) -> String {
        let file = self.0.join(DATABASE);
        format!("sqlite:{}?mode=rwc", percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC))
    }

    pub(crate) fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.with_context(|| format!("cannot create the data directory {}", self.0.display()))
    }

    /// Keeps other servers out for as long as the returned file is open.
    pub(crate) fn lock(&self) -> Result<File> {
        self.create()?;
        let dir = self.0.display();
        let lock = File::create(self.0.join("lock")).with_context(|| format!("cannot write in {dir}"))?;
        lock.try_lock().with_context(|| format!("another server is using {dir}"))?;
        Ok(lock)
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
        self.kept(ADMIN_TOKEN, random_secret).map(Secret::from)
    }

    pub(crate) fn site_key(&self) -> Result<Secret> {
        let lost = self.0.join(DATABASE).exists() && !self.0.join(SITE_KEY).exists();
        ensure!(!lost, "{} has a database but no {SITE_KEY}; restore that file", self.0.display());
        self.kept(SITE_KEY, random_secret).map(Secret::from)
    }

    /// Lets a restarted server take up its own work at once.
    pub(crate) fn server_id(&self) -> Result<Uuid> {
        self.kept("server-id", || Ok(Uuid::new_v4().to_string()))?
            .parse()
            .context("the file server-id holds no UUID")
    }

    /// Tells clients on this machine where the server listens.
    pub(crate) fn announce(&self, url: &str) -> Result<()> {
        self.write(URL, url)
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

    /// Whole or not at all, durably, and with mode 0600.
    fn write(&self, name: &str, line: &str) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{line}")?;
            file.as_file().sync_all()?;
            file.persist(self.0.join(name))?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {name} in {}", self.0.display()))
    }
}

fn random_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
