//! Whether the database answers, suits this release, and opens with the site's key.

use anyhow::Result;
use undercroft_store::{Condition, Error, SiteKey, Store};

use super::finding::{Check, Finding};
use crate::config::Config;
use crate::data_dir::DataDir;

pub(super) fn examine(config: &Config, data_dir: &DataDir) -> Finding {
    let postgres = config.database.as_ref().map(|url| url.expose());
    // PostgreSQL may know its clients by their user, and SQLite leaves files even when it only reads.
    match data_dir.as_owner(|| read(postgres, data_dir)) {
        Ok(condition) => judge(postgres.is_some(), condition),
        Err(error) => Check::Database.error(&error),
    }
}

fn read(postgres: Option<&str>, data_dir: &DataDir) -> Result<Result<Condition, Error>> {
    let key = data_dir.stored_site_key()?.map(|key| SiteKey::new(key.expose().as_bytes()));
    let url = match postgres {
        Some(url) => url.to_owned(),
        None => {
            data_dir.check_sqlite_file()?;
            if !data_dir.sqlite_file().exists() {
                return Ok(Ok(Condition::Empty));
            }
            data_dir.sqlite_url("ro")
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(Store::examine(&url, key)))
}

fn judge(is_postgres: bool, condition: Result<Condition, Error>) -> Finding {
    let (check, name) = (Check::Database, if is_postgres { "PostgreSQL" } else { "SQLite" });
    match condition {
        Ok(Condition::Empty) => check.ok(format!("the {name} tables are made at the first start")),
        Ok(Condition::Sound) => check.ok(format!("{name} answers, and the site key opens it")),
        Err(error @ Error::WrongKey) => check.error(&error.into()),
        Err(error @ Error::Migration(_)) => check.failure(error, "use the release that last ran on it"),
        Err(error) if is_postgres => {
            check.failure(error, "start PostgreSQL, and check the key `database` and the variable PGPASSWORD")
        }
        Err(error) => check.failure(error, "check the file's owner, or restore it from a backup"),
    }
}
