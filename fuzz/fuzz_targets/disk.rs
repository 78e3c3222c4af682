//! What lies on a disk or a config drive, and in firmware. The first byte chooses the parser.
#![no_main]

// The whole of that crate would double the time that these targets take to build.
#[path = "../../crates/api/src/ironic/iso.rs"]
mod iso;
mod sparse;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, input)) = input.split_first() else { return };
    let mut bytes = sparse::expand(input);
    match choice & 3 {
        0 => {
            repair_gpt(&mut bytes);
            undercroft_disk::fuzzing::table(&mut bytes);
        }
        1 => undercroft_disk::fuzzing::esp(sparse::file(&bytes), bytes.len() as u64),
        2 => {
            let total: usize = iso::files(bytes).unwrap_or_default().values().map(String::len).sum();
            assert!(total as u64 <= iso::MOST_BYTES);
        }
        _ => {
            undercroft_agent::fuzzing::boot_entry(input);
            undercroft_agent::fuzzing::loader_config(&String::from_utf8_lossy(input));
        }
    }
});

/// Sets the two checksums of a GPT, which a fuzzer cannot guess (UEFI 2.10 §5.3.2).
fn repair_gpt(head: &mut [u8]) -> Option<()> {
    let signed = |at: &usize| head.get(*at..at + 92).is_some_and(|header| header.starts_with(b"EFI PART"));
    let header = [512, 4096].into_iter().find(signed)?;
    let field =
        |at: usize| head[header + at..].first_chunk().map(|bytes| u32::from_le_bytes(*bytes) as usize);
    let entries = head.get(field(72)? * header..)?.get(..field(80)? * 128).map_or(0, crc32fast::hash);
    let header = &mut head[header..header + 92];
    header[88..].copy_from_slice(&entries.to_le_bytes());
    header[16..20].fill(0);
    let sum = crc32fast::hash(header);
    header[16..20].copy_from_slice(&sum.to_le_bytes());
    Some(())
}
