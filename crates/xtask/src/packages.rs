//! What the tasks need from Debian and from PyPI.

use Level::{Bench, Build, Demo, Full, Interop, Test};

pub(crate) const PYTHON_LINTERS: &[&str] = &["mypy==2.5.0", "ruff==0.17.8"];
pub(crate) const PYTHON_PEERS: &[&str] = &[
    "PyYAML==6.0.3",
    "ddt==1.7.2",
    "jsonschema==4.26.0",
    "metalsmith==2.5.0",
    "openapi-spec-validator==0.9.0",
    "openstacksdk==4.27.0",
    "os-collect-config==14.1.0",
    "oslotest==6.2.0",
    "prometheus-client==0.27.0",
    "pyghmi==1.6.19",
    "pytest==9.2.0",
    "python-heatclient==5.3.0",
    "python-ironicclient==6.3.0",
    "python-openstackclient==10.5.0",
    "sushy==5.14.0",
    "sushy-tools==2.2.0",
    "testscenarios==0.7.0",
];

pub(crate) const BENCH_PYTHON: &[&str] = &["ironic==39.0.0", "openstack-heat==27.0.1"];
/// These are only unpacked. The level `Bench` has their libraries.
pub(crate) const BENCH_SERVERS: &[&str] = &["kea-dhcp4-server", "nginx", "tftpd-hpa"];

/// Each level needs the packages of those before it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// For compiling and packing.
    Build,
    Demo,
    Test,
    Interop,
    /// For `interop --full`.
    Full,
    Bench,
}

pub(crate) struct Package {
    level: Level,
    /// The name on Debian and Ubuntu.
    pub(crate) name: &'static str,
    /// A program on the path that shows, on other systems, that the package is there.
    pub(crate) program: Option<&'static str>,
}

const PACKAGES: &[Package] = &[
    files(Build, "ca-certificates"),
    files(Build, "dpkg-dev"),
    tool(Build, "gcc", "cc"),
    files(Build, "libc6-dev"),
    tool(Demo, "iproute2", "ip"),
    files(Demo, "ipxe"),
    files(Demo, "ipxe-qemu"),
    tool(Demo, "kmod", "depmod"),
    tool(Demo, "mtools", "mcopy"),
    files(Demo, "ovmf"),
    tool(Demo, "qemu-system-x86", "qemu-system-x86_64"),
    // Only tests run it, but installing QEMU can remove the user's newer one, and this puts one back.
    tool(Demo, "qemu-utils", "qemu-img"),
    files(Demo, "seabios"),
    tool(Demo, "syslinux", "syslinux"),
    files(Demo, "syslinux-common"),
    files(Demo, "systemd-boot-efi"),
    tool(Demo, "util-linux", "unshare"),
    tool(Demo, "xz-utils", "xz"),
    tool(Test, "bsdutils", "script"),
    tool(Test, "btrfs-progs", "mkfs.btrfs"),
    tool(Test, "busybox", "busybox"),
    tool(Test, "bzip2", "bzip2"),
    tool(Test, "curl", "curl"),
    tool(Test, "dosfstools", "mkfs.vfat"),
    tool(Test, "e2fsprogs", "mke2fs"),
    tool(Test, "fdisk", "sfdisk"),
    tool(Test, "gdisk", "sgdisk"),
    tool(Test, "git", "git"),
    tool(Test, "npm", "npm"),
    tool(Test, "openssl", "openssl"),
    files(Test, "postgresql"),
    tool(Test, "python3-venv", "python3"),
    tool(Test, "shellcheck", "shellcheck"),
    tool(Test, "socat", "socat"),
    tool(Test, "time", "time"),
    tool(Test, "xfsprogs", "mkfs.xfs"),
    tool(Test, "zstd", "zstd"),
    tool(Interop, "atftp", "atftp"),
    tool(Interop, "chromium", "chromium"),
    tool(Interop, "genisoimage", "genisoimage"),
    tool(Interop, "ipmitool", "ipmitool"),
    tool(Interop, "nftables", "nft"),
    tool(Interop, "openipmi", "ipmi_sim"),
    tool(Interop, "systemd", "systemd-analyze"),
    tool(Interop, "uidmap", "newuidmap"),
    files(Full, "debian-archive-keyring"),
    // Unlike the package dnsmasq, it starts no service.
    tool(Full, "dnsmasq-base", "dnsmasq"),
    tool(Full, "fakeroot", "fakeroot"),
    tool(Full, "mmdebstrap", "mmdebstrap"),
    tool(Full, "openssh-client", "ssh"),
    tool(Bench, "kea-admin", "perfdhcp"),
    files(Bench, "libwrap0"),
    tool(Bench, "procps", "pgrep"),
    tool(Bench, "sqlite3", "sqlite3"),
];

pub(crate) fn needed(level: Level) -> impl Iterator<Item = &'static Package> {
    PACKAGES.iter().filter(move |package| package.level <= level)
}

const fn tool(level: Level, name: &'static str, program: &'static str) -> Package {
    Package { level, name, program: Some(program) }
}

const fn files(level: Level, name: &'static str) -> Package {
    Package { level, name, program: None }
}
