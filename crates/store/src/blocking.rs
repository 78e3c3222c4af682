//! Long work in the midst of a task.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` on this thread, while another takes over the tasks that would have waited behind it.
pub fn apart<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
