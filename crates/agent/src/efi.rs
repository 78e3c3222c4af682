//! The UEFI boot entry for a deployed disk, written through efivarfs (UEFI 2.10 §3.1).

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::{Doing, Error};
use crate::sysfs::entries;

const LABEL: &str = "Undercroft";
const GLOBAL: &str = "-8be4df61-93ca-11d2-aa0d-00e098032b8c";
/// Non-volatile, and visible before and after boot. Each file starts with these.
const ATTRIBUTES: [u8; 4] = [7, 0, 0, 0];
const ACTIVE: [u8; 4] = [1, 0, 0, 0];

/// The types and subtypes of device path nodes.
const HARD_DRIVE: [u8; 2] = [4, 1];
const FILE: [u8; 2] = [4, 4];
const END: [u8; 2] = [0x7f, 0xff];
const MAC: [u8; 2] = [3, 11];

/// Replaces the entries that are ours or name this `partition` with one for the `loader` on it, and returns
/// its name. It comes first, except that a machine that tries the network first still does.
pub(crate) fn set_boot_entry(dir: &Path, partition: &[u8], loader: &str) -> Result<String, Error> {
    let mut order = match read(&dir.join(format!("BootOrder{GLOBAL}"))) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        order => words(&order.doing("read the UEFI variable BootOrder")?),
    };
    let (stale, kept): (Vec<_>, Vec<_>) =
        boot_entries(dir).into_iter().partition(|entry| entry.label == LABEL || entry.is_on(partition));
    // Some firmware loses the new entry if another is deleted after it.
    for entry in &stale {
        fs::remove_file(&entry.file).on("remove", &entry.file)?;
    }
    let find = |number: u16| kept.iter().find(|entry| entry.number == number);
    let number = (0..=u16::MAX).find(|number| find(*number).is_none()).unwrap_or_default();
    let name = format!("Boot{number:04X}");
    write(dir, &name, &load_option(LABEL, &[(HARD_DRIVE, partition), (FILE, &utf16(loader))]))?;

    order.retain(|listed| *listed != number && stale.iter().all(|entry| entry.number != *listed));
    let network = order.iter().take_while(|listed| find(**listed).is_some_and(Entry::is_network)).count();
    order.insert(network, number);
    write(dir, "BootOrder", &Vec::from_iter(order.into_iter().flat_map(u16::to_le_bytes))).map(|()| name)
}

struct Entry {
    number: u16,
    file: PathBuf,
    label: String,
    nodes: Vec<([u8; 2], Vec<u8>)>,
}

impl Entry {
    /// What cannot be read of it is left empty, since its number is taken all the same.
    fn parse(number: u16, file: PathBuf, option: &[u8]) -> Self {
        let label = words(option.get(6..).unwrap_or_default());
        let label = label.split(|unit| *unit == 0).next().unwrap_or_default();
        let (mut rest, mut nodes) = (option.get(8 + 2 * label.len()..).unwrap_or_default(), Vec::new());
        while let &[kind, subtype, low, high, ..] = rest
            && let Some((node, next)) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())
            && let Some(body) = node.get(4..).filter(|_| [kind, subtype] != END)
        {
            nodes.push(([kind, subtype], body.to_vec()));
            rest = next;
        }
        Self { number, file, label: String::from_utf16_lossy(label), nodes }
    }

    fn is_on(&self, partition: &[u8]) -> bool {
        self.nodes.iter().any(|(kind, body)| *kind == HARD_DRIVE && body == partition)
    }

    fn is_network(&self) -> bool {
        self.nodes.iter().any(|(kind, _)| *kind == MAC)
    }
}

fn boot_entries(dir: &Path) -> Vec<Entry> {
    let entry = |(name, file): (String, PathBuf)| {
        let digits = name.strip_prefix("Boot")?.strip_suffix(GLOBAL).filter(|digits| digits.len() == 4)?;
        let option = read(&file).unwrap_or_default();
        Some(Entry::parse(u16::from_str_radix(digits, 16).ok()?, file, &option))
    };
    entries(dir).into_iter().filter_map(entry).collect()
}

fn load_option(label: &str, nodes: &[([u8; 2], &[u8])]) -> Vec<u8> {
    let mut path = Vec::new();
    for (kind, body) in nodes.iter().chain(&[(END, &[][..])]) {
        path.extend([&kind[..], &(body.len() as u16 + 4).to_le_bytes(), body].concat());
    }
    [&ACTIVE[..], &(path.len() as u16).to_le_bytes(), &utf16(label), &path].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().chain([0]).flat_map(u16::to_le_bytes).collect()
}

fn words(bytes: &[u8]) -> Vec<u16> {
    bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect()
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    Ok(fs::read(file)?.get(ATTRIBUTES.len()..).unwrap_or_default().to_vec())
}

fn write(dir: &Path, name: &str, value: &[u8]) -> Result<(), Error> {
    fs::write(dir.join(format!("{name}{GLOBAL}")), [&ATTRIBUTES, value].concat())
        .doing(format_args!("set the UEFI variable {name}"))
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(option: &[u8]) {
    let entry = Entry::parse(0, PathBuf::new(), option);
    let nodes = Vec::from_iter(entry.nodes.iter().map(|(kind, body)| (*kind, &body[..])));
    let again = Entry::parse(0, PathBuf::new(), &load_option(&entry.label, &nodes));
    assert_eq!((again.label, again.nodes), (entry.label, entry.nodes));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stale_entries_give_way_to_one_that_follows_the_network() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        for (name, label, node) in [
            ("Boot0000", "Réseau 网络", (MAC, &[2; 33][..])),
            ("Boot0001", "old system", (HARD_DRIVE, &[1; 38])),
            ("Boot0002", LABEL, (HARD_DRIVE, &[2; 38])),
            ("Boot000A", "debian", (HARD_DRIVE, &[3; 38])),
        ] {
            write(dir, name, &load_option(label, &[node])).unwrap();
        }
        write(dir, "BootOrder", &[0, 0, 1, 0, 10, 0, 2, 0]).unwrap();
        for _ in 0..2 {
            assert_eq!(set_boot_entry(dir, &[3; 38], r"\EFI\a.efi").unwrap(), "Boot0002");
            let labels = Vec::from_iter(boot_entries(dir).into_iter().map(|entry| entry.label));
            assert_eq!(labels, ["Réseau 网络", "old system", LABEL]);
            assert_eq!(read(&dir.join(format!("BootOrder{GLOBAL}"))).unwrap(), [0, 0, 2, 0, 1, 0]);
        }
    }

    #[test]
    fn no_cut_or_changed_entry_causes_a_panic() {
        let option = load_option("disk", &[(HARD_DRIVE, &[1; 38]), (FILE, &utf16("a"))]);
        for (at, byte) in (0..option.len()).flat_map(|at| [0, 1, 3, 255].map(|byte| (at, byte))) {
            let mut changed = option.clone();
            changed[at] = byte;
            for bytes in [&changed[..], &changed[..at]] {
                assert!(!Entry::parse(0, PathBuf::new(), bytes).is_network(), "{byte} at {at}");
            }
        }
    }

    #[test]
    fn an_unreadable_boot_order_changes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        write(dir, "Boot0007", &load_option(LABEL, &[])).unwrap();
        fs::create_dir(dir.join(format!("BootOrder{GLOBAL}"))).unwrap();
        assert!(set_boot_entry(dir, &[3; 38], "a").unwrap_err().to_string().contains("cannot read"));
        assert_eq!(Vec::from_iter(boot_entries(dir).iter().map(|entry| entry.number)), [7]);
    }
}
