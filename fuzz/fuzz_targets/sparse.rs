//! Disks are mostly zeros, on which a fuzzer would waste its changes. So an input lists only the rest.

use std::fs::File;
use std::os::unix::fs::FileExt;

const JUMP: &[u8] = b"@@@";

/// `@@@` and a byte go to that sector of 512 bytes. Anything else stands for itself.
pub(crate) fn expand(mut input: &[u8]) -> Vec<u8> {
    let (mut bytes, mut at) = (Vec::new(), 0);
    loop {
        let length = input.windows(JUMP.len()).position(|found| found == JUMP).unwrap_or(input.len());
        bytes.resize(bytes.len().max(at + length), 0);
        bytes[at..at + length].copy_from_slice(&input[..length]);
        let Some([sector, rest @ ..]) = input.get(length + JUMP.len()..) else { return bytes };
        (input, at) = (rest, usize::from(*sector) * 512);
    }
}

/// A nameless file that holds `bytes`.
pub(crate) fn file(bytes: &[u8]) -> File {
    let file = tempfile::tempfile().expect("a temporary file");
    file.write_all_at(bytes, 0).expect("room for a temporary file");
    file
}
