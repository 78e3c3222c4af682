//! The data directory: who may use it, and the room that it has.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use rustix::fs::{Access, access, statvfs};

use super::finding::{Check, Finding};
use crate::data_dir::DataDir;

/// Below this the database itself is at risk.
const LEAST_SPACE: u64 = 256 << 20;
/// An import holds the upload and its chunks at once.
const ROOM_FOR_IMAGES: u64 = 10 << 30;
/// Down to the chunk store's folders, but not to the many files in them.
const DEPTH: u8 = 3;

enum Facts {
    Absent { can_create: bool },
    NotAFolder,
    Present { owner: u32, can_write: bool, unusable: Option<PathBuf>, exposed: Vec<PathBuf> },
}

pub(super) fn examine(data_dir: &DataDir) -> Vec<Finding> {
    match data_dir.as_owner(|| Ok(read(data_dir))) {
        Ok(facts) => judge(data_dir.path(), facts),
        Err(error) => vec![Check::DataDir.error(&error)],
    }
}

fn read(data_dir: &DataDir) -> Facts {
    let path = data_dir.path();
    let can_write = |dir: &Path| access(dir, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    match fs::metadata(path) {
        Err(_) => Facts::Absent { can_create: nearest(path).is_dir() && can_write(nearest(path)) },
        Ok(dir) if !dir.is_dir() => Facts::NotAFolder,
        Ok(dir) => {
            let is_exposed = |file: &PathBuf| fs::metadata(file).is_ok_and(|it| it.mode() & 0o004 != 0);
            let exposed =
                data_dir.secrets().into_iter().filter(|file| dir.mode() & 0o001 != 0 && is_exposed(file));
            let (can_write, unusable) = (can_write(path), first_unusable(path, DEPTH));
            Facts::Present { owner: dir.uid(), can_write, unusable, exposed: exposed.collect() }
        }
    }
}

/// The path itself or, if it does not exist, the deepest of its parents that does.
fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

/// The server replaces most files, and so needs to write only to folders and to those at the top.
fn first_unusable(dir: &Path, depth: u8) -> Option<PathBuf> {
    let entries = fs::read_dir(dir).ok()?.flatten().filter(|entry| entry.file_name() != "lost+found");
    entries.map(|entry| entry.path()).find_map(|path| {
        let is_written = path.is_dir() || path.to_string_lossy().contains(".db") || path.ends_with("lock");
        let needed = if is_written { Access::READ_OK | Access::WRITE_OK } else { Access::READ_OK };
        if access(&path, needed).is_err_and(|error| error != rustix::io::Errno::NOENT) {
            return Some(path);
        }
        first_unusable(&path, depth.checked_sub(1).filter(|left| *left > 0)?)
    })
}

fn judge(path: &Path, facts: Facts) -> Vec<Finding> {
    let (check, dir) = (Check::DataDir, path.display());
    let another = "set data_dir to another place";
    let (owner, can_write, unusable, exposed) = match facts {
        Facts::Present { owner, can_write, unusable, exposed } => (owner, can_write, unusable, exposed),
        Facts::Absent { can_create: true } => {
            return vec![check.ok(format!("{dir} is made at the first start"))];
        }
        Facts::Absent { can_create: false } => {
            let remedy = format!("make it for the server's user, or {another}");
            return vec![check.failure(format!("{dir} cannot be reached or made"), remedy)];
        }
        Facts::NotAFolder => return vec![check.failure(format!("{dir} is not a folder"), another)],
    };
    let usable = match unusable {
        _ if !can_write => check.failure(
            format!("{dir}, which belongs to user {owner}, cannot be written"),
            "run this with sudo or as that user; if you did, check the folder's mode and how it is mounted",
        ),
        Some(file) => check.failure(
            format!("the server's user, {owner}, cannot use {}", file.display()),
            format!("run `chown -R {owner} {dir}`, and start the server only as that user"),
        ),
        None => check.ok(format!("{dir} can be used by its owner, user {owner}")),
    };
    let warn = |file: PathBuf| {
        let file = file.display();
        check.warning(format!("every user can read {file}"), format!("run `chmod 600 {file}`"))
    };
    std::iter::once(usable).chain(exposed.into_iter().map(warn)).collect()
}

pub(super) fn examine_space(data_dir: &DataDir) -> Finding {
    let path = nearest(data_dir.path());
    match statvfs(path) {
        Ok(disk) => judge_space(path, disk.f_bavail.saturating_mul(disk.f_frsize)),
        Err(error) => {
            Check::DiskSpace.warning(format!("cannot measure {}: {error}", path.display()), "try `df`")
        }
    }
}

fn judge_space(path: &Path, free: u64) -> Finding {
    let message = format!("{} are free in {}", HumanBytes(free), path.display());
    let remedy = "make room, or move data_dir to a larger disk";
    match free {
        ..LEAST_SPACE => Check::DiskSpace.failure(format!("only {message}"), remedy),
        LEAST_SPACE..ROOM_FOR_IMAGES => {
            Check::DiskSpace.warning(format!("{message}, little for images"), remedy)
        }
        _ => Check::DiskSpace.ok(message),
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Status;
    use super::*;

    #[test]
    fn a_file_that_root_left_fails_and_a_readable_secret_warns() {
        let (unusable, exposed) = (Some("/d/lock".into()), vec!["/d/site-key".into()]);
        let found = judge(Path::new("/d"), Facts::Present { owner: 107, can_write: true, unusable, exposed });
        found[0].assert(Status::Failure, "chown -R 107 /d");
        found[1].assert(Status::Warning, "chmod 600 /d/site-key");
        judge(Path::new("/d"), Facts::Absent { can_create: false })[0].assert(Status::Failure, "data_dir");
    }

    #[test]
    fn a_small_disk_warns_and_a_full_one_fails() {
        let statuses = [0, 1 << 30, 1 << 40].map(|free| judge_space(Path::new("/d"), free).status);
        assert_eq!(statuses, [Status::Failure, Status::Warning, Status::Ok]);
    }
}
