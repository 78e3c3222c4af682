//! `undercroft doctor`: checks the server's own set-up, and changes nothing.
//!
//! Each module reads its facts, and judges them in a function that does no IO.

mod boot;
mod data;
mod database;
mod finding;
mod interface;
mod ports;
mod privileges;

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use undercroft_model::Digest;

use super::output::Output;
use crate::config::{Config, Location};
use crate::data_dir::DataDir;
use crate::host;
use crate::server::{USUAL_LISTEN, given_certificate};
use finding::{Check, Finding, Status};

pub(super) fn run(location: Location, out: Output) -> Result<ExitCode> {
    let file = location.file().map(|file| file.display().to_string());
    let findings = match location.load() {
        Ok((config, data_dir)) => examine(file, &config, &data_dir),
        Err(error) => {
            vec![Check::Configuration.failure(format!("{error:#}"), "correct it; no more was checked")]
        }
    };
    let ok = findings.iter().all(|finding| finding.status != Status::Failure);
    out.show(&json!({ "ok": ok, "findings": findings }), || finding::report(&findings))?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine(file: Option<String>, config: &Config, data_dir: &DataDir) -> Vec<Finding> {
    let server = data_dir.running_server();
    let mut findings = vec![configuration(file, config, data_dir)];
    findings.extend(tls(config, data_dir));
    findings.extend(data::examine(data_dir));
    // What is in a folder that cannot be entered would only seem to be missing.
    let is_closed = data_dir.sqlite_file().try_exists().is_err();
    if !is_closed {
        findings.push(database::examine(config, data_dir));
    }
    match host::interfaces().and_then(|interfaces| Ok((interfaces, host::listeners()?))) {
        Ok((interfaces, listeners)) => {
            findings
                .extend(config.ctlplane.iter().flat_map(|ctlplane| interface::judge(ctlplane, &interfaces)));
            let seen = ports::Seen {
                interfaces: &interfaces,
                listeners: &listeners,
                floating: config.is_floating(),
                server,
            };
            let needs = ports::needs(config, data_dir, server.is_some());
            findings.extend(needs.iter().map(|need| ports::judge(need, &seen)));
            findings.push(privileges::examine(&needs, data_dir, server));
        }
        Err(error) => findings.push(Check::Interface.error(&error)),
    }
    if let Some(setup) = config.boot_setup(data_dir).filter(|_| !is_closed) {
        findings.extend(boot::examine(&setup));
    }
    findings.push(data::examine_space(data_dir));
    findings
}

fn configuration(file: Option<String>, config: &Config, data_dir: &DataDir) -> Finding {
    let check = Check::Configuration;
    let Some((ctlplane, setup)) = config.ctlplane.as_ref().zip(config.boot_setup(data_dir)) else {
        let lack =
            file.map_or("there is no configuration file".into(), |file| format!("{file} has no [ctlplane]"));
        return check.warning(
            format!("{lack}, so the server can power machines but not deploy them"),
            "run `undercroft init --interface NAME`",
        );
    };
    let file = file.unwrap_or_default();
    match ctlplane.netboot(setup, Digest::of(b"")).validate() {
        Ok(()) => check.ok(format!("{file} is valid")),
        Err(error) => check.failure(error, format!("correct {file}")),
    }
}

fn tls(config: &Config, data_dir: &DataDir) -> Option<Finding> {
    let (check, listen) = (Check::Configuration, config.listen.unwrap_or(USUAL_LISTEN.into()));
    if config.tls.is_used_on(listen) {
        let error = data_dir.as_owner(|| given_certificate(&config.tls)).err()?;
        return Some(
            check.failure(format!("{error:#}"), "correct [tls], and let the server's user read both files"),
        );
    }
    let message = format!("TLS is turned off, so on {listen} tokens cross the network unencrypted");
    (!listen.ip().is_loopback()).then(|| check.warning(message, "remove `enabled` from [tls]"))
}
