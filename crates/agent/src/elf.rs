//! Prepares a program to run in an initramfs.

use std::path::{Path, PathBuf};

use crate::error::{Doing, Error};
use crate::tool::{self, command};

const MAGIC_64_BIT_LITTLE_ENDIAN: &[u8] = b"\x7fELF\x02\x01";
const HEADER_BYTES: usize = 64;
const SEGMENT_BYTES: usize = 56;
const PT_INTERP: usize = 3;

pub(crate) struct Program {
    /// The file without its symbols, which would only take up the node's memory.
    pub bytes: Vec<u8>,
    /// The loader and the shared libraries; none for a static program.
    pub libraries: Vec<PathBuf>,
}

impl Program {
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = std::fs::read(path).on("read", path)?;
        if let Some(architecture) = foreign_architecture(&bytes) {
            return Err(Error::Architecture { what: path.display().to_string(), architecture });
        }
        let dynamic = strip(&mut bytes).ok_or("it is not a whole 64-bit ELF program").on("pack", path)?;
        let libraries = if dynamic { libraries(path)? } else { Vec::new() };
        Ok(Self { bytes, libraries })
    }
}

fn foreign_architecture(elf: &[u8]) -> Option<String> {
    let name = match number(elf, 18, 2).filter(|_| elf.starts_with(b"\x7fELF"))? {
        62 => return None,
        3 => "i686",
        21 => "ppc64le",
        40 => "arm",
        183 => "aarch64",
        243 => "riscv64",
        other => return Some(format!("ELF machine {other}")),
    };
    Some(name.to_owned())
}

/// Cuts off all that follows the last segment, and tells whether the program needs a loader.
fn strip(elf: &mut Vec<u8>) -> Option<bool> {
    if !elf.starts_with(MAGIC_64_BIT_LITTLE_ENDIAN) {
        return None;
    }
    let (table, count) = (number(elf, 32, 8)?, number(elf, 56, 2)?);
    let mut end = table.checked_add(count * SEGMENT_BYTES)?.max(HEADER_BYTES);
    let mut dynamic = false;
    for segment in elf.get(table..end)?.chunks_exact(SEGMENT_BYTES) {
        dynamic |= number(segment, 0, 4)? == PT_INTERP;
        end = end.max(number(segment, 8, 8)?.checked_add(number(segment, 32, 8)?)?);
    }
    // The section table goes too, so the header must not point at it.
    let kept = elf.get_mut(..end)?;
    kept[40..48].fill(0);
    kept[60..64].fill(0);
    elf.truncate(end);
    Some(dynamic)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

fn libraries(program: &Path) -> Result<Vec<PathBuf>, Error> {
    // The ramdisk has neither variable, so they must not sway the answer.
    let mut ldd = command("ldd");
    ldd.env_remove("LD_LIBRARY_PATH").env_remove("LD_PRELOAD").arg("--").arg(program);
    let listing = tool::text(&mut ldd, "libc-bin")?;
    if let Some(missing) = listing.lines().find(|line| line.contains("not found")) {
        return Err(missing.trim()).on("find the libraries of", program);
    }
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(elf: &[u8]) {
    foreign_architecture(elf);
    let mut stripped = elf.to_vec();
    if strip(&mut stripped).is_some() {
        assert!((HEADER_BYTES..=elf.len()).contains(&stripped.len()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_architecture_is_refused_by_name() {
        let (mut program, file) =
            (std::fs::read("/bin/sh").unwrap(), tempfile::NamedTempFile::new().unwrap());
        program[18] = 183;
        std::fs::write(&file, program).unwrap();
        assert!(Program::read(file.path()).err().unwrap().to_string().ends_with("is for aarch64"));
    }

    #[test]
    fn a_cut_or_foreign_file_is_no_program() {
        let whole = std::fs::read("/bin/sh").unwrap();
        for length in [0, 5, 40, 63, 200, 5000] {
            assert_eq!(strip(&mut whole[..length].to_vec()), None, "{length}");
        }
        assert_eq!(strip(&mut b"#!/bin/sh\n".repeat(100)), None);
    }
}
