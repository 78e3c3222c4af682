//! GRUB's entry on a journalling file system, which the ramdisk's own kernel has to mount.

use undercroft_tests::{Ran, Site};

/// Moves the boot entry of the demo image `$1.img` to a new partition of the kind `$1`.
const MOVE_ENTRY: &str = r#"PATH=$PATH:/usr/sbin
    disk=$1.img boot=$1/boot
    mkdir -p $boot/grub
    mcopy -i $disk@@1M ::vmlinuz ::initrd $boot
    args=$(mtype -i $disk@@1M ::loader/entries/linux.conf | sed -n 's/^options //p')
    mdel -i $disk@@1M ::loader/entries/linux.conf ::boot/grub/grub.cfg
    printf 'menuentry Demo {\n linux /boot/vmlinuz %s\n initrd /boot/initrd\n}\n' "$args" >$boot/grub/grub.cfg

    truncate -s 300M $1.part
    if [ $1 = ext4 ]; then
        mke2fs -q -t ext4 -d $1 $1.part
    else
        file='---644 0 0'
        printf '%s\n' none '0 0' 'd--755 0 0' 'boot d--755 0 0' "vmlinuz $file $boot/vmlinuz" \
            "initrd $file $boot/initrd" 'grub d--755 0 0' "grub.cfg $file $boot/grub/grub.cfg" '$' '$' '$' >proto
        mkfs.xfs -q -p proto $1.part
    fi
    start=$(($(stat -c %s $disk) / 1048576 + 1))
    truncate -s $((start + 301))M $disk
    sfdisk -q --relocate gpt-bak-std $disk
    echo "start=${start}MiB, size=300MiB" | sfdisk -q --append $disk
    dd if=$1.part of=$disk bs=1M seek=$start conv=sparse,notrunc status=none"#;

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_a_system_is_started_from_grubs_entry_on_ext4_or_xfs() {
    let site = &Site::lab("--nodes 2 --set conductor.kexec_probe_port=9");
    site.run("node set node0 node1 --capability kexec=true").succeeded();
    let start = |node: &str, kind: &str| {
        site.run(&format!("node deploy {node} --image {kind} --yes")).succeeded();
        let timeline = site.run(&format!("node timeline {node} --json")).succeeded().stdout;
        assert!(timeline.contains("loaded /boot/vmlinuz BOOT_IMAGE="), "{timeline}");
        assert!(!timeline.contains("rebooting"), "{timeline}");
        assert_eq!(site.booted(node), kind);
    };
    std::thread::scope(|scope| {
        for (node, kind) in [("node0", "ext4"), ("node1", "xfs")] {
            site.run(&format!("lab image {kind} {kind}.img")).succeeded();
            Ran::from(site.program("sh").args(["-ec", MOVE_ENTRY, "sh", kind])).succeeded();
            site.run(&format!("image import {kind} {kind}.img")).succeeded();
            scope.spawn(move || start(node, kind));
        }
    });
}
