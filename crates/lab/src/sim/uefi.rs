//! The boot entries of a sim machine whose firmware depends on them, as files like those of efivarfs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gptman::GPT;

use crate::machine::Machine;

const GLOBAL: &str = "8be4df61-93ca-11d2-aa0d-00e098032b8c";
const ATTRIBUTES: [u8; 4] = [7, 0, 0, 0];
/// The headers of device path nodes (UEFI 2.10 §10.3): a type, a subtype and a length.
const HARD_DRIVE: [u8; 4] = [4, 1, 42, 0];
const MAC: [u8; 4] = [3, 11, 37, 0];
const END: [u8; 4] = [0x7f, 0xff, 4, 0];
/// Where a hard drive node has its partition's GUID.
const SIGNATURE: std::ops::Range<usize> = 24..40;

/// The machine's variables. At first they hold a network entry, and two that earlier deploys left.
pub(super) fn variables(machine: &Machine) -> Result<PathBuf> {
    let dir = machine.file("efivars");
    if dir.exists() {
        return Ok(dir);
    }
    fs::create_dir(&dir)?;
    let set = |name: &str, value: &[u8]| fs::write(variable(&dir, name), [&ATTRIBUTES, value].concat());
    set("Boot0000", &load_option("Réseau", MAC))?;
    set("Boot0001", &load_option("Undercroft", HARD_DRIVE))?;
    set("Boot0002", &load_option("Undercroft", HARD_DRIVE))?;
    set("BootOrder", &[0, 0, 1, 0, 2, 0])?;
    Ok(dir)
}

fn variable(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}-{GLOBAL}"))
}

/// An active entry of one node, which names nothing that exists.
fn load_option(label: &str, node: [u8; 4]) -> Vec<u8> {
    let path = [&node[..], &vec![0xee; usize::from(node[2]) - node.len()], &END].concat();
    let label = Vec::from_iter(label.encode_utf16().chain([0]).flat_map(u16::to_le_bytes));
    [&[1, 0, 0, 0, node[2] + END[2], 0], &label[..], &path].concat()
}

/// Fails unless the boot order has an entry for `disk`, and none for a partition that is not on it.
pub(super) fn check_entries(machine: &Machine, disk: &Path) -> Result<()> {
    let (dir, table) = (variables(machine)?, GPT::read_from(&mut File::open(disk)?, 512)?);
    let read = |name: &str| fs::read(variable(&dir, name)).with_context(|| format!("{name} is missing"));
    let mut found = false;
    for number in read("BootOrder")?.get(ATTRIBUTES.len()..).unwrap_or_default().as_chunks().0 {
        let name = format!("Boot{:04X}", u16::from_le_bytes(*number));
        let entry = read(&name)?;
        if let Some(node) = entry.windows(SIGNATURE.end).find(|node| node.starts_with(&HARD_DRIVE)) {
            found = table.iter().any(|(_, partition)| partition.unique_partition_guid == node[SIGNATURE]);
            ensure!(found, "{name} names a partition that is gone");
        }
    }
    ensure!(found, "no boot entry names it");
    Ok(())
}
