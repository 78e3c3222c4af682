//! Builds an initramfs around a program, and the directory that nodes boot from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cpio::newc::{self, Builder};
use serde::Serialize;
use undercroft_model::boot_files::{BIOS_LOADER, INITRAMFS, KERNEL, UEFI_LOADER};

use crate::elf::Program;
use crate::error::{Doing, Error};
use crate::kernel::Kernel;
use crate::modules;

const IPXE_DIRECTORY: &str = "/usr/lib/ipxe";
const IPXE_FILES: [&str; 2] = [BIOS_LOADER, UEFI_LOADER];

#[derive(Clone, Debug, Serialize)]
pub struct Built {
    pub kernel_version: String,
    pub initramfs_bytes: u64,
}

/// Fills `boot_dir` with `vmlinuz`, `initramfs` and iPXE. Each file is replaced atomically, and none
/// until all are ready. Blocks.
pub fn build(agent_binary: &Path, cache_dir: &Path, boot_dir: &Path) -> Result<Built, Error> {
    let mut files = Vec::new();
    for name in IPXE_FILES {
        let path = Path::new(IPXE_DIRECTORY).join(name);
        let bytes = fs::read(&path).doing(format_args!("read {}, from the package ipxe", path.display()))?;
        files.push((name, bytes));
    }
    let kernel = Kernel::find(cache_dir)?;
    let drivers: Vec<_> =
        modules::DRIVERS.iter().copied().filter(|name| kernel.module(name).is_ok()).collect();
    let archive = initramfs(agent_binary, &kernel, &drivers)?;
    let built = Built { kernel_version: kernel.version().to_owned(), initramfs_bytes: archive.len() as u64 };
    files.push((KERNEL, fs::read(kernel.image()).on("read", kernel.image())?));
    files.push((INITRAMFS, archive));

    fs::create_dir_all(boot_dir).on("create", boot_dir)?;
    for (name, bytes) in files {
        replace(boot_dir, name, &bytes).on("write", &boot_dir.join(name))?;
    }
    Ok(built)
}

/// A zstd-compressed initramfs that holds `init` as `/init` with its libraries, and the named modules with
/// their dependencies (for [`crate::system::load_modules`]). Blocks.
pub fn initramfs(init: &Path, kernel: &Kernel, modules: &[&str]) -> Result<Vec<u8>, Error> {
    let program = Program::read(init)?;
    let mut files = BTreeMap::from([("/init".to_owned(), program.bytes)]);
    for library in program.libraries {
        files.insert(library.to_string_lossy().into_owned(), fs::read(&library).on("read", &library)?);
    }
    let modules = modules.iter().map(|name| kernel.module(name)).collect::<Result<Vec<_>, _>>()?;
    for file in modules.iter().flat_map(|module| &module.files).collect::<BTreeSet<_>>() {
        let path = kernel.module_file(file);
        files.insert(format!("{}/{file}", modules::DIRECTORY), fs::read(&path).on("read", &path)?);
    }
    files.insert(modules::INDEX.to_owned(), serde_json::to_vec(&modules).doing("index the modules")?);
    archive(&files).doing("pack the initramfs")
}

fn archive(files: &BTreeMap<String, Vec<u8>>) -> io::Result<Vec<u8>> {
    let files = files.iter().map(|(path, bytes)| (path.trim_start_matches('/'), bytes));
    // The kernel creates no missing parents. In sorted order they precede their children.
    let mut directories = BTreeSet::from(["dev"]);
    for (path, _) in files.clone() {
        directories.extend(path.match_indices('/').map(|(at, _)| &path[..at]));
    }

    let mut out = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    for directory in directories {
        Builder::new(directory).mode(0o040_755).write(&mut out, 0).finish()?;
    }
    // The kernel opens this as init's standard streams, before anything is mounted.
    Builder::new("dev/console").mode(0o020_600).rdev_major(5).rdev_minor(1).write(&mut out, 0).finish()?;
    for (path, bytes) in files {
        let length = bytes.len().try_into().map_err(io::Error::other)?;
        let mut entry = Builder::new(path).mode(0o100_755).write(&mut out, length);
        entry.write_all(bytes)?;
        entry.finish()?;
    }
    newc::trailer(out)?.finish()
}

fn replace(dir: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(dir)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(dir.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tool::{self, command};

    #[test]
    fn another_cpio_unpacks_a_stripped_program_that_still_runs() {
        let program = Program::read(Path::new("/bin/echo")).unwrap();
        assert!(program.bytes.len() < fs::read("/bin/echo").unwrap().len());
        assert!(program.libraries.iter().any(|path| path.ends_with("libc.so.6")));

        let dir = tempfile::tempdir().unwrap();
        let packed = archive(&BTreeMap::from([("/a/b/echo".to_owned(), program.bytes)])).unwrap();
        fs::write(dir.path().join("cpio"), zstd::decode_all(&packed[..]).unwrap()).unwrap();
        let busybox = |args: &[&str]| {
            tool::text(command("busybox").args(args).current_dir(dir.path()), "busybox").unwrap()
        };
        assert_eq!(busybox(&["cpio", "-t", "-F", "cpio"]), "a\na/b\ndev\ndev/console\na/b/echo\n");
        busybox(&["cpio", "-i", "-d", "-F", "cpio", "a/b/echo"]);
        assert_eq!(busybox(&["env", "a/b/echo", "alive"]), "alive\n");
    }
}
