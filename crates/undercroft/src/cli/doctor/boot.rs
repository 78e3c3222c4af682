//! Whether the boot files are there, and belong to this release.

use std::os::unix::fs::MetadataExt;

use undercroft_model::NextBoot;
use undercroft_model::boot_files::{INITRAMFS, OPTIONAL};
use undercroft_netboot::Setup;

use super::finding::{Check, Finding};
use crate::host;

const REBUILD: &str = "run `undercroft ramdisk build`";

struct Facts {
    /// The server's own reason for refusing the site's usual boot, or a rescue.
    refusal: Option<String>,
    absent_loaders: Vec<&'static str>,
    is_older_than_agent: bool,
}

pub(super) fn examine(setup: &Setup) -> Vec<Finding> {
    let boots = [Some(NextBoot::Agent), setup.rescue.as_ref().map(|_| NextBoot::Rescue)];
    let agent = host::agent_program();
    // A package gives a file the time of its build; only ctime says when it was installed.
    let installed = agent.as_ref().ok().and_then(|agent| agent.metadata().ok()).map(|file| file.ctime());
    let built = setup.boot_dir.join(INITRAMFS).metadata().ok().map(|file| file.mtime());
    let facts = Facts {
        refusal: boots
            .into_iter()
            .flatten()
            .find_map(|boot| setup.check(setup.usual_interface(), false, boot).err()),
        absent_loaders: OPTIONAL.into_iter().filter(|name| !setup.boot_dir.join(name).is_file()).collect(),
        is_older_than_agent: built.zip(installed).is_some_and(|(built, installed)| built < installed),
    };
    let mut findings = judge(&setup.boot_dir.display().to_string(), facts);
    findings.extend(agent.err().map(|error| Check::BootFiles.warning(error, "install all three binaries")));
    findings
}

fn judge(dir: &str, facts: Facts) -> Vec<Finding> {
    let check = Check::BootFiles;
    if let Some(refusal) = facts.refusal {
        return vec![check.error(&anyhow::anyhow!("the server cannot boot nodes: {refusal}"))];
    }
    let mut findings = vec![if facts.is_older_than_agent {
        check.warning("the ramdisk is older than the installed agent", REBUILD)
    } else {
        check.ok(format!("{dir} has the kernel, the ramdisk and the loaders"))
    }];
    if !facts.absent_loaders.is_empty() {
        let absent = facts.absent_loaders.join(", ");
        let message = format!("Secure Boot, virtual media or old cards would also need {absent}");
        findings.push(check.warning(message, format!("{REBUILD}, which says why it cannot get them")));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;

    #[test]
    fn a_stale_ramdisk_and_absent_loaders_only_warn() {
        let facts = Facts { refusal: None, absent_loaders: vec!["shimx64.efi"], is_older_than_agent: true };
        let findings = judge("/d/boot", facts);
        findings[0].assert(Status::Warning, "older");
        findings[1].assert(Status::Warning, "shimx64.efi");
    }
}
