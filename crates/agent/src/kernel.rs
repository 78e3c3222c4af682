//! The distribution's kernel and modules: downloaded, never installed, and cached.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use undercroft_model::Digest;

use crate::error::{Doing, Error};
use crate::modules::{DRIVERS, EXTRAS, Module, device_patterns};
use crate::tool::{self, command};

const INDEX: &str = "kernel.json";
const IMAGE: &str = "vmlinuz";

/// A cached kernel, with uncompressed copies of the modules that Undercroft has a use for.
#[derive(Clone, Debug)]
pub struct Kernel {
    image: PathBuf,
    index: Index,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Index {
    version: String,
    modules: Vec<Module>,
}

impl Kernel {
    /// Takes the kernel from the cache, after fetching it with `apt-get download` if it is not there. Blocks.
    pub fn find(cache_dir: &Path) -> Result<Self, Error> {
        // A release that wants other modules must not take an older release's selection for its own.
        let selection = Digest::of([DRIVERS, EXTRAS].concat().join(" ").as_bytes());
        let dir = cache_dir.join(format!("kernel-{:.8}", selection.to_string()));
        if !dir.exists() {
            fill(cache_dir, &dir)?;
        }
        let index = fs::read(dir.join(INDEX))
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .doing(format_args!("use the kernel cached in {} (delete it to fetch another)", dir.display()))?;
        Ok(Self { image: dir.join(IMAGE), index })
    }

    /// The bootable kernel.
    pub fn image(&self) -> &Path {
        &self.image
    }

    /// As `uname -r` gives it.
    pub fn version(&self) -> &str {
        &self.index.version
    }

    pub(crate) fn module(&self, name: &str) -> Result<&Module, Error> {
        let wanted = name.replace('-', "_");
        let found = self.index.modules.iter().find(|module| module.name == wanted);
        found.ok_or_else(|| Error::NoModule { module: name.to_owned(), version: self.version().to_owned() })
    }

    pub(crate) fn module_file(&self, file: &str) -> PathBuf {
        self.image.with_file_name(file)
    }
}

/// Makes `dir` appear whole or not at all, and only once among competing processes.
fn fill(cache_dir: &Path, dir: &Path) -> Result<(), Error> {
    fs::create_dir_all(cache_dir).on("create", cache_dir)?;
    let lock_path = cache_dir.join("kernel.lock");
    let lock = File::create(&lock_path).on("create", &lock_path)?;
    lock.lock().on("lock", &lock_path)?;
    if dir.exists() {
        return Ok(());
    }
    // A fixed name, so that the leavings of an interrupted download are cleared by the next.
    let scratch = std::path::absolute(cache_dir.join("kernel.partial")).on("resolve", cache_dir)?;
    if scratch.exists() {
        fs::remove_dir_all(&scratch).on("remove", &scratch)?;
    }
    let (tree, kept) = (scratch.join("tree"), scratch.join("kept"));
    fs::create_dir_all(&kept).on("create", &kept)?;
    let (version, packages) = find_packages()?;
    unpack(&packages, &scratch, &tree)?;
    select(&tree, version, &kept)?;
    fs::rename(&kept, dir).on("create", dir)?;
    fs::remove_dir_all(&scratch).on("remove", &scratch)
}

fn find_packages() -> Result<(String, Vec<String>), Error> {
    ["linux-image-amd64", "linux-image-generic"]
        .into_iter()
        .filter(|_| cfg!(target_arch = "x86_64"))
        .filter_map(|meta| tool::text(command("apt-cache").args(["depends", meta]), "apt").ok())
        .find_map(|depends| packages_behind(&depends))
        .ok_or(Error::NoKernelPackage)
}

/// The kernel's version and packages, from what `apt-cache depends` says of its metapackage.
fn packages_behind(depends: &str) -> Option<(String, Vec<String>)> {
    let names = depends.lines().filter_map(|line| Some(line.split_once("Depends: ")?.1.trim()));
    let version = names
        .clone()
        .filter_map(|name| name.strip_prefix("linux-image-"))
        .find(|version| version.starts_with(|c: char| c.is_ascii_digit()))?;
    let mut packages = vec![format!("linux-image-{version}")];
    packages.extend(names.filter(|name| name.starts_with("linux-modules-")).map(str::to_owned));
    // Ubuntu's image has no modules, and its metapackage names only the extra ones.
    let modules = format!("linux-modules-{version}");
    if version.ends_with("-generic") && !packages.contains(&modules) {
        packages.push(modules);
    }
    Some((version.to_owned(), packages))
}

fn unpack(packages: &[String], scratch: &Path, tree: &Path) -> Result<(), Error> {
    tool::output(command("apt-get").arg("download").args(packages).current_dir(scratch), "apt")
        .doing(format_args!("download {} (`apt-get update` may help)", packages.join(" ")))?;
    for entry in fs::read_dir(scratch).on("list", scratch)? {
        let path = entry.on("list", scratch)?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            tool::output(command("dpkg-deb").arg("-x").arg(&path).arg(tree), "dpkg")?;
        }
    }
    // Newer packages put their modules under /usr, while kmod looks in /lib.
    let lib = tree.join("lib");
    if !lib.exists() {
        std::os::unix::fs::symlink("usr/lib", &lib).on("create", &lib)?;
    }
    Ok(())
}

/// Copies the image and the wanted modules from the unpacked `tree` to `kept`, and indexes them.
fn select(tree: &Path, version: String, kept: &Path) -> Result<(), Error> {
    let image = tree.join(format!("boot/vmlinuz-{version}"));
    write_synced(&kept.join(IMAGE), &fs::read(&image).on("read", &image)?)?;
    tool::output(command("depmod").arg("-b").arg(tree).arg(&version), "kmod")?;
    let aliases = tree.join(format!("lib/modules/{version}/modules.alias"));
    let aliases = fs::read_to_string(&aliases).on("read", &aliases)?;
    let mut modules = Vec::new();
    for name in [DRIVERS, EXTRAS].concat() {
        let mut modprobe = command("modprobe");
        modprobe.args(["--show-depends", "-C", "/dev/null", "-S", &version, "-d"]).arg(tree).arg(name);
        // Not every kernel has every module; asking for one that is absent fails later, by name.
        let Ok(steps) = tool::text(&mut modprobe, "kmod") else { continue };
        let paths = steps.lines().filter_map(|line| line.strip_prefix("insmod "));
        let files = paths.map(|path| keep_module(Path::new(path.trim()), kept)).collect::<Result<_, _>>()?;
        modules.push(Module { name: name.to_owned(), files, devices: device_patterns(&aliases, name) });
    }
    if modules.is_empty() {
        return Err("modprobe found none").doing(format_args!("list the modules of kernel {version}"));
    }
    let index = serde_json::to_vec(&Index { version, modules }).doing("index the kernel")?;
    write_synced(&kept.join(INDEX), &index)
}

/// Copies a module into `kept`, uncompressed, and returns its name there.
fn keep_module(path: &Path, kept: &Path) -> Result<String, Error> {
    let (name, bytes) = match path.extension().and_then(|extension| extension.to_str()) {
        Some("xz") => (path.file_stem(), tool::output(command("xz").arg("-dc").arg(path), "xz-utils")?),
        Some("zst") => (path.file_stem(), File::open(path).and_then(zstd::decode_all).on("read", path)?),
        _ => (path.file_name(), fs::read(path).on("read", path)?),
    };
    let name = name.unwrap_or_default().to_string_lossy().into_owned();
    write_synced(&kept.join(&name), &bytes)?;
    Ok(name)
}

fn write_synced(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::write(path, bytes).and_then(|()| File::open(path)?.sync_all()).on("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_follow_from_the_metapackage() {
        let debian = "linux-image-amd64\n  Depends: linux-image-6.1.0-59-amd64\n";
        let (version, packages) = packages_behind(debian).unwrap();
        assert_eq!((&*version, &*packages.join(" ")), ("6.1.0-59-amd64", "linux-image-6.1.0-59-amd64"));

        let ubuntu = "linux-image-generic\n  Depends: linux-image-6.8.0-51-generic\n  \
                      Depends: linux-modules-extra-6.8.0-51-generic\n  Depends: linux-firmware\n";
        assert_eq!(
            packages_behind(ubuntu).unwrap().1.join(" "),
            "linux-image-6.8.0-51-generic linux-modules-extra-6.8.0-51-generic linux-modules-6.8.0-51-generic"
        );
        assert_eq!(packages_behind("<linux-image-generic>\n"), None);
    }

    #[test]
    fn compressed_modules_are_kept_plain() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("a.ko"), "first").unwrap();
        tool::output(command("xz").arg(dir.path().join("a.ko")), "xz-utils").unwrap();
        fs::write(dir.path().join("b.ko.zst"), zstd::encode_all(&b"second"[..], 1).unwrap()).unwrap();
        for (file, content) in [("a.ko.xz", "first"), ("b.ko.zst", "second")] {
            let name = keep_module(&dir.path().join(file), dir.path()).unwrap();
            assert!(name.ends_with(".ko"));
            assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), content);
        }
    }
}
