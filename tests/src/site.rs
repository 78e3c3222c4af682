//! A running server, alone or with a lab, and commands against it.

mod own_server;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, binary, eventually};

/// A bridge with no ports, in a namespace with no route out. `cat` holds it until we go away.
const ISOLATE: &str = "PATH=$PATH:/usr/sbin; ip link set lo up && ip link add ctlplane type bridge && \
                       ip addr add 198.18.0.1/24 dev ctlplane && ip link set ctlplane up && echo ready && exec cat";
const CTLPLANE: &str = "[ctlplane]\ninterface = 'ctlplane'\naddress = '198.18.0.1/24'\n\
                        pool = { start = '198.18.0.10', end = '198.18.0.20' }\n";

pub struct Site {
    /// The server, or the lab.
    process: Option<Child>,
    namespace: Option<Child>,
    /// A lab without a server, inside which every command runs.
    rack: Option<Child>,
    pub url: String,
    pub token: String,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        let (process, namespace, rack, url, token) = Default::default();
        Self { process, namespace, rack, url, token, dir: tempfile::tempdir().unwrap() }
    }

    /// `undercroft lab up` with these options.
    pub fn lab(options: &str) -> Self {
        Self::start_lab(options, None)
    }

    /// As [`Site::lab`], with a filter for its server's log.
    pub fn lab_logging(filter: &str, options: &str) -> Self {
        Self::start_lab(options, Some(filter))
    }

    fn start_lab(options: &str, filter: Option<&str>) -> Self {
        let mut site = Self::new();
        let mut command = site.command(&format!("lab up --json --dir lab {options}"));
        command.envs(filter.map(|filter| ("UNDERCROFT_LOG", filter)));
        let lab = site.process.insert(command.stdout(Stdio::piped()).stderr(site.log()).spawn().unwrap());
        let line = first_line(lab);
        let variables: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("{}", site.read("log")));
        [site.url, site.token] =
            ["UNDERCROFT_URL", "UNDERCROFT_TOKEN"].map(|name| variables[name].as_str().unwrap().to_owned());
        site
    }

    /// A server with no provisioning network.
    pub fn server() -> Self {
        let mut site = Self::stopped("");
        site.restart();
        site
    }

    /// A server that has never run, with this configuration. [`Site::restart`] starts it.
    pub fn stopped(config: &str) -> Self {
        let site = Self::new();
        site.write("config.toml", config);
        site
    }

    /// Stops the server or the lab in good order.
    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
        process.wait().unwrap();
        let _ = fs::remove_file(self.path("data/url"));
    }

    /// A server with a provisioning network and no machines. Every command runs in its namespace.
    pub fn isolated_server() -> Self {
        let mut site = Self::new();
        let mut holder = Command::new("unshare");
        holder
            .args(["--map-root-user", "--net", "sh", "-c", ISOLATE])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        assert_eq!(first_line(site.namespace.insert(holder.spawn().unwrap())), "ready\n");
        site.write("config.toml", CTLPLANE);
        site.restart();
        site
    }

    /// Kills the server outright, if it runs, and starts it.
    pub fn restart(&mut self) {
        self.restart_on("127.0.0.1:0");
    }

    /// Only an isolated server may listen off loopback.
    pub fn restart_on(&mut self, listen: &str) {
        assert!(self.namespace.is_some() || listen.starts_with("127."));
        self.restart_here(listen);
    }

    /// For a caller that is in a network namespace of its own.
    pub fn restart_here(&mut self, listen: &str) {
        if let Some(mut server) = self.process.take() {
            server.kill().unwrap();
            server.wait().unwrap();
            fs::remove_file(self.path("data/url")).unwrap();
        }
        let mut command =
            self.command(&format!("serve --config config.toml --data-dir data --listen {listen}"));
        // The benchmarks' server logs as a real one does.
        command.envs(cfg!(debug_assertions).then_some(("UNDERCROFT_LOG", "debug")));
        let mut server = command.stderr(self.log()).spawn().unwrap();
        eventually("the server listens", || {
            assert!(server.try_wait().unwrap().is_none(), "{}", self.read("log"));
            self.path("data/url").exists()
        });
        self.process = Some(server);
        [self.url, self.token] =
            ["data/url", "data/admin-token"].map(|file| self.read(file).trim().to_owned());
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    /// Any program, in the site's directory and with its variables.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(&program);
        if let Some(holder) = &self.namespace {
            command = Command::new("nsenter");
            command
                .args(["--user", "--net", "--preserve-credentials", "--target", &holder.id().to_string()])
                .arg(program);
        } else if self.rack.is_some() {
            command = Command::new(binary());
            command.args(["lab", "exec", "--dir", "lab", "--"]).arg(program);
        }
        command.current_dir(&self.dir).stdin(Stdio::null());
        command.env("UNDERCROFT_URL", &self.url).env("UNDERCROFT_TOKEN", &self.token).env("no_proxy", "*");
        command
    }

    /// `undercroft` with these arguments, split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(binary());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::from(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.run(&format!("--json {arguments}")).json()
    }

    /// The secret of a new token.
    pub fn new_token(&self, name: &str, role: &str) -> String {
        self.run(&format!("token create {name} --role {role}")).succeeded().stdout.trim().to_owned()
    }

    /// One field of every item that a listing command prints.
    #[track_caller]
    pub fn column(&self, arguments: &str, field: &str) -> Vec<Value> {
        self.json(arguments).as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    }

    /// A stack's output, once it is known.
    pub fn output(&self, stack: &str, key: &str) -> String {
        let mut value = None;
        eventually(&format!("{key} is known"), || {
            let shown = self.json(&format!("stack show {stack}"));
            let output =
                shown["outputs"].as_array().unwrap().iter().find(|output| output["output_key"] == key);
            value = output.unwrap()["output_value"].as_str().map(str::to_owned);
            value.is_some()
        });
        value.unwrap()
    }

    /// A text in the Metadata of a stack's resource `Secrets`, which unlike an output is known during creation.
    pub fn secret(&self, stack: &str, key: &str) -> String {
        let mut value = None;
        eventually(&format!("{key} is known"), || {
            value = self.json(&format!("stack metadata {stack} Secrets"))[key].as_str().map(str::to_owned);
            value.is_some()
        });
        value.unwrap()
    }

    /// The status and the body of curl's answer.
    pub fn curl(&self, url: &str, options: &[&str]) -> (u16, String) {
        let ran = Ran::from(
            self.program("curl").args(["-sS", "-m", "60", "-w", "\n%{http_code}"]).args(options).arg(url),
        );
        let (body, status) = ran.stdout.rsplit_once('\n').unwrap_or_else(|| panic!("{}", ran.stderr));
        (status.parse().unwrap(), body.to_owned())
    }

    /// An authenticated call with a JSON body, or with none for `Value::Null`.
    pub fn api(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.api_at("latest", method, path, body)
    }

    /// As [`Site::api`], at a microversion of Ironic's; an empty one sends no header.
    pub fn api_at(&self, version: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let version = format!("X-OpenStack-Ironic-API-Version: {version}");
        let (token, text) = (format!("X-Auth-Token: {}", self.token), body.to_string());
        let mut options = vec!["-X", method, "-H", &token, "-H", &version];
        if !body.is_null() {
            options.extend(["-H", "Content-Type: application/json", "--data-binary", &text]);
        }
        let (status, answer) = self.curl(&format!("{}{path}", self.url), &options);
        (status, serde_json::from_str(&answer).unwrap_or_default())
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(file)).unwrap_or_default()).into_owned()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(file), content).unwrap();
    }

    pub fn console(&self, node: &str) -> String {
        self.read(&format!("lab/consoles/{node}.log"))
    }

    fn log(&self) -> File {
        File::options().create(true).append(true).open(self.path("log")).unwrap()
    }
}

fn first_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

impl Drop for Site {
    fn drop(&mut self) {
        for child in [&mut self.process, &mut self.namespace, &mut self.rack].into_iter().flatten() {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
            let _ = child.wait();
        }
        if std::thread::panicking() {
            let consoles = ["node0", "node1", "node2"].map(|node| self.console(node)).join("\n---\n");
            eprintln!("{}\n{consoles}", self.read("lab/server.log"));
        }
    }
}
