//! The data directory's format, and what a backup, a restore and a new key need of it.

use std::fs::{self, File};
use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use undercroft_model::Secret;
use undercroft_store::FORMAT;

use super::{ADMIN_TOKEN, DataDir, IMAGES, LOCK, SITE_KEY, random_secret};

const FORMAT_FILE: &str = "format";
/// Is there from a restore's first write to its last.
const RESTORING: &str = "restoring";
/// What a directory may hold without being a site's: `init` makes the first, and mkfs the last.
const HARMLESS: [&str; 3] = ["boot", LOCK, "lost+found"];

/// A restore under way. Dropping it removes all that was written.
pub(crate) struct Vacancy<'d> {
    dir: &'d DataDir,
    existed: bool,
    filled: bool,
    _lock: File,
}

impl DataDir {
    /// Refuses, without writing, what a newer release or an unfinished restore has left.
    pub(super) fn check_usable(&self) -> Result<()> {
        let dir = self.0.display();
        ensure!(
            !self.0.join(RESTORING).exists(),
            "a restore into {dir} has not finished; if it was cut short, empty the directory and restore again"
        );
        if self.0.join(FORMAT_FILE).exists() {
            let format = self.read(FORMAT_FILE)?.parse::<u32>();
            let format =
                format.with_context(|| format!("the file {FORMAT_FILE} in {dir} holds no number"))?;
            ensure!(
                format <= FORMAT,
                "{dir} has format {format}, and this release reads up to {FORMAT}; use a newer release"
            );
        }
        Ok(())
    }

    /// Keeps older releases out from now on. It writes only a change, since the disk may be full.
    pub(crate) fn mark_format(&self) -> Result<()> {
        let format = FORMAT.to_string();
        if self.read(FORMAT_FILE).is_ok_and(|marked| marked == format) {
            return Ok(());
        }
        self.write(FORMAT_FILE, &format)
    }

    /// The key of a site that must exist already.
    pub(crate) fn existing_site_key(&self) -> Result<Secret> {
        self.stored_site_key()?.with_context(|| {
            format!("no site was found in {}; give the server's --config or --data-dir", self.0.display())
        })
    }

    pub(crate) fn stored_admin_token(&self) -> Result<Option<Secret>> {
        self.0.join(ADMIN_TOKEN).exists().then(|| self.read(ADMIN_TOKEN).map(Secret::from)).transpose()
    }

    /// Puts a new key before those that there are, and returns them all.
    pub(crate) fn add_site_key(&self) -> Result<Secret> {
        let keys = format!("{}\n{}", random_secret()?, self.read(SITE_KEY)?);
        self.write(SITE_KEY, &keys).map(|()| keys.into())
    }

    /// Call it once nothing is sealed with them.
    pub(crate) fn drop_former_site_keys(&self) -> Result<()> {
        self.write(SITE_KEY, self.read(SITE_KEY)?.lines().next().context("there is no key")?)
    }

    /// Takes the directory for a restore, if it holds no site.
    pub(crate) fn vacancy(&self) -> Result<Vacancy<'_>> {
        let existed = self.0.exists();
        // Before the lock, which would write in a site's directory, and again under it.
        self.check_usable().and_then(|()| self.check_vacant())?;
        let lock = self.lock()?;
        self.check_vacant()?;
        let vacancy = Vacancy { dir: self, existed, filled: false, _lock: lock };
        self.write(RESTORING, "").map(|()| vacancy)
    }

    fn check_vacant(&self) -> Result<()> {
        if let Some(name) = self.contents()?.into_iter().min() {
            bail!(
                "{} is not empty (it holds {}), and a restore overwrites nothing; move it aside, or give \
                 another --data-dir",
                self.0.display(),
                name.display()
            );
        }
        Ok(())
    }

    fn contents(&self) -> Result<Vec<std::ffi::OsString>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.0.display()))?,
        };
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        names.retain(|name| !HARMLESS.iter().any(|harmless| name == harmless));
        Ok(names)
    }
}

impl Vacancy<'_> {
    pub(crate) fn put_site_key(&self, key: &str) -> Result<()> {
        self.dir.write(SITE_KEY, key)
    }

    pub(crate) fn put_admin_token(&self, token: &str) -> Result<()> {
        self.dir.write(ADMIN_TOKEN, token)
    }

    /// Lets a server start.
    pub(crate) fn keep(mut self) -> Result<()> {
        self.filled = true;
        fs::remove_file(self.dir.0.join(RESTORING))?;
        Ok(File::open(&self.dir.0)?.sync_all()?)
    }

    /// Removes only what a restore makes, and its mark last.
    fn clear(&self) -> Result<()> {
        let dir = &self.dir.0;
        // Only this directory was found empty, so images that are kept elsewhere are not ours to remove.
        if dir.join(IMAGES).exists() {
            fs::remove_dir_all(dir.join(IMAGES))?;
        }
        let database = ["", "-wal", "-shm"].map(|suffix| format!("{}{suffix}", super::DATABASE));
        let others = [SITE_KEY, ADMIN_TOKEN, FORMAT_FILE, RESTORING, LOCK];
        for name in database.iter().map(String::as_str).chain(others) {
            match fs::remove_file(dir.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
        if !self.existed {
            fs::remove_dir(dir)?;
        }
        Ok(())
    }
}

impl Drop for Vacancy<'_> {
    fn drop(&mut self) {
        if !self.filled
            && let Err(error) = self.clear()
        {
            tracing::warn!("cannot clear {}: {error:#}", self.dir.0.display());
        }
    }
}
