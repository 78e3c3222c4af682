//! Setting the boot override, and confirming it by reading back.

use std::time::Duration;

use crate::BootRequest;
use crate::capability::{Boot, BootReading};
use crate::error::Fault;
use crate::pace::Pace;

pub(crate) async fn set(
    driver: &mut impl Boot,
    request: BootRequest,
    limit: Duration,
) -> Result<Vec<String>, Fault> {
    let mut sent = request;
    let mut warnings = Vec::new();
    match driver.request_boot(sent).await {
        Err(Fault::Refused { .. }) if sent.persistent => {
            sent.persistent = false;
            warnings.extend(driver.request_boot(sent).await?);
            warnings
                .push("the BMC refused a persistent boot device, so it is set for the next boot only".into());
        }
        outcome => warnings.extend(outcome?),
    }
    let mut pace = Pace::polling(limit);
    loop {
        let reading = driver.read_boot().await?;
        if reading.device == Some(sent.device) {
            warnings.extend(differences(sent, reading));
            return Ok(warnings);
        }
        if !pace.wait_to_the_end().await {
            return Err(Fault::OverrideIgnored(sent.device, limit));
        }
    }
}

/// Many BMCs obey these two settings and then report them wrongly, so they cannot be errors.
fn differences(sent: BootRequest, reading: BootReading) -> impl Iterator<Item = String> {
    let mode = sent.mode.filter(|mode| reading.mode != Some(*mode)).map(|mode| match reading.mode {
        Some(other) => format!("boot mode {mode} was asked for, but the BMC reports {other}"),
        None => format!("boot mode {mode} was asked for, but the BMC reports none"),
    });
    let persistence = match (sent.persistent, reading.persistent) {
        (_, None) => Some("the BMC reports the boot device, but not that the override is in force"),
        (true, Some(false)) => {
            Some("a persistent boot device was asked for, but the BMC reports it for one boot")
        }
        (false, Some(true)) => {
            Some("a boot device for one boot was asked for, but the BMC reports it as persistent")
        }
        _ => None,
    };
    mode.into_iter().chain(persistence.map(str::to_owned))
}
