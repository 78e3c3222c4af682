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

const BETWEEN_WRITES: Duration = Duration::from_millis(500);

pub(crate) struct Operator<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) havoc: &'a Havoc<'a>,
    pub(crate) tally: &'a Tally,
}

impl Operator<'_> {
    pub(crate) fn live(&self, life: &Life) {
        let (stack, template) = (&life.stack, project("tests/templates/computes.yaml"));
        for (turn, shape @ Shape { servers, image }) in life.shapes.iter().enumerate() {
            let asked =
                format!("{stack} --scale NovaCompute={servers} -P Image={image} -P Greeting=turn{turn}");
            match turn {
                0 => self.carry_out(stack, &format!("create {asked} -t {template}"), Some("CREATE_COMPLETE")),
                _ => self.carry_out(stack, &format!("update {asked} --max-unavailable 25 --yes"), None),
            }
            self.check_running(life, *shape);
            eventually(&format!("{stack} has the metadata of turn {turn}"), || {
                self.systems(life).iter().all(|system| system.metadata.contains(&format!("turn{turn}")))
            });
        }
        self.carry_out(stack, &format!("delete {stack} --yes"), Some("DELETE_COMPLETE"));
        assert!(self.systems(life).is_empty(), "{stack} is deleted, and its machines still run");
    }

    /// Gives the flavors whose creation was acknowledged.
    pub(crate) fn keep_writing(&self) -> Vec<String> {
        let names = (0..).map(|index| format!("f{index}")).take_while(|_| !self.havoc.has_ended());
        let names = names.inspect(|_| sleep(BETWEEN_WRITES));
        let taken =
            Vec::from_iter(names.filter(|name| self.run(&format!("flavor create {name}")).code == Some(0)));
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
            sleep(BETWEEN_WRITES);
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
        self.cluster.run(self.havoc.a_sound_server(), arguments)
    }

    /// Each of its servers runs on one machine, with the image that was asked for.
    fn check_running(&self, life: &Life, shape: Shape) {
        let mut found =
            Vec::from_iter(self.systems(life).into_iter().map(|system| (system.server, system.image)));
        let mut asked =
            Vec::from_iter((0..shape.servers).map(|index| (life.server(index), shape.image.to_owned())));
        found.sort();
        asked.sort();
        assert_eq!(found, asked, "{} is complete, and its machines disagree", life.stack);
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
