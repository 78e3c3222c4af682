//! A bootable ISO for one boot of one node. All nodes share an image, and a node's two scripts are laid over
//! it as it is sent, so a thousand boots take no more room than one, and leave nothing to remove.

mod image;
mod serve;

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use undercroft_model::boot_files::{GRUB_CD, ISOLINUX, LDLINUX, SHIM};
use uuid::Uuid;

use crate::linux::Linux;
use crate::recent::Recent;
use crate::service::EXPLAIN_EVERY;
use crate::{Setup, script};
use image::{Image, Parts};
#[cfg(feature = "fuzzing")]
pub use serve::fuzz;
pub(crate) use serve::{media_router, respond};

/// The size and age of each file that went into an image.
type Stamps = Vec<(u64, SystemTime)>;

pub(crate) struct Isos {
    /// By the kernel's name.
    built: Mutex<HashMap<&'static str, (Stamps, Arc<Image>)>>,
    /// A BMC reads in thousands of pieces, and the timeline needs few of them.
    noted: Mutex<Recent<Uuid>>,
}

impl Isos {
    pub(crate) fn new() -> Self {
        Self { built: Mutex::default(), noted: Mutex::new(Recent::new(EXPLAIN_EVERY)) }
    }

    /// Blocks while the image is built, which it is again whenever one of its files has changed.
    fn get(&self, setup: &Setup, linux: &Linux) -> Result<Iso, String> {
        let stamp = |name| {
            let stamp = setup.path(name).metadata().and_then(|file| Ok((file.len(), file.modified()?)));
            stamp.map_err(|error| setup.unreadable(name, &error))
        };
        let names = [linux.kernel, linux.initrd, SHIM, GRUB_CD, ISOLINUX, LDLINUX];
        let stamps = names.into_iter().map(stamp).collect::<Result<Stamps, _>>()?;
        let mut built = self.built.lock();
        let image = match built.get(linux.kernel).filter(|(old, _)| *old == stamps) {
            Some((_, image)) => image.clone(),
            None => Arc::new(build(setup, linux)?),
        };
        built.insert(linux.kernel, (stamps, image.clone()));
        let scripts = [
            (image.grub_script.clone(), script::grub(image::KERNEL, image::INITRD, &linux.args)),
            (image.isolinux_script.clone(), script::isolinux(image::KERNEL, image::INITRD, &linux.args)),
        ];
        Ok(Iso { image, scripts })
    }
}

fn build(setup: &Setup, linux: &Linux) -> Result<Image, String> {
    let read = |name| std::fs::read(setup.path(name)).map_err(|error| setup.unreadable(name, &error));
    let parts = Parts {
        kernel: read(linux.kernel)?,
        initrd: read(linux.initrd)?,
        shim: read(SHIM)?,
        grub: read(GRUB_CD)?,
        isolinux: read(ISOLINUX)?,
        ldlinux: read(LDLINUX)?,
    };
    // The file has no name, so it goes when the server does.
    let image =
        tempfile::tempfile_in(&setup.boot_dir).map_err(Into::into).and_then(|file| image::build(file, parts));
    image.map_err(|cause| format!("cannot make an ISO in {}: {cause}", setup.boot_dir.display()))
}

struct Iso {
    image: Arc<Image>,
    scripts: [(Range<u64>, String); 2],
}

impl Iso {
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.image.file.read_exact_at(&mut bytes, range.start)?;
        for (place, script) in &self.scripts {
            for (at, byte) in place.clone().zip(script.bytes()).filter(|(at, _)| range.contains(at)) {
                bytes[(at - range.start) as usize] = byte;
            }
        }
        Ok(bytes)
    }
}
