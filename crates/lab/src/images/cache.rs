//! Keeps built files between labs, for as long as their inputs stay the same.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use undercroft_model::Digest;

/// A lab copies what it needs as it starts, so by this time nobody reads an entry.
const KEEP_UNUSED: Duration = Duration::from_secs(600);

/// `$UNDERCROFT_CACHE_DIR`, or else `undercroft` in the user's cache directory.
pub fn cache_dir() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let dir = variable("UNDERCROFT_CACHE_DIR").or_else(|| Some(user()?.join("undercroft")));
    Ok(std::path::absolute(dir.context("there is no home directory for a cache; set UNDERCROFT_CACHE_DIR")?)?)
}

/// The directory that `build` fills from `inputs`. It appears whole or not at all.
pub(super) fn entry(
    cache: &Path,
    inputs: &[&Path],
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let unusable = || format!("cannot use the cache {}", cache.display());
    fs::create_dir_all(cache).with_context(unusable)?;
    let lock = File::open(cache).with_context(unusable)?;
    lock.lock().with_context(unusable)?;

    let dir = cache.join(fingerprint(inputs).with_context(unusable)?);
    if !dir.exists() {
        evict(cache).with_context(unusable)?;
        let partial = tempfile::tempdir_in(cache).with_context(unusable)?;
        build(partial.path())?;
        fs::rename(partial.path(), &dir).with_context(unusable)?;
    }
    File::open(&dir).and_then(|dir| dir.set_modified(SystemTime::now())).with_context(unusable)?;
    Ok(dir)
}

fn fingerprint(inputs: &[&Path]) -> io::Result<String> {
    let describe = |path: &&Path| {
        let file = fs::metadata(path)?;
        Ok(format!("{path:?} {} {:?}\n", file.len(), file.modified()?))
    };
    let text = inputs.iter().map(describe).collect::<io::Result<String>>()?;
    Ok(format!("{:.16}", Digest::of(text.as_bytes()).to_string()))
}

/// Removes older builds, and what interrupted ones left.
fn evict(cache: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let ours = name.starts_with(".tmp") || (name.len() == 16 && hex::decode(&name).is_ok());
        if ours && entry.metadata()?.modified()?.elapsed().is_ok_and(|unused| unused > KEEP_UNUSED) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn an_entry_is_built_once_for_each_state_of_its_inputs() {
        let dir = tempfile::tempdir().unwrap();
        let (cache, input) = (dir.path().join("cache"), dir.path().join("input"));
        let copy = |out: &Path| Ok(fs::copy(&input, out.join("copy")).map(drop)?);
        let fail = |_: &Path| Err(anyhow!("built"));

        fs::write(&input, "one").unwrap();
        assert!(entry(&cache, &[&input], fail).is_err());
        let first = entry(&cache, &[&input], copy).unwrap();
        assert_eq!(entry(&cache, &[&input], fail).unwrap(), first);

        File::open(&first).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        fs::write(&input, "three").unwrap();
        assert_eq!(fs::read(entry(&cache, &[&input], copy).unwrap().join("copy")).unwrap(), b"three");
        assert!(!first.exists());
    }
}
