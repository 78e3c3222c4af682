#!/usr/bin/env bash
# Makes `raw`, a disk of 2 GiB whose ext4 holds about 1 GB of this machine's /usr, and the forms that the peers take.
set -eu

find /usr/bin /usr/sbin /usr/share /usr/lib -xdev -type f -size -50M -printf '%s %p\n' |
    awk '{ if ((total += $1 + 2048) > 1e9) exit; sub(/^[0-9]+ /, ""); print }' >files
mkdir tree
tar --create --files-from files 2>/dev/null | tar --extract --directory tree
truncate --size 2G raw
sgdisk --new 1:2048:+2046M raw >/dev/null
mke2fs -q -t ext4 -d tree -E offset=1048576,nodiscard raw 2046M
rm -r tree

qemu-img convert -O qcow2 raw plain.qcow2
qemu-img convert -O qcow2 -c raw packed.qcow2
sha256sum plain.qcow2 >plain.sum
sha256sum packed.qcow2 >packed.sum
zstd --quiet -T0 raw -o raw.zst
