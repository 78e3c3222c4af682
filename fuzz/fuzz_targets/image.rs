//! An image file, and the files that come with one.
#![no_main]

mod sparse;

use undercroft_disk::Manifest;
use undercroft_image::boot::{KernelArgs, check_kernel};
use undercroft_image::checksum::ChecksumFile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let bytes = sparse::expand(input);
    undercroft_image::fuzzing::image(sparse::file(&bytes));
    let _ = check_kernel(&bytes);
    undercroft_agent::fuzzing::program(input);

    if let Ok(checksum) = ChecksumFile::parse(input).and_then(|file| file.require("a.img")) {
        assert_eq!(checksum.to_string().parse().ok(), Some(checksum));
    }
    if let Ok(manifest) = Manifest::parse(input) {
        assert_eq!(manifest.to_json().and_then(|json| Manifest::parse(&json)).ok(), Some(manifest));
    }
    if let Ok(args) = String::from_utf8_lossy(input).parse::<KernelArgs>() {
        assert!(!args.to_string().contains(char::is_control));
    }
});
