//! Builds an initramfs around a program, and the directory that nodes boot from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cpio::newc::{self, Builder};
use undercroft_model::boot_files::{INITRAMFS, KERNEL};

use crate::elf::Program;
use crate::error::{Doing, Error};
use crate::kernel::Kernel;
use crate::modules::{self, Module};
use crate::packages::read_plain;
use crate::{loaders, sysfs};

/// Some firmware and BMCs fetch it at a few hundred kilobytes a second.
const MAX_BYTES: u64 = 40_000_000;
/// Ends the walk through links that form a cycle.
const MAX_FIRMWARE_DEPTH: usize = 8;

/// By absolute path in the ramdisk.
type Files = BTreeMap<String, Vec<u8>>;

/// What a site adds to the ramdisk.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// Names of the distribution's modules, or paths of `.ko` files.
    pub modules: Vec<String>,
    /// Files or directories in `firmware_dir`, by the names that the kernel asks for.
    pub firmware: Vec<String>,
    pub firmware_dir: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Built {
    pub kernel_version: String,
    pub initramfs_bytes: u64,
    /// Why loaders that only some nodes need are missing.
    pub warnings: Vec<String>,
}

/// Fills `boot_dir` with `vmlinuz`, `initramfs` and the loaders. Each file is replaced atomically, and none
/// until all are ready. Blocks.
pub fn build(
    agent_binary: &Path,
    cache_dir: &Path,
    boot_dir: &Path,
    extras: &Extras,
) -> Result<Built, Error> {
    let mut contents = program(agent_binary)?;
    for name in &extras.firmware {
        add_firmware(&mut contents, &extras.firmware_dir, name.trim_end_matches('/'))?;
    }
    let (mut files, warnings) = loaders::gather(cache_dir)?;
    let kernel = Kernel::with_modules(cache_dir, &extras.modules)?;
    add_modules(&mut contents, &kernel, &Vec::from_iter(kernel.drivers()))?;
    // One that is not among the modules is built in.
    let file_systems = modules::FILE_SYSTEMS.iter().filter_map(|name| kernel.module(name).ok());
    add_module_files(&mut contents, &kernel, &Vec::from_iter(file_systems))?;
    let archive = archive(&contents, MAX_BYTES)?;
    let (kernel_version, initramfs_bytes) = (kernel.version().to_owned(), archive.len() as u64);
    files.push((KERNEL, fs::read(kernel.image()).on("read", kernel.image())?));
    files.push((INITRAMFS, archive));

    fs::create_dir_all(boot_dir).on("create", boot_dir)?;
    for (name, bytes) in files {
        replace(boot_dir, name, &bytes).on("write", &boot_dir.join(name))?;
    }
    Ok(Built { kernel_version, initramfs_bytes, warnings })
}

/// A zstd-compressed initramfs that holds `init` as `/init` with its libraries, and the named modules with
/// their dependencies (for [`crate::system::load_modules`]). Blocks.
pub fn initramfs(init: &Path, kernel: &Kernel, modules: &[&str]) -> Result<Vec<u8>, Error> {
    let mut files = program(init)?;
    let modules = modules.iter().map(|name| kernel.module(name)).collect::<Result<Vec<_>, _>>()?;
    add_modules(&mut files, kernel, &modules)?;
    archive(&files, MAX_BYTES)
}

fn program(init: &Path) -> Result<Files, Error> {
    let program = Program::read(init)?;
    let mut files = Files::from([("/init".to_owned(), program.bytes)]);
    for library in program.libraries {
        files.insert(library.to_string_lossy().into_owned(), fs::read(&library).on("read", &library)?);
    }
    Ok(files)
}

fn add_modules(files: &mut Files, kernel: &Kernel, modules: &[&Module]) -> Result<(), Error> {
    files.insert(modules::ALIASES.to_owned(), modules::alias_table(modules).into_bytes());
    add_module_files(files, kernel, modules)
}

fn add_module_files(files: &mut Files, kernel: &Kernel, modules: &[&Module]) -> Result<(), Error> {
    for file in modules.iter().flat_map(|module| &module.files).collect::<BTreeSet<_>>() {
        let path = kernel.module_file(file);
        files.insert(format!("{}/{file}", modules::DIRECTORY), fs::read(&path).on("read", &path)?);
    }
    for module in modules {
        files.insert(format!("{}/{}", modules::DIRECTORY, module.name), module.files.join("\n").into_bytes());
    }
    Ok(())
}

/// Unpacks what the distribution has compressed, since not every kernel can.
fn add_firmware(files: &mut Files, dir: &Path, name: &str) -> Result<(), Error> {
    let refuse = |cause: String| Err(cause).doing(format_args!("add the firmware {name}"));
    if name.split('/').any(|part| matches!(part, "" | "." | ".."))
        || name.split('/').count() > MAX_FIRMWARE_DEPTH
    {
        return refuse(format!("name it as the kernel does, by its path within {}", dir.display()));
    }
    let mut paths = ["", ".zst", ".xz"].into_iter().map(|suffix| dir.join(format!("{name}{suffix}")));
    match paths.find(|path| path.exists()) {
        Some(path) if path.is_dir() => sysfs::entries(&path)
            .iter()
            .try_for_each(|(entry, _)| add_firmware(files, dir, &format!("{name}/{entry}"))),
        Some(path) => {
            let plain = name.trim_end_matches(".zst").trim_end_matches(".xz");
            files.insert(format!("/lib/firmware/{plain}"), read_plain(&path)?);
            Ok(())
        }
        None => refuse(format!("it is not in {}; install the package that has it", dir.display())),
    }
}

fn archive(files: &Files, limit: u64) -> Result<Vec<u8>, Error> {
    let packed = pack(files).doing("pack the initramfs")?;
    let bytes = packed.len() as u64;
    if bytes > limit { Err(Error::TooLarge { bytes, limit }) } else { Ok(packed) }
}

fn pack(files: &Files) -> io::Result<Vec<u8>> {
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
        let packed = pack(&BTreeMap::from([("/a/b/echo".to_owned(), program.bytes)])).unwrap();
        fs::write(dir.path().join("cpio"), zstd::decode_all(&packed[..]).unwrap()).unwrap();
        let busybox = |args: &[&str]| {
            tool::text(command("busybox").args(args).current_dir(dir.path()), "busybox").unwrap()
        };
        assert_eq!(busybox(&["cpio", "-t", "-F", "cpio"]), "a\na/b\ndev\ndev/console\na/b/echo\n");
        busybox(&["cpio", "-i", "-d", "-F", "cpio", "a/b/echo"]);
        assert_eq!(busybox(&["env", "a/b/echo", "alive"]), "alive\n");
    }

    #[test]
    fn firmware_is_added_plain_under_the_kernels_names_and_within_the_limit() {
        let (dir, mut files) = (tempfile::tempdir().unwrap(), Files::new());
        let put = |name: &str, bytes: &[u8]| fs::write(dir.path().join(name), bytes).unwrap();
        fs::create_dir(dir.path().join("nic")).unwrap();
        put("nic/a.fw.zst", &zstd::encode_all(&b"first"[..], 1).unwrap());
        put("b.bin", b"second");
        tool::output(command("xz").arg(dir.path().join("b.bin")), "xz-utils").unwrap();
        for name in ["nic", "b.bin"] {
            add_firmware(&mut files, dir.path(), name).unwrap();
        }
        assert_eq!(files["/lib/firmware/nic/a.fw"], b"first");
        assert_eq!(files["/lib/firmware/b.bin"], b"second");
        for name in ["absent", "/b.bin", "nic/../b.bin"] {
            assert!(add_firmware(&mut files, dir.path(), name).unwrap_err().to_string().contains(name));
        }
        assert!(archive(&files, 1000).is_ok());
        assert!(matches!(archive(&files, 100), Err(Error::TooLarge { limit: 100, .. })));
    }
}
