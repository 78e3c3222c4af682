//! Entry points for the targets in `fuzz/`.

use undercroft_model::Volume;

pub use crate::esp::fuzz as esp;
use crate::places::place;
use crate::table::{Table, additions};
use crate::{MIB, room};

/// Fits an image's table to a disk, as a deploy does. The result must list the old partitions and the new.
pub fn table(head: &mut [u8]) {
    let (image_bytes, volumes) = (64 * MIB, [Volume::Ephemeral { bytes: MIB }]);
    let disk_bytes = room(image_bytes, &volumes);
    let Ok(table) = Table::of_image(head, image_bytes) else { return };
    let Ok(places) = place(table.summary(), image_bytes, &volumes, disk_bytes, &[]) else { return };
    if let Some(esp) = table.esp() {
        esp.device_path();
    }
    let (old, new) = (table.partitions(), additions(&volumes, &places));
    if table.install(head, &new, disk_bytes).is_ok() {
        let listed = Table::of_image(head, disk_bytes).expect("the new table can be read").partitions();
        assert!(old.iter().chain(new.iter().map(|new| &new.range)).all(|range| listed.contains(range)));
    }
}
