//! The distribution's kernel and modules: downloaded, never installed, and cached.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Doing, Error};
use crate::modules::{self, DRIVERS, EXTRAS, FILE_SYSTEMS, Module};
use crate::packages::{self, read_plain, write_synced};
use crate::tool::{self, command};

const INDEX: &str = "kernel.json";
const IMAGE: &str = "vmlinuz";
/// Rises when the cache's layout changes.
const FORMAT: &str = "2";
/// Higher levels take several times as long, and save a tenth.
const COMPRESSION_LEVEL: i32 = 9;

/// A cached kernel, with the modules that Undercroft has a use for, each compressed by itself.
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
        Self::with_modules(cache_dir, &[])
    }

    /// Each of `requested` is the name of one of the distribution's modules, or a module's file.
    pub(crate) fn with_modules(cache_dir: &Path, requested: &[String]) -> Result<Self, Error> {
        if !cfg!(target_arch = "x86_64") {
            let (what, architecture) = ("this machine's kernel".into(), std::env::consts::ARCH.into());
            return Err(Error::Architecture { what, architecture });
        }
        let names: Vec<_> = requested.iter().map(|module| modules::name_of(module)).collect();
        let mut files = Vec::new();
        for path in requested.iter().filter(|module| module.contains(".ko")) {
            files.push((modules::name_of(path), read_plain(Path::new(path))?));
        }
        let mut key = [&[FORMAT], DRIVERS, FILE_SYSTEMS, EXTRAS].concat().join(" ").into_bytes();
        key.extend(names.join(" ").bytes().chain(files.iter().flat_map(|(_, bytes)| bytes.iter().copied())));

        let dir = packages::cached(cache_dir, "kernel", &key, |scratch, kept| {
            let (version, packages) = find_packages()?;
            let tree = packages::unpack(&packages, scratch)?;
            // depmod prefers what it finds here to the distribution's module of the same name.
            let updates = tree.join(format!("lib/modules/{version}/updates"));
            fs::create_dir_all(&updates).on("create", &updates)?;
            for (name, bytes) in &files {
                check_version(name, bytes, &version)?;
                write_synced(&updates.join(format!("{name}.ko")), bytes)?;
            }
            select(&tree, version, &names, kept)
        })?;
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
        let wanted = modules::name_of(name);
        let found = self.index.modules.iter().find(|module| module.name == wanted);
        found.ok_or_else(|| Error::NoModule { module: name.to_owned(), version: self.version().to_owned() })
    }

    /// Those of the deploy ramdisk.
    pub(crate) fn drivers(&self) -> impl Iterator<Item = &Module> {
        self.index.modules.iter().filter(|module| module.is_driver)
    }

    pub(crate) fn module_file(&self, file: &str) -> PathBuf {
        self.image.with_file_name(file)
    }
}

fn find_packages() -> Result<(String, Vec<String>), Error> {
    ["linux-image-amd64", "linux-image-generic"]
        .into_iter()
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

fn check_version(name: &str, module: &[u8], version: &str) -> Result<(), Error> {
    let magic = format!("vermagic={version} ");
    if !module.windows(magic.len()).any(|window| window == magic.as_bytes()) {
        return Err(format!("it was not built for Linux {version}"))
            .doing(format_args!("add the module {name}"));
    }
    Ok(())
}

/// Copies the image and the wanted modules from the unpacked `tree` to `kept`, and indexes them.
fn select(tree: &Path, version: String, requested: &[String], kept: &Path) -> Result<(), Error> {
    let image = tree.join(format!("boot/vmlinuz-{version}"));
    write_synced(&kept.join(IMAGE), &fs::read(&image).on("read", &image)?)?;
    tool::output(command("depmod").arg("-b").arg(tree).arg(&version), "kmod")?;
    let [dependencies, aliases] = ["dep", "alias"].map(|kind| {
        let path = tree.join(format!("lib/modules/{version}/modules.{kind}"));
        fs::read_to_string(&path).on("read", &path)
    });
    let (mut modules, mut copied) = (modules::select(&dependencies?, &aliases?, requested), BTreeSet::new());
    if let Some(name) = requested.iter().find(|name| !modules.iter().any(|module| module.name == **name)) {
        return Err(Error::NoModule { module: name.clone(), version });
    }
    for module in &mut modules {
        let mut modprobe = command("modprobe");
        modprobe.args(["--show-depends", "-a", "-C", "/dev/null", "-S", &version, "-d"]).arg(tree);
        let steps = tool::text(modprobe.arg(&module.name).args(module.companion()), "kmod")?;
        for path in steps.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
            let file = format!("{}.ko.zst", modules::name_of(path));
            if copied.insert(file.clone()) {
                let packed = zstd::bulk::compress(&read_plain(Path::new(path))?, COMPRESSION_LEVEL);
                write_synced(&kept.join(&file), &packed.on("compress", Path::new(path))?)?;
            }
            if !module.files.contains(&file) {
                module.files.push(file);
            }
        }
    }
    let index = serde_json::to_vec(&Index { version, modules }).doing("index the kernel")?;
    write_synced(&kept.join(INDEX), &index)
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
}
