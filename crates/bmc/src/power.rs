//! Changing the power state, and confirming it by reading back.

use std::time::Duration;

use tokio::time::Instant;

use crate::capability::{Power, PowerAction, PowerReading};
use crate::error::Fault;
use crate::pace::Pace;

#[derive(Debug, PartialEq)]
enum Step {
    Done,
    Wait,
    Request,
}

fn next_step(action: PowerAction, reading: PowerReading) -> Step {
    match (action, reading) {
        (PowerAction::On, PowerReading::On)
        | (PowerAction::Off | PowerAction::SoftOff, PowerReading::Off) => Step::Done,
        // A shutdown can hang, so a hard off does not wait for one.
        (PowerAction::Off, _) => Step::Request,
        (_, PowerReading::PoweringOn | PowerReading::PoweringOff) => Step::Wait,
        _ => Step::Request,
    }
}

/// A request that failed may still have taken effect, and a BMC that is settling refuses for a while. So the
/// state is read before every request, and a request is repeated only until one is accepted.
pub(crate) async fn change(
    driver: &mut impl Power,
    action: PowerAction,
    limit: Duration,
) -> Result<(), Fault> {
    let mut reading = driver.read_power().await;
    if reading.is_err() {
        return reading.map(drop);
    }
    let deadline = Instant::now() + limit;
    let mut pace = Pace::retrying(deadline);
    let mut accepted = false;
    loop {
        let outcome = match reading.map(|reading| next_step(action, reading)) {
            Ok(Step::Done) => return Ok(()),
            Ok(Step::Request) if !accepted => driver.request_power(action).await.map(|()| {
                accepted = true;
                pace = Pace::polling(limit);
            }),
            other => other.map(drop),
        };
        let hopeless = outcome.as_ref().is_err_and(|fault| !fault.is_transient());
        if hopeless || !pace.wait_to_the_end().await {
            return Err(outcome.err().unwrap_or_else(|| unconfirmed(action, limit)));
        }
        reading = driver.read_power().await;
    }
}

fn unconfirmed(action: PowerAction, limit: Duration) -> Fault {
    Fault::Unconfirmed(match action {
        PowerAction::On => format!("did not report power on within {limit:?}; look at its event log"),
        PowerAction::Off => format!("did not report power off within {limit:?}; look at its event log"),
        PowerAction::SoftOff => format!(
            "did not report power off within {limit:?} of a soft off; the operating system may be ignoring \
             the request, and the power was not cut"
        ),
    })
}
