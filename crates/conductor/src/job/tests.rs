//! Jobs, stepped by hand.

use std::time::Duration;

use undercroft_model::Erase;
use undercroft_model::ProvisionState::*;

use super::*;
use crate::Deployment;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn node(state: ProvisionState) -> Node {
    Node { state, ..Node::new(Uuid::nil(), Default::default(), NOW) }
}

fn deploy() -> Job {
    Job::deploy(Box::new(Deployment::of(crate::ImageSource::Unneeded, "i".into())), false, false)
}

/// Lets `count` steps succeed, storing and reloading the job between them, and lists the node's states.
fn run(job: &mut Job, node: &mut Node, count: usize) -> Vec<ProvisionState> {
    let step = |_| {
        job.succeed(node, NOW, &Settings::default());
        *job = serde_json::from_value(serde_json::to_value(&*job).unwrap()).unwrap();
        node.state
    };
    (0..count).map(step).collect()
}

#[test]
fn a_deploy_passes_through_ironics_states() {
    let (mut job, mut node) = (deploy(), node(Deploying));
    assert_eq!(
        run(&mut job, &mut node, 6),
        [Deploying, DeployWait, DeployWait, Deploying, Deploying, Active]
    );
    assert_eq!((job.step(), node.next_boot, node.power), (None, NextBoot::Disk, Some(PowerState::On)));
}

#[test]
fn an_undeployed_node_is_available_only_after_its_wipe() {
    let (mut job, mut node) = (Job::provide(Some(Erase::Metadata), false), node(Deleting));
    assert_eq!(run(&mut job, &mut node, 4), [Cleaning, CleanWait, CleanWait, Cleaning]);
    assert!(!job.frees_address(&node));
    assert_eq!(run(&mut job, &mut node, 1), [Available]);
    assert!(job.frees_address(&node));
    assert!(!job.frees_address(&Node { stack: Some(Uuid::nil()), ..node }));
}

#[test]
fn a_machine_whose_agent_has_registered_is_not_booted_again() {
    let settings = Settings { boot_attempts: 2, ..Settings::default() };
    let (mut job, mut node) = (deploy(), node(Deploying));
    run(&mut job, &mut node, 2);
    job.boot.as_mut().unwrap().agent =
        Some(Agent { boot_id: Uuid::nil(), mac: undercroft_model::MacAddr([2; 6]) });
    let late = NOW + settings.boot_timeout + Duration::from_secs(1);
    assert_eq!(job.waiting(late, &settings), Waiting::Over(Ok(())));
}

#[test]
fn a_silent_node_is_booted_a_bounded_number_of_times() {
    let settings = Settings { boot_attempts: 2, ..Settings::default() };
    let late = NOW + settings.boot_timeout + Duration::from_secs(1);
    let (mut job, mut node) = (deploy(), node(Deploying));
    run(&mut job, &mut node, 2);
    let first = job.boot.as_ref().unwrap().order;
    assert_eq!(job.waiting(NOW, &settings), Waiting::Still(settings.boot_timeout));
    assert_eq!(job.waiting(late, &settings), Waiting::BootAgain);

    job.boot_again(&mut node);
    assert_eq!(run(&mut job, &mut node, 2), [Deploying, DeployWait]);
    assert_ne!(job.boot.as_ref().unwrap().order, first, "the first boot's token is void");
    assert_eq!(job.waiting(late, &settings), Waiting::Silent);
}

#[test]
fn a_failure_powers_off_only_a_machine_that_we_booted_and_keeps_its_first_reason() {
    let (mut job, mut booted) = (deploy(), node(Deploying));
    run(&mut job, &mut booted, 3);
    job.fail(&mut booted, Failure::new(Some(Fault::Disk), "no disk"));
    assert_eq!((job.step(), booted.state, job.boot.is_some()), (Some(Step::PowerOff), Deploying, false));
    job.fail(&mut booted, Failure::new(Some(Fault::Bmc), "the BMC is silent"));
    assert_eq!(
        (job.step(), booted.state, booted.last_error, booted.fault),
        (None, DeployFailed, Some("no disk".into()), Some(Fault::Disk))
    );

    let (mut job, mut running) = (Job::provide(Some(Erase::Metadata), false), node(Deleting));
    job.fail(&mut running, Failure::new(Some(Fault::Bmc), "the BMC is silent"));
    assert_eq!((job.step(), running.state, job.frees_address(&running)), (None, Error, false));
}

#[test]
fn a_full_erase_may_go_on_for_hours_but_neither_in_silence_nor_for_ever() {
    let (settings, hours) = (Settings::default(), |count: u64| NOW + Duration::from_secs(count * 3600));
    let (mut job, mut node) = (Job::clean(Erase::Full), node(Cleaning));
    run(&mut job, &mut node, 3);
    assert!(matches!(job.waiting(hours(2), &settings), Waiting::Over(Err(_))));
    assert!(!job.renew(NOW + Duration::from_secs(1), &settings), "most reports need no write");
    assert!(job.renew(hours(30), &settings));
    assert_eq!(job.waiting(hours(30), &settings), Waiting::Still(settings.agent_timeout));
    job.renew(hours(49), &settings);
    assert!(matches!(job.waiting(hours(49), &settings), Waiting::Over(Err(_))));
}

#[test]
fn an_outage_costs_a_machine_neither_its_time_nor_one_of_its_boots() {
    let settings = Settings { boot_attempts: 1, ..Settings::default() };
    let days = |count: u64| NOW + Duration::from_secs(count * 86_400);
    let (mut job, mut node) = (deploy(), node(Deploying));
    run(&mut job, &mut node, 2);
    job.resume(NOW, &settings);
    assert_eq!(job.waiting(NOW, &settings), Waiting::Still(settings.boot_timeout), "no wait is shortened");
    job.resume(days(1), &settings);
    assert!(matches!(job.waiting(days(1), &settings), Waiting::Still(_)));
    assert_eq!(job.waiting(days(2), &settings), Waiting::BootAgain);

    job.boot_again(&mut node);
    run(&mut job, &mut node, 2);
    assert_eq!(job.waiting(days(2), &settings), Waiting::Silent, "one boot was excused, and only once");
    run(&mut job, &mut node, 1);
    job.resume(days(3), &settings);
    assert_eq!(job.waiting(days(3), &settings), Waiting::Still(settings.agent_timeout));
}

#[test]
fn a_machine_that_loses_its_power_starts_over_while_it_has_boots_left() {
    let settings = Settings { boot_attempts: 2, ..Settings::default() };
    let (mut job, mut node) = (deploy(), node(Deploying));
    run(&mut job, &mut node, 3);
    let mut finished = job.clone();
    finished.boot.as_mut().unwrap().outcome = Some(Ok(()));
    assert!(!finished.lose_power(&mut node, &settings));
    assert_eq!(finished.waiting(NOW, &settings), Waiting::Over(Ok(())));

    assert!(!job.clone().lose_power(&mut Node { maintenance: true, ..node.clone() }, &settings));

    assert!(job.lose_power(&mut node, &settings));
    assert_eq!(run(&mut job, &mut node, 3), [Deploying, DeployWait, DeployWait]);
    assert!(!job.lose_power(&mut node, &settings));
    assert_eq!(run(&mut job, &mut node, 1), [DeployFailed]);
    assert!(node.last_error.unwrap().contains("lost its power"));
}

#[test]
fn a_deploy_by_kexec_ends_with_its_systems_first_sign_of_life_or_in_a_reboot() {
    let settings = Settings::default();
    let (mut job, mut node) = (deploy(), node(Deploying));
    run(&mut job, &mut node, 3);
    assert!(!job.awaits_system(), "whatever calls now is the old system");
    job.start_system(&mut node);
    assert!(job.awaits_system() && node.next_boot == NextBoot::Disk);
    assert_eq!(run(&mut job, &mut node, 2), [Deploying, Deploying]);

    let late = NOW + settings.kexec_timeout + Duration::from_secs(1);
    assert_eq!(Job { has_system: true, ..job.clone() }.waiting(late, &settings), Waiting::Over(Ok(())));
    assert_eq!(job.waiting(late, &settings), Waiting::Unanswered);
    let mut resumed = job.clone();
    resumed.resume(late, &settings);
    assert_eq!(resumed.waiting(late, &settings), Waiting::Still(settings.kexec_timeout));

    let (mut spared, mut guarded) = (job.clone(), Node { maintenance: true, ..node.clone() });
    spared.fall_back(&mut guarded, &settings);
    assert_eq!((spared.step(), guarded.state, guarded.power), (None, DeployFailed, Some(PowerState::On)));

    job.fall_back(&mut node, &settings);
    assert_eq!(job.steps, [Step::WindDown, Step::PowerOff, Step::BootDisk]);
    assert_eq!((run(&mut job, &mut node, 3)[2], node.next_boot), (Active, NextBoot::Disk));
}
