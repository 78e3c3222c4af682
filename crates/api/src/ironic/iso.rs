//! The files of a config drive's ISO image. `fuzz/` compiles this file too, so it uses nothing of this crate.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Cursor;

use hadris_iso::read::IsoImage;

/// These two leave room to spare in the partition that the files go to.
pub(super) const MOST_BYTES: u64 = 4 << 20;
const MOST_ENTRIES: usize = 250;

pub(super) fn files(image: Vec<u8>) -> Result<BTreeMap<String, String>, Box<dyn Error>> {
    let image = IsoImage::open(Cursor::new(image)).ok().filter(IsoImage::supports_rrip);
    let image = image.ok_or("it is no ISO 9660 image with Rock Ridge names, as `genisoimage -r` makes")?;
    // Rock Ridge's names are in the primary tree, which comes first.
    let root = image.root_dirs().iter().next().ok_or("it has no root folder")?.dir_ref();
    let (mut files, mut pending) = (BTreeMap::new(), vec![(String::new(), root)]);
    let (mut entries, mut bytes) = (0, 0u64);
    while let Some((folder, place)) = pending.pop() {
        for entry in image.open_dir(place).entries() {
            let entry = entry?;
            (entries, bytes) = (entries + 1, bytes.saturating_add(entry.total_size()));
            if entries > MOST_ENTRIES || bytes > MOST_BYTES {
                return Err(
                    format!("it holds more than {MOST_ENTRIES} entries or {} MiB", MOST_BYTES >> 20).into()
                );
            }
            let path = format!("{folder}{}", entry.display_name());
            if entry.is_special() {
                continue;
            } else if entry.is_directory() {
                pending.push((format!("{path}/"), entry.as_dir_ref(&image)?));
            } else {
                let content = String::from_utf8(image.read_file(&entry)?);
                files.insert(
                    path.clone(),
                    content.map_err(|_| format!("its file {path:?} is not UTF-8 text"))?,
                );
            }
        }
    }
    Ok(files)
}
