//! Checksums, and the files in which distributions publish them.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::str::FromStr;

use sha2::Digest;
use strum::IntoEnumIterator;

/// Each message is complete by itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "write an MD5, SHA-1 or SHA-2 checksum in hexadecimal, alone or as in sha256:HEX; a list of them is a checksum file"
    )]
    Malformed,
    #[error("the checksum file is not UTF-8 text")]
    NotText,
    #[error("the checksum file holds no MD5, SHA-1 or SHA-2 checksum")]
    NoChecksums,
    #[error("the checksum file has no line for {name:?}; it lists {}", .listed.join(", "))]
    NotListed { name: String, listed: Vec<String> },
    #[error("the checksum file gives {0:?} different checksums; choose one with --checksum")]
    Ambiguous(String),
    #[error("its checksum is {found}, but {expected} was expected")]
    Mismatch { expected: Checksum, found: Checksum },
    #[error("cannot read it to verify its checksum: {0}")]
    Read(io::Error),
}

/// From weak to strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    fn bytes(self) -> usize {
        match self {
            Self::Md5 => 16,
            Self::Sha1 => 20,
            Self::Sha224 => 28,
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    /// OpenSSL 3 writes `SHA2-256`.
    fn is_called(self, name: &str) -> bool {
        name.to_ascii_lowercase().replace("sha2-", "sha").replace('-', "") == self.to_string()
    }

    fn digest(self, file: &File) -> io::Result<Vec<u8>> {
        match self {
            Self::Md5 => digest::<md5::Md5>(file),
            Self::Sha1 => digest::<sha1::Sha1>(file),
            Self::Sha224 => digest::<sha2::Sha224>(file),
            Self::Sha256 => digest::<sha2::Sha256>(file),
            Self::Sha384 => digest::<sha2::Sha384>(file),
            Self::Sha512 => digest::<sha2::Sha512>(file),
        }
    }
}

fn digest<D: Digest>(mut file: &File) -> io::Result<Vec<u8>> {
    file.rewind()?;
    let (mut hasher, mut reader) = (D::new(), BufReader::with_capacity(1 << 20, file));
    while let piece @ [_, ..] = reader.fill_buf()? {
        hasher.update(piece);
        let length = piece.len();
        reader.consume(length);
    }
    file.rewind()?;
    Ok(hasher.finalize().to_vec())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    algorithm: Algorithm,
    digest: Vec<u8>,
}

impl Checksum {
    /// The length tells the algorithm, and a name must agree with it.
    fn new(name: Option<&str>, hex: &str) -> Option<Self> {
        let digest = hex::decode(hex).ok()?;
        let algorithm = Algorithm::iter().find(|algorithm| algorithm.bytes() == digest.len())?;
        name.is_none_or(|name| algorithm.is_called(name)).then_some(Self { algorithm, digest })
    }

    /// Whether it guards against accidents only, and not against forgery.
    pub fn is_weak(&self) -> bool {
        self.algorithm <= Algorithm::Sha1
    }

    /// Reads the whole file, and leaves it at its start. Blocks.
    pub fn verify(&self, file: &File) -> Result<(), Error> {
        let digest = self.algorithm.digest(file).map_err(Error::Read)?;
        let found = Self { algorithm: self.algorithm, digest };
        if found == *self { Ok(()) } else { Err(Error::Mismatch { expected: self.clone(), found }) }
    }
}

impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let checksum = match text.trim().split_once(':') {
            Some((name, hex)) => Self::new(Some(name), hex),
            None => Self::new(None, text.trim()),
        };
        checksum.ok_or(Error::Malformed)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.algorithm, hex::encode(&self.digest))
    }
}

/// A checksum file. Lines that hold no checksum, such as comments and a signature, are passed over.
#[derive(Debug)]
pub struct ChecksumFile {
    /// A bare checksum has an empty name.
    lines: Vec<(String, Checksum)>,
}

impl ChecksumFile {
    pub const MAX_BYTES: u64 = 16 << 20;

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).map_err(|_| Error::NotText)?.trim_start_matches('\u{feff}');
        let lines = text.lines().map(str::trim).filter_map(|line| untagged(line).or_else(|| tagged(line)));
        let lines = Vec::from_iter(lines.map(|(name, sum)| (name.trim_start_matches("./").to_owned(), sum)));
        if lines.is_empty() { Err(Error::NoChecksums) } else { Ok(Self { lines }) }
    }

    /// The checksum for a file of that name, or the bare one in a file that names nothing.
    pub fn require(&self, name: &str) -> Result<Checksum, Error> {
        let bare = self.lines.iter().all(|(listed, _)| listed.is_empty());
        let found = if bare { self.strongest(name, |_| true)? } else { self.find(name)? };
        found.ok_or_else(|| {
            let listed = self.lines.iter().take(10).map(|(listed, _)| format!("{listed:.100}"));
            let more = (self.lines.len() > 10).then(|| "and more".to_owned());
            Error::NotListed { name: name.to_owned(), listed: listed.chain(more).collect() }
        })
    }

    /// The checksum that is listed under exactly that name, or failing that under a path that ends in it.
    pub fn find(&self, name: &str) -> Result<Option<Checksum>, Error> {
        match self.strongest(name, |listed| listed == name)? {
            None => self.strongest(name, |listed| listed.rsplit('/').next() == Some(name)),
            found => Ok(found),
        }
    }

    fn strongest(&self, name: &str, wanted: impl Fn(&str) -> bool) -> Result<Option<Checksum>, Error> {
        let mut sums = self.lines.iter().filter(|(listed, _)| wanted(listed)).map(|(_, sum)| sum);
        let best = sums.clone().max_by_key(|sum| sum.algorithm);
        if best.is_some_and(|best| sums.any(|sum| sum.algorithm == best.algorithm && sum != best)) {
            return Err(Error::Ambiguous(name.to_owned()));
        }
        Ok(best.cloned())
    }
}

/// `HEX`, `HEX  NAME` or `HEX *NAME`. The name `-` stands for a pipe.
fn untagged(line: &str) -> Option<(&str, Checksum)> {
    let (hex, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let name = name.trim_start();
    let name = name.strip_prefix('*').unwrap_or(name);
    Some((if name == "-" { "" } else { name }, hex.parse().ok()?))
}

/// `ALGORITHM (NAME) = HEX`, with or without the spaces.
fn tagged(line: &str) -> Option<(&str, Checksum)> {
    let (algorithm, rest) = line.split_once('(')?;
    let (name, rest) = rest.rsplit_once(')')?;
    Some((name, Checksum::new(Some(algorithm.trim()), rest.trim_start().strip_prefix('=')?.trim())?))
}
