//! The fault `single-step`: a sim machine and its BMC stop at each step, so that something can be done to the
//! server at a known point. Each stop is a file that names the step, and lasts until that file is removed.

use std::fmt::Display;
use std::fs::File;
use std::future::poll_fn;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use crate::console::Console;
use crate::directory::Directory;
use crate::faults::{Faults, SimFault};

const LOOK_AGAIN: Duration = Duration::from_millis(10);

pub(crate) struct Steps {
    faults: Faults,
    console: Console,
    machine: Gate,
    bmc: Gate,
}

struct Gate {
    file: PathBuf,
    /// Spares the machines of an ordinary lab the look at the file.
    used: AtomicBool,
}

impl Gate {
    /// One that is closed already keeps its step.
    fn close(&self, step: impl Display) {
        self.used.store(true, Ordering::SeqCst);
        let _ =
            File::create_new(&self.file).and_then(|mut file| file.write_all(format!("{step}\n").as_bytes()));
    }

    fn is_closed(&self) -> bool {
        self.used.load(Ordering::SeqCst) && self.file.exists()
    }
}

impl Steps {
    pub(crate) fn new(directory: &Directory, node: &str, console: Console) -> Self {
        let gate = |name| Gate { file: directory.faults(node).with_extension(name), used: false.into() };
        Self { faults: Faults::of(directory, node), console, machine: gate("held"), bmc: gate("bmc-held") }
    }

    /// The BMC has taken a command, and answers nothing more for now.
    pub(crate) fn command(&self, command: impl Display) {
        if self.faults.has(SimFault::SingleStep) {
            self.console.note(format_args!("the BMC was told: {command}"));
            self.bmc.close(command);
        }
    }

    pub(crate) fn holds_bmc(&self) -> bool {
        self.bmc.is_closed()
    }

    /// Stops the machine the next time that it waits for anything.
    pub(crate) fn reach(&self, step: impl Display) {
        if self.faults.has(SimFault::SingleStep) {
            self.machine.close(step);
        }
    }

    /// Stops the machine here.
    pub(crate) async fn stop_before(&self, step: &str) {
        self.reach(format_args!("firmware: before {step}"));
        tokio::task::yield_now().await;
    }

    /// Runs all of a machine's software, which stands still while the machine is stopped.
    pub(crate) async fn run<T>(&self, mut software: impl Future<Output = T> + Unpin) -> T {
        loop {
            let until_stopped = poll_fn(|context| match self.machine.is_closed() {
                true => Poll::Ready(None),
                false => std::pin::Pin::new(&mut software).poll(context).map(Some),
            });
            if let Some(ending) = until_stopped.await {
                return ending;
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}
