//! The manifest: a stored format that says what every byte of an image is.
//!
//! Nodes are pinned to a manifest's digest, so every version must stay readable, and the same disk must
//! keep giving the same bytes. A change that alters what lands on a disk raises the version. Other fields
//! may be added, and readers ignore them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use undercroft_model::Digest;

use crate::{Error, MIB};

const VERSION: u64 = 1;
/// The length of the chunks in new manifests. Only an image's last chunk is shorter.
pub const CHUNK_BYTES: u64 = MIB;
/// Readers accept these, so that the length can be tuned without a new version.
const CHUNK_LENGTHS: [u64; 3] = [MIB, 2 * MIB, MAX_CHUNK_BYTES];
pub const MAX_CHUNK_BYTES: u64 = 4 * MIB;
/// The largest image, as a disk.
pub const MAX_IMAGE_BYTES: u64 = 4 << 40;
/// An agent holds the manifest in memory. This lists over 300 GiB of data.
pub(crate) const MAX_MANIFEST_BYTES: usize = 32 << 20;

/// An image as chunks and zero ranges, which together cover it exactly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest(Stored);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stored {
    version: u64,
    bytes: u64,
    chunk_bytes: u64,
    chunks: Vec<Chunk>,
    zeros: Vec<Zeros>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub offset: u64,
    /// Of the uncompressed bytes.
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Zeros {
    offset: u64,
    length: u64,
}

impl Manifest {
    /// The most chunks that an image may have, at about 100 bytes for each entry. Many gaps leave room for fewer.
    pub const MAX_CHUNKS: usize = MAX_MANIFEST_BYTES / 100;

    /// `chunks` gives the digest of each chunk that is not all zeros, by offset.
    pub fn new(bytes: u64, chunks: &BTreeMap<u64, Digest>) -> Result<Self, Error> {
        let chunks: Vec<_> = chunks.iter().map(|(&offset, &digest)| Chunk { offset, digest }).collect();
        let zeros = gaps(bytes, CHUNK_BYTES, &chunks)?;
        Ok(Self(Stored { version: VERSION, bytes, chunk_bytes: CHUNK_BYTES, chunks, zeros }))
    }

    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        /// The one field that every version has.
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let invalid = |error: serde_json::Error| Error::BadManifest(error.to_string());
        match serde_json::from_slice::<Versioned>(json).map_err(invalid)?.version {
            0 => return Err(Error::BadManifest("there is no version 0".into())),
            VERSION => {}
            newer => return Err(Error::NewerManifest(newer)),
        }
        let stored: Stored = serde_json::from_slice(json).map_err(invalid)?;
        if stored.zeros != gaps(stored.bytes, stored.chunk_bytes, &stored.chunks)? {
            return Err(Error::BadManifest("its chunks and zero ranges do not cover the image".into()));
        }
        Ok(Self(stored))
    }

    /// The stored form, whose digest names the image.
    pub fn to_json(&self) -> Result<Vec<u8>, Error> {
        let json = serde_json::to_vec(&self.0).map_err(|error| Error::BadManifest(error.to_string()))?;
        if json.len() > MAX_MANIFEST_BYTES { Err(Error::TooMuchData) } else { Ok(json) }
    }

    /// The image's size as a disk.
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// Of each chunk, so some may repeat.
    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.0.chunks.iter().map(|chunk| chunk.digest)
    }

    pub(crate) fn chunks(&self) -> &[Chunk] {
        &self.0.chunks
    }

    pub(crate) fn length_of(&self, chunk: Chunk) -> usize {
        self.0.chunk_bytes.min(self.0.bytes - chunk.offset) as usize
    }

    pub(crate) fn zeros(&self) -> Vec<Range<u64>> {
        self.0.zeros.iter().map(|zeros| zeros.offset..zeros.offset + zeros.length).collect()
    }
}

/// Checks where the chunks lie, and returns the ranges between them.
fn gaps(bytes: u64, chunk_bytes: u64, chunks: &[Chunk]) -> Result<Vec<Zeros>, Error> {
    if !(1..=MAX_IMAGE_BYTES).contains(&bytes) || !CHUNK_LENGTHS.contains(&chunk_bytes) {
        return Err(Error::BadManifest(format!("it has {bytes} bytes in chunks of {chunk_bytes}")));
    }
    let mut zeros = Vec::new();
    let mut covered = 0;
    for &Chunk { offset, .. } in chunks {
        if !(covered..bytes).contains(&offset) || !offset.is_multiple_of(chunk_bytes) {
            return Err(Error::BadManifest(format!("the chunk at {offset} is out of place")));
        }
        zeros.push(Zeros { offset: covered, length: offset - covered });
        covered = bytes.min(offset + chunk_bytes);
    }
    zeros.push(Zeros { offset: covered, length: bytes - covered });
    zeros.retain(|zeros| zeros.length > 0);
    Ok(zeros)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = concat!(
        r#"{"version":1,"bytes":3146240,"chunk_bytes":1048576,"chunks":["#,
        r#"{"offset":0,"digest":"0101010101010101010101010101010101010101010101010101010101010101"},"#,
        r#"{"offset":3145728,"digest":"0202020202020202020202020202020202020202020202020202020202020202"}],"#,
        r#""zeros":[{"offset":1048576,"length":2097152}]}"#
    );

    #[test]
    fn version_1_keeps_its_exact_bytes() {
        let chunks = BTreeMap::from([(0, Digest([1; 32])), (3 * MIB, Digest([2; 32]))]);
        let manifest = Manifest::new(3 * MIB + 512, &chunks).unwrap();
        assert_eq!(String::from_utf8(manifest.to_json().unwrap()).unwrap(), VERSION_1);
        assert_eq!(manifest.length_of(manifest.chunks()[1]), 512);
        let annotated = VERSION_1.replace("\"zeros\"", "\"note\":true,\"zeros\"");
        assert_eq!(Manifest::parse(annotated.as_bytes()).unwrap(), manifest);
    }

    #[test]
    fn the_most_chunks_just_fit() {
        let dense = |count: usize| {
            let chunks = (0..count as u64).map(|index| (index * MIB, Digest([1; 32]))).collect();
            Manifest::new(count as u64 * MIB, &chunks).unwrap().to_json()
        };
        assert!(dense(Manifest::MAX_CHUNKS).unwrap().len() > MAX_MANIFEST_BYTES / 100 * 99);
    }

    #[test]
    fn a_newer_version_is_refused_by_name_whatever_its_shape() {
        let error = Manifest::parse(br#"{"chunks":"elsewhere","version":2}"#).unwrap_err();
        assert!(error.to_string().contains("format version 2"), "{error}");
    }

    #[test]
    fn a_manifest_that_leaves_a_byte_in_doubt_is_refused() {
        for (from, to) in [
            ("\"length\":2097152", "\"length\":1048576"),
            ("\"offset\":3145728", "\"offset\":0"),
            ("\"offset\":3145728", "\"offset\":3145729"),
            ("\"offset\":3145728", "\"offset\":18446744073708503040"),
            ("\"bytes\":3146240", "\"bytes\":18446744073709551615"),
            ("\"chunk_bytes\":1048576", "\"chunk_bytes\":0"),
        ] {
            let result = Manifest::parse(VERSION_1.replace(from, to).as_bytes());
            assert!(matches!(result, Err(Error::BadManifest(_))), "{to}");
        }
    }
}
