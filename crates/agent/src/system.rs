//! The chores of any PID 1 that starts from one of our initramfs archives.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount};

use crate::error::{Doing, Error};
use crate::log;
use crate::modules::{self, ALWAYS, BUSES};
pub use crate::network::configure_network;
use crate::sysfs::{attribute, entries};

pub(crate) const POLL: Duration = Duration::from_millis(100);

/// Mounts `/proc`, `/sys` and `/dev`.
pub fn mount_pseudo_filesystems() -> Result<(), Error> {
    for (kind, target) in [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev")] {
        fs::create_dir_all(target).doing(format_args!("create {target}"))?;
        mount(kind, target, kind, MountFlags::NOSUID, None).doing(format_args!("mount {target}"))?;
    }
    Ok(())
}

/// Loads the initramfs's drivers for the devices that are present, and the modules that serve no device. It
/// leaves a thread that does the same for devices that appear later. A module that fails is named on the
/// console, since the machine may do without it. Needs `/sys`.
pub fn load_modules() -> Result<(), Error> {
    let table = fs::read_to_string(modules::ALIASES).doing("read the list of modules")?;
    let mut loader = Loader { aliases: table.leak().lines().collect(), ..Loader::default() };
    loader.serve(ALWAYS);
    loader.catch_up();
    thread::spawn(move || {
        loop {
            thread::sleep(POLL);
            loader.catch_up();
        }
    });
    Ok(())
}

pub(crate) fn load_named(modules: &[&str]) {
    Loader::default().load(modules);
}

#[derive(Default)]
struct Loader {
    aliases: Vec<&'static str>,
    /// The kernel's count of device events, at the last look.
    events: Option<String>,
    served: HashSet<String>,
    tried: HashSet<String>,
}

impl Loader {
    /// A driver can reveal more devices, as virtio_pci does.
    fn catch_up(&mut self) {
        while let events = attribute(Path::new("/sys/kernel"), "uevent_seqnum")
            && events != self.events
        {
            self.events = events;
            for (_, device) in
                BUSES.iter().flat_map(|bus| entries(Path::new(&format!("/sys/bus/{bus}/devices"))))
            {
                attribute(&device, "modalias").inspect(|modalias| self.serve(modalias));
            }
        }
    }

    fn serve(&mut self, modalias: &str) {
        if self.served.insert(modalias.to_owned()) {
            self.load(&modules::drivers_for(&self.aliases, modalias));
        }
    }

    fn load(&mut self, modules: &[&str]) {
        let dir = Path::new(modules::DIRECTORY);
        for module in modules {
            for file in attribute(dir, module).unwrap_or_default().lines() {
                if self.tried.insert(file.to_owned())
                    && let Err(error) = load(&dir.join(file))
                {
                    log::warn(&format!("cannot load {file}: {error}"));
                }
            }
        }
    }
}

fn load(file: &Path) -> io::Result<()> {
    match rustix::system::init_module(&zstd::decode_all(&fs::read(file)?[..])?, c"") {
        // ENODEV: it is for another CPU, firmware or hypervisor.
        Ok(()) | Err(Errno::EXIST | Errno::NODEV) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(crate) async fn wait_for<T>(timeout: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() > timeout {
            return found;
        }
        tokio::time::sleep(POLL).await;
    }
}
