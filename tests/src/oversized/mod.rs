//! Inputs that pass a limit, and the check that each is refused in words and within bounded memory.

mod node_lists;
mod templates;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

pub use self::node_lists::{node_lists, slow_node_lists};
pub use self::templates::{many_handles, slow_templates, templates};
use crate::{Ran, Site, binary};

/// What `docs/limits.md` promises for a whole process.
pub const MOST_MB: u64 = 512;
const PREVIEW: &str = "/orchestration/v1/admin/stacks/preview";

pub struct Oversized {
    pub name: &'static str,
    /// The command is given the one that is named `main`.
    files: BTreeMap<String, String>,
    /// For a template, each `--scale`. `None` for a node list.
    scale: Option<Vec<&'static str>>,
    /// All of these are in the refusal.
    words: &'static [&'static str],
}

impl Oversized {
    fn node_list(name: &'static str, text: String, words: &'static [&'static str]) -> Self {
        Self { name, files: [("main".into(), text)].into(), scale: None, words }
    }

    fn template(name: &'static str, text: String, words: &'static [&'static str]) -> Self {
        Self { scale: Some(Vec::new()), ..Self::node_list(name, text, words) }
    }

    fn scaled(self, scale: &[&'static str]) -> Self {
        Self { scale: Some(scale.into()), ..self }
    }

    fn with(mut self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        self.files.extend(files);
        self
    }

    /// Gives it to the command line, which has no server to pass it on to.
    pub fn check_command(&self) {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in &self.files {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let arguments = match &self.scale {
            Some(scale) => {
                format!("template render -t main {}", each(scale, |scale| format!("--scale {scale} ")))
            }
            None => "node import --dry-run main".into(),
        };
        let (ran, peak) = measured(dir.path(), &arguments);
        assert_eq!(ran.code, Some(1), "{}: {:.2000}", self.name, ran.stderr);
        self.judge("command", &ran.stderr, peak);
    }

    /// Sends it straight to the server's API, as another client would.
    pub fn check_server(&self, site: &Site) {
        let (path, body) = match &self.scale {
            Some(scale) => {
                let sources = json!({"templates": ["main"], "scale": scale});
                (PREVIEW, json!({"stack_name": "s", "files": self.files, "sources": sources}).to_string())
            }
            None => ("/api/v1/node-list", self.files["main"].clone()),
        };
        let (status, answer) = site.post(path, body, &[]);
        assert_eq!(status, 400, "{}: {answer:.2000}", self.name);
        self.judge("server", &answer, site.peak_mb());
    }

    fn judge(&self, who: &str, said: &str, peak: u64) {
        println!("{peak:4} MB  {who:7}  {}", self.name);
        for word in self.words {
            assert!(said.contains(word), "{}: the {who} did not say {word:?}, but:\n{said:.2000}", self.name);
        }
        assert!(peak <= MOST_MB, "{}: the {who} took {peak} MB", self.name);
    }
}

/// Runs `undercroft` in `dir` with no server to find, and gives the most memory that it held, in MB.
pub fn measured(dir: &Path, arguments: &str) -> (Ran, u64) {
    let note = tempfile::NamedTempFile::new().unwrap();
    let mut command = std::process::Command::new("time");
    command.args(["--quiet", "--format=%M", "--output"]).arg(note.path()).arg(binary());
    command.env_remove("UNDERCROFT_URL").env("UNDERCROFT_DATA_DIR", note.path().with_extension("absent"));
    let ran = Ran::from(command.args(arguments.split_whitespace()).current_dir(dir));
    (ran, megabytes(&std::fs::read_to_string(note.path()).unwrap()))
}

fn megabytes(kibibytes: &str) -> u64 {
    kibibytes.trim().parse::<u64>().unwrap() * 1024 / 1_000_000
}

fn each<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect()
}

impl Site {
    /// The most memory that the server has held since it started, in MB.
    pub fn peak_mb(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process_id())).unwrap();
        megabytes(status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap())
    }

    /// As [`Site::api`], for a body of any size, and with more of curl's options.
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>, options: &[&str]) -> (u16, String) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, body).unwrap();
        let (token, data) = (format!("X-Auth-Token: {}", self.token), format!("@{}", file.path().display()));
        let usual =
            ["-m", "3600", "-H", &token, "-H", "Content-Type: application/json", "--data-binary", &data];
        let url = if path.starts_with('/') { format!("{}{path}", self.url) } else { path.into() };
        self.curl(&url, &[&usual, options].concat())
    }
}
