//! Part of a disk, addressed from its own start.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

pub(crate) struct Partition {
    file: File,
    range: Range<u64>,
}

impl Partition {
    pub(crate) fn open(file: File, range: Range<u64>) -> io::Result<Self> {
        let mut partition = Self { file, range };
        partition.rewind().map(|()| partition)
    }
}

impl Read for Partition {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Seek for Partition {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = match to {
            SeekFrom::Start(offset) => SeekFrom::Start(self.range.start.saturating_add(offset)),
            SeekFrom::End(offset) => SeekFrom::Start(self.range.end.saturating_add_signed(offset)),
            current => current,
        };
        Ok(self.file.seek(to)?.saturating_sub(self.range.start))
    }
}
