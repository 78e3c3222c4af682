//! What a lab's machines boot: the server's boot files and the two demo images, real or stand-in.

mod cache;
pub(crate) mod disk;
mod esp;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use undercroft_agent::kernel::Kernel;
use undercroft_agent::ramdisk;
use undercroft_image::boot::Loaders;
use undercroft_model::boot_files;

pub use self::cache::cache_dir;
use crate::options::{ImageOptions, Machines};
use crate::{packages, programs, say};

const NAMES: [&str; 2] = ["overcloud-control", "overcloud-compute"];

/// For the ramdisk and the demo images alike. Under emulation, printing and self-tests take seconds, and
/// a busy host fails the kernel's check of its timer.
pub(crate) const KERNEL_ARGS: [&str; 5] =
    ["console=ttyS0,115200", "quiet", "cryptomgr.notests", "mitigations=off", "no_timer_check"];

const GUEST_MODULES: [&str; 9] =
    ["virtio_pci", "virtio_net", "e1000e", "virtio_blk", "virtio_scsi", "sd_mod", "nvme", "button", "evdev"];

pub(crate) struct DemoImage {
    pub name: &'static str,
    pub disk: Vec<u8>,
}

/// A directory in the cache with the real boot files, and the demo images' boot partition. Blocks.
pub(crate) fn real() -> Result<PathBuf> {
    let (agent, init) = (programs::sibling("undercroft-agent")?, programs::sibling("undercroft-demo-init")?);
    packages::check(&packages::BOOT_FILES)?;
    let loaders = Loaders::find()?;
    let cache = cache_dir()?;
    if !cache.exists() {
        say(format_args!("fetching the distribution's kernel into {}", cache.display()));
    }
    let kernel = Kernel::find(&cache)?;
    // This program is an input too: it holds the recipe.
    let inputs = [&programs::this_program()?, &agent, &init, kernel.image()];
    cache::entry(&cache.join("lab"), &inputs, |dir| {
        say("building the ramdisk and the demo images");
        ramdisk::build(&agent, &cache, dir, &ramdisk::Extras::default())?.warnings.iter().for_each(say);
        esp::build(&loaders, dir, kernel.image(), &ramdisk::initramfs(&init, &kernel, &GUEST_MODULES)?)
    })
}

/// Fills the server's `boot_dir` from what [`real`] made, or with stand-ins, and gives the demo images.
pub(crate) fn install(real: Option<&Path>, boot_dir: &Path) -> Result<Vec<DemoImage>> {
    fs::create_dir_all(boot_dir)?;
    let optional =
        boot_files::OPTIONAL.into_iter().filter(|name| real.is_none_or(|dir| dir.join(name).exists()));
    for name in boot_files::ALL.into_iter().chain(optional) {
        match real {
            Some(dir) => fs::copy(dir.join(name), boot_dir.join(name)).map(drop),
            None => fs::write(boot_dir.join(name), stand_in(name)),
        }
        .with_context(|| format!("cannot put {name} into {}", boot_dir.display()))?;
    }
    let loader = real.map(esp::read).transpose()?;
    NAMES.into_iter().map(|name| Ok(DemoImage { name, disk: disk::build(name, loader.as_ref())? })).collect()
}

/// Creates a demo image's file, and never replaces one that exists. Blocks.
pub fn write_image(options: &ImageOptions) -> Result<()> {
    let ImageOptions { name, file, machines, size, unbootable, esp } = options;
    let needs_kernel = *machines == Machines::Qemu && !unbootable;
    let loader = match needs_kernel {
        true => Some(esp::read(&real()?)?),
        false => esp.then(esp::stand_in).transpose()?,
    };
    let least_bytes = u64::from(size.unwrap_or(0)) * disk::MIB;
    let disk = File::create_new(file).with_context(|| format!("cannot create {}", file.display()))?;
    let written = if *unbootable {
        disk::write_unbootable(disk, least_bytes)
    } else {
        disk::write(disk, name, loader.as_ref(), least_bytes)
    };
    written.with_context(|| format!("cannot write {}", file.display()))
}

/// What a sim machine expects in place of a boot file. It spans several TFTP blocks, and GRUB's over 65,536 of the smallest.
pub(crate) fn stand_in(name: &str) -> Vec<u8> {
    let lines = if name == boot_files::GRUB_NET { 20_000 } else { 200 };
    format!("a stand-in for {name}\n").repeat(lines).into_bytes()
}
