//! What a check found, and how that is shown.

use serde::Serialize;
use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Check {
    Configuration,
    DataDir,
    Database,
    Interface,
    Ports,
    Privileges,
    BootFiles,
    DiskSpace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Status {
    Ok,
    Warning,
    /// The server would not start, or could not deploy.
    Failure,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    check: Check,
    pub(super) status: Status,
    message: String,
    remedy: Option<String>,
}

impl Check {
    pub(super) fn ok(self, message: impl ToString) -> Finding {
        Finding { check: self, status: Status::Ok, message: message.to_string(), remedy: None }
    }

    pub(super) fn warning(self, message: impl ToString, remedy: impl ToString) -> Finding {
        Finding { status: Status::Warning, remedy: Some(remedy.to_string()), ..self.ok(message) }
    }

    pub(super) fn failure(self, message: impl ToString, remedy: impl ToString) -> Finding {
        Finding { status: Status::Failure, ..self.warning(message, remedy) }
    }

    /// A failure from one of our errors, which give their remedy after a semicolon.
    pub(super) fn error(self, error: &anyhow::Error) -> Finding {
        let text = format!("{error:#}");
        let (message, remedy) =
            text.rsplit_once("; ").unwrap_or((&text, "remove that cause, and check again"));
        self.failure(message, remedy)
    }
}

pub(super) fn report(findings: &[Finding]) -> String {
    let mut text = String::new();
    for Finding { check, status, message, remedy } in findings {
        text += &format!("{status:<9}{:<15}{message}\n", check.to_string().replace('_', " "));
        if let Some(remedy) = remedy {
            text += &format!("{:24}-> {remedy}\n", "");
        }
    }
    let count = |status: Status| match findings.iter().filter(|finding| finding.status == status).count() {
        0 => format!("no {status}s"),
        1 => format!("1 {status}"),
        count => format!("{count} {status}s"),
    };
    format!("{text}\n{}, {}", count(Status::Failure), count(Status::Warning))
}

#[cfg(test)]
impl Finding {
    #[track_caller]
    pub(super) fn assert(&self, status: Status, words: &str) {
        assert!(self.status == status && format!("{self:?}").contains(words), "{self:?}");
    }
}
