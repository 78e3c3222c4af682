//! The machine that the agent runs on, real or simulated.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use undercroft_model::agent::LogLine;
use undercroft_model::{Disk, Hardware};

pub(crate) type Console = Arc<dyn Fn(&str) + Send + Sync>;
type Loader = Box<dyn Fn(&Disk, u64) -> Result<String, String> + Send + Sync>;

pub struct Machine {
    pub(crate) hardware: Hardware,
    pub(crate) console: Console,
    pub(crate) scan: Box<dyn Fn() -> Vec<Disk> + Send + Sync>,
    pub(crate) log: Box<dyn Fn() -> Vec<LogLine> + Send + Sync>,
    /// How long a task waits for a disk that it wants.
    pub(crate) patience: Duration,
    /// How long an inspection waits for whatever may yet show itself.
    pub(crate) inspection_time: Duration,
    /// Whether the interfaces of the running kernel are the machine's own.
    pub(crate) owns_network: bool,
    pub(crate) efi_variables: Option<PathBuf>,
    pub(crate) load_system: Loader,
}

impl Machine {
    /// Each disk's name is the path that is opened. `console` receives a line at a time.
    pub fn new(hardware: Hardware, console: Arc<dyn Fn(&str) + Send + Sync>) -> Self {
        let disks = hardware.disks.clone();
        Self {
            hardware,
            console,
            scan: Box::new(move || disks.clone()),
            log: Box::new(Vec::new),
            patience: Duration::ZERO,
            inspection_time: Duration::ZERO,
            owns_network: false,
            efi_variables: None,
            load_system: Box::new(|_, _| Err("this machine cannot kexec".into())),
        }
    }

    /// For disks that come and go: `scan` lists those that are there now. A task waits up to `patience` for a
    /// disk that it wants, and an inspection for all of that time.
    pub fn with_scan(self, scan: impl Fn() -> Vec<Disk> + Send + Sync + 'static, patience: Duration) -> Self {
        Self { scan: Box::new(scan), patience, inspection_time: patience, ..self }
    }

    /// `take` gives the lines for the timeline that are new since its last call.
    pub fn with_log(self, take: impl Fn() -> Vec<LogLine> + Send + Sync + 'static) -> Self {
        Self { log: Box::new(take), ..self }
    }

    /// `load` readies the system on a disk whose image has so many bytes, and says what that is, or why it cannot.
    pub fn with_kexec(
        self,
        load: impl Fn(&Disk, u64) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        Self { load_system: Box::new(load), ..self }
    }

    /// For a machine that boots by UEFI: efivarfs, or a directory that stands for it.
    pub fn with_efi_variables(self, dir: PathBuf) -> Self {
        Self { efi_variables: Some(dir), ..self }
    }
}
