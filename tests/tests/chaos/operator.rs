//! Works through whichever server is well, as a careful operator behind a load balancer would.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;
use undercroft_tests::{Cluster, Ran, eventually, project};

use crate::havoc::Havoc;
use crate::ledger::{Ledger, System};
use crate::life::{Life, Shape};
use crate::machines;
use crate::tally::Tally;

const PAUSE: Duration = Duration::from_millis(500);
/// The exit status of `timeout`.
const TIMED_OUT: i32 = 124;

pub(crate) struct Operator<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) havoc: &'a Havoc<'a>,
    pub(crate) tally: &'a Tally,
}

impl Operator<'_> {
    pub(crate) fn live(&self, life: &Life) {
        (0..life.shapes.len()).for_each(|turn| self.take_shape(life, turn));
        self.delete(life);
    }

    pub(crate) fn take_shape(&self, life: &Life, turn: usize) {
        let (stack, template) = (&life.stack, project("tests/templates/computes.yaml"));
        let shape @ Shape { servers, image } = life.shapes[turn];
        let asked = format!("{stack} --scale NovaCompute={servers} -P Image={image} -P Greeting=turn{turn}");
        match turn {
            0 => self.carry_out(stack, &format!("create {asked} -t {template}"), Some("CREATE_COMPLETE")),
            _ => self.carry_out(stack, &format!("update {asked} --max-unavailable 25 --yes"), None),
        }
        eventually(&format!("{stack} has the metadata of turn {turn}"), || {
            let systems = self.check_running(life, shape);
            sleep(PAUSE);
            systems.iter().all(|system| system.metadata.contains(&format!("turn{turn}")))
        });
    }

    pub(crate) fn delete(&self, life @ Life { stack, shapes }: &Life) {
        self.check_running(life, shapes[shapes.len() - 1]);
        self.carry_out(stack, &format!("delete {stack} --yes"), Some("DELETE_COMPLETE"));
        assert!(self.systems(life).is_empty(), "{stack} is deleted, and its machines still run");
    }

    /// Gives the flavors whose creation was acknowledged.
    pub(crate) fn keep_writing(&self) -> Vec<String> {
        let names = (0..).map(|index| format!("f{index}")).take_while(|_| !self.havoc.has_ended());
        let names = names.inspect(|_| sleep(PAUSE));
        let taken =
            Vec::from_iter(names.filter(|name| self.run(&format!("flavor create {name}")).code == Some(0)));
        assert!(!taken.is_empty(), "no write was acknowledged");
        self.tally.add("acknowledged writes", taken.len());
        taken
    }

    /// A request that got no answer may have been carried out. One that cannot be repeated names the status that shows it.
    fn carry_out(&self, stack: &str, command: &str, proof: Option<&str>) {
        eventually(&format!("a server takes {command}"), || {
            let ran = self.run(&format!("stack {command}"));
            if ran.code != Some(0) {
                println!("  {stack} got: {}", ran.stderr.trim().lines().last().unwrap_or_default());
                self.tally.add("requests failed", 1);
            }
            let status = self.settle(stack);
            ran.code == Some(0) || proof == Some(&status)
        });
        self.tally.add("stack operations", 1);
    }

    /// Waits for the stack's operation, which must succeed, and gives its status.
    fn settle(&self, stack: &str) -> String {
        let mut status = String::new();
        eventually(&format!("{stack} has settled"), || {
            sleep(PAUSE);
            let Ok(Value::Array(stacks)) = serde_json::from_str(&self.run("--json stack list").stdout) else {
                return false;
            };
            let found = stacks.iter().find(|found| found["stack_name"] == stack);
            status = found.map_or("DELETE_COMPLETE", |found| found["stack_status"].as_str().unwrap()).into();
            assert!(!status.ends_with("FAILED"), "{found:#?}");
            status.ends_with("COMPLETE")
        });
        status
    }

    fn run(&self, arguments: &str) -> Ran {
        let ran = self.cluster.run(self.havoc.a_sound_server(), arguments);
        assert_ne!(ran.code, Some(TIMED_OUT), "{arguments} got no answer");
        ran
    }

    /// Each of its servers runs on one machine, with the image that was asked for.
    fn check_running(&self, life: &Life, shape: Shape) -> Vec<System> {
        let systems = self.systems(life);
        let mut found = Vec::from_iter(systems.iter().map(|system| (system.server.clone(), &*system.image)));
        let mut asked = Vec::from_iter((0..shape.servers).map(|index| (life.server(index), shape.image)));
        found.sort();
        asked.sort();
        assert_eq!(found, asked, "{} is complete, and its machines disagree", life.stack);
        systems
    }

    /// The stack's systems that run now. No two of any stacks may share an address.
    fn systems(&self, life: &Life) -> Vec<System> {
        let mut by_address = BTreeMap::new();
        for system in machines().filter_map(|node| Ledger::of(&self.cluster.site, &node).running) {
            let rival = by_address.insert(system.address.clone(), system);
            assert!(rival.is_none(), "another machine has the address of {rival:?}");
        }
        let prefix = format!("{}-", life.stack);
        by_address.into_values().filter(|system| system.server.starts_with(&prefix)).collect()
    }
}
