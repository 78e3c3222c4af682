//! Entry points for the targets in `fuzz/`.

use std::fs::File;

use undercroft_disk::CHUNK_BYTES;

use crate::source::Source;
use crate::{Error, Expected, filesystem};

/// Opens an image, and reads its first chunks and its last. What is wrong with it is never the server's fault.
pub fn image(file: File) {
    let read = || {
        let expected = Expected { format: None, max_bytes: 2 * CHUNK_BYTES };
        let source = Source::open(file, expected, &std::env::temp_dir())?;
        let last = source.bytes().saturating_sub(1) / CHUNK_BYTES * CHUNK_BYTES;
        for offset in
            (0..last).step_by(CHUNK_BYTES as usize).take(2).chain((source.bytes() > 0).then_some(last))
        {
            filesystem::probe(&source.chunk(offset)?.unwrap_or_default());
        }
        Ok(())
    };
    let outcome: Result<(), Error> = read();
    assert!(!matches!(outcome, Err(Error::Read(_))), "{outcome:?}");
}
