//! Timelines that the lab cannot easily produce.

use std::time::Duration;

use jiff::Timestamp;
use undercroft_model::EventKind::*;
use undercroft_model::{
    Cause, Diagnosis, Event, EventKind, Mark, NextBoot, Node, Outcome, ProvisionState, Severity, Verdict,
};
use uuid::Uuid;

use super::phases::timings;
use super::{Duties, Evidence, Trail};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn event(second: i64, kind: EventKind, message: &str) -> Event {
    Event { at: at(second), ..Event::now(None, kind, message) }
}

fn marked(marks: &[(i64, Mark)]) -> Vec<Event> {
    marks.iter().map(|(second, mark)| event(*second, Step, "deploy began").with_mark(*mark)).collect()
}

fn node(state: ProvisionState) -> Node {
    Node { state, provision_updated_at: Some(at(0)), ..Node::new(Uuid::nil(), Default::default(), at(0)) }
}

fn diagnose(node: &Node, events: Vec<Event>, duties: Duties) -> Diagnosis {
    let (trail, patience) = (Trail::of(events), Duration::from_secs(1000));
    Evidence { node, absence: None, trail, stranger: None, activity: None, duties, patience, now: at(100) }
        .diagnose()
}

#[test]
fn only_the_latest_boot_counts_and_a_wait_is_explained_before_it_fails() {
    use Mark::*;
    let events = marked(&[(0, Netbooting), (1, Ramdisk), (50, Netbooting), (60, Loader), (61, Offered)]);
    let waiting = Node { busy: true, next_boot: NextBoot::Agent, ..node(ProvisionState::DeployWait) };
    let Diagnosis { verdict, cause, summary, .. } = diagnose(&waiting, events, Duties::default());
    assert_eq!((verdict, cause), (Verdict::Working, Some(Cause::NoScript)));
    assert!(summary.starts_with("so far, after 40 s, the machine fetched the boot loader"), "{summary}");
}

#[test]
fn a_failure_names_the_boot_that_came_furthest_and_a_proxy_does_not_blame_the_sites_dhcp_for_answering() {
    use Mark::*;
    let events = marked(&[(0, Netbooting), (1, Directed), (50, Netbooting), (51, PoweredOn)]);
    let stall = Trail::of(events).furthest().boot_stall(&node(ProvisionState::DeployWait), None);
    assert!(stall.to_string().contains("never came back with an address; check that the site's"), "{stall}");
}

#[test]
fn a_refusal_of_ours_is_named_with_its_own_advice() {
    let mut events = marked(&[(0, Mark::Netbooting), (2, Mark::PoweredOn)]);
    let refusal = event(1, DhcpIgnored, "it asks from elsewhere; check its rack");
    events.insert(1, refusal.with_severity(Severity::Warning));
    let stall = Trail::of(events).boot_stall(&node(ProvisionState::DeployWait), None);
    assert_eq!(stall.cause, Cause::DhcpUnanswered);
    assert!(stall.to_string().ends_with("(it asks from elsewhere); check its rack"), "{stall}");
}

#[test]
fn a_failure_is_still_explained_after_a_power_command_has_cleared_the_error() {
    let ending =
        event(5, Operation, "no disk; add one").with_mark(Mark::Failed).with_cause(Some(Cause::NoDisk));
    let found = diagnose(&node(ProvisionState::DeployFailed), vec![ending], Duties::default());
    assert_eq!((found.verdict, found.cause), (Verdict::Stopped, Some(Cause::NoDisk)));
    assert_eq!((&*found.summary, found.advice.as_deref()), ("no disk", Some("add one")));
}

#[test]
fn a_system_owes_only_what_it_was_told_and_the_old_systems_polls_do_not_count() {
    let events = || vec![event(1, Metadata, "fetched"), event(2, Step, "").with_mark(Mark::BootingDisk)];
    let standing = |duties| {
        let found = diagnose(&node(ProvisionState::Active), events(), duties);
        (found.verdict, found.cause)
    };
    assert_eq!(standing(Duties::default()), (Verdict::Fine, None));
    let polls = Duties { polls: true, ..Duties::default() };
    assert_eq!(standing(polls), (Verdict::Working, Some(Cause::NoMetadata)));
    assert_eq!(standing(Duties { overdue: true, ..polls }), (Verdict::Stopped, Some(Cause::NoMetadata)));
}

#[test]
fn phases_add_up_and_never_go_back() {
    use Mark::*;
    let mut events = marked(&[(0, Began), (0, PoweringOff), (1, Netbooting), (3, PoweredOn), (30, Offered)]);
    events.extend(marked(&[(31, Leased), (32, Loader), (33, Offered), (35, Script), (36, Kernel)]));
    events.extend(marked(&[(37, Ramdisk), (45, Registered), (60, BootingDisk), (62, Done)]));
    events.extend([
        event(90, Metadata, ""),
        event(91, Metadata, ""),
        event(95, Signal, ""),
        event(99, Signal, ""),
    ]);
    events.extend(marked(&[(200, Began), (201, PoweringOff)]));
    let [deploy, next] = &timings(&events, at(210))[..] else { panic!("there are two operations") };
    let phases =
        Vec::from_iter(deploy.phases.iter().map(|phase| format!("{} {}", phase.name, phase.seconds)));
    assert_eq!(
        phases.join(", "),
        "power off 1, power on 2, firmware 27, DHCP 1, loader download 1, loader 3, kernel download 2, \
         kernel start 8, agent's work 15, power on 2, system boot 28, configuration 5"
    );
    assert_eq!((&*deploy.name, deploy.outcome, deploy.ended_at), ("deploy", Outcome::Done, Some(at(95))));
    assert_eq!((next.outcome, next.phases[0].seconds), (Outcome::Running, 9.0));
}
