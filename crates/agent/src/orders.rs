//! The protocol loop: register, then carry out each order once.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use undercroft_model::agent::{BootParams, Order, Registration, Report, Status, Task, Then};
use uuid::Uuid;

use crate::error::Error;
use crate::server::Server;
use crate::tasks::HeadStart;
use crate::{Machine, tasks};

/// The server serves an order again at once, so one that brings no work must not be asked for in a spin.
const PAUSE_AFTER_OLD_ORDER: Duration = Duration::from_millis(500);
/// How long a machine that is only being looked at waits for a server that has gone.
const VISIT_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// Serves one boot, connecting from `params.address`, and says what the machine is to do next. It also ends
/// when the server revokes the token, which is an error only before the first outcome. Once the future is
/// dropped, nothing more is written to any disk.
pub async fn run(params: BootParams, mut machine: Machine) -> Result<Then, Error> {
    let Machine { hardware, console, .. } = &machine;
    hardware.disks.iter().for_each(|disk| console(&format!("found {disk}")));
    console(&format!("registering with {}", params.tls));
    let mut registration =
        Registration { boot_id: Uuid::new_v4(), boot_mac: params.mac, hardware: hardware.clone() };
    let mut server = Server::register(params, &registration, console.clone()).await?;
    let mut head_start = None;
    loop {
        server.say("registered; waiting for orders");
        match take_orders(&server, &machine, &mut head_start).await? {
            Then::StandBy => server.say("standing by"),
            then => return Ok(then),
        }
        loop {
            machine.hardware.disks = (machine.scan)();
            registration.hardware.disks.clone_from(&machine.hardware.disks);
            match server.stand_by(&registration).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(Error::Refused { reason, .. }) => return Ok(power_off(&server, &reason)),
                Err(error) => return Ok(power_off(&server, &error.to_string())),
            }
        }
    }
}

fn power_off(server: &Server, reason: &str) -> Then {
    server.say(&format!("powering off: {reason}"));
    Then::PowerOff
}

/// Those that come with one token.
async fn take_orders(
    server: &Server,
    machine: &Machine,
    head_start: &mut Option<HeadStart>,
) -> Result<Then, Error> {
    let mut newest_epoch = i64::MIN;
    let mut outcomes = HashMap::<Uuid, Status>::new();
    loop {
        let order = match server.next_order().await {
            Ok(Some(order)) => order,
            Ok(None) => continue,
            Err(Error::Refused { status: 401, .. }) if !outcomes.is_empty() => {
                server.say("the server has ended this boot");
                return Ok(Then::Wait);
            }
            Err(error) => return Err(error),
        };
        if order.epoch < newest_epoch {
            server.say(&format!("ignoring an order of epoch {}, having seen {newest_epoch}", order.epoch));
            tokio::time::sleep(PAUSE_AFTER_OLD_ORDER).await;
            continue;
        }
        newest_epoch = order.epoch;
        if matches!(order.task, Task::Inspect) && order.then == Then::Reboot {
            visit(server, machine, &order).await;
            return Ok(Then::Reboot);
        }
        let status = match outcomes.get(&order.id) {
            Some(status) => {
                tokio::time::sleep(PAUSE_AFTER_OLD_ORDER).await;
                status.clone()
            }
            None => tasks::carry_out(server, machine, &order, head_start).await,
        };
        outcomes.insert(order.id, status.clone());
        let leaves = !matches!(order.then, Then::Wait | Then::Kexec) && matches!(status, Status::Done { .. });
        let starts = matches!(status, Status::Starting { .. });
        match server.report(&Report { order: order.id, status }).await {
            Ok(()) if starts => return Ok(Then::Kexec),
            // If the answer to an outcome is lost, the retry finds the token revoked.
            Ok(()) | Err(Error::Refused { status: 401, .. }) if leaves => return Ok(order.then),
            Ok(()) => {}
            // A refusal may concern this order alone. If it concerns the token, the next poll ends the loop.
            Err(error) => server.say(&error.to_string()),
        }
    }
}

/// Inspects a machine that may be somebody's server. However that goes it ends, so that the machine restarts.
async fn visit(server: &Server, machine: &Machine, order: &Order) {
    let work = AssertUnwindSafe(async {
        let status = tasks::carry_out(server, machine, order, &mut None).await;
        if let Err(error) = server.report(&Report { order: order.id, status }).await {
            server.say(&error.to_string());
        }
    });
    // A panic has printed its own message.
    if tokio::time::timeout(machine.inspection_time + VISIT_PATIENCE, work.catch_unwind()).await.is_err() {
        server.say("the server does not answer; restarting");
    }
}
