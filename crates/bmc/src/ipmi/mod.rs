//! The IPMI driver: each capability as IPMI commands, all in one session.

mod boot;
mod check;
mod client;
mod console;
mod event;
mod link;
mod login;
mod monitor;
#[cfg(test)]
mod record_tests;
mod sensor;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use undercroft_ipmi::{Control, Request, power_is_on};
use undercroft_model::BmcAccess;

use self::client::Client;
use self::console::Attachment;
use crate::capability::{Power, PowerAction, PowerReading};
use crate::error::Fault;
use crate::trace::Tracer;
use crate::{Fence, Fenced, Options};

type SharedTracer = Arc<parking_lot::Mutex<Tracer>>;

pub(crate) struct Ipmi {
    /// Shared with the task of an attached console.
    client: Arc<Mutex<Client>>,
    tracer: SharedTracer,
    attachment: Option<Attachment>,
}

impl Ipmi {
    pub(crate) fn new(access: BmcAccess, options: Options, fence: Fence) -> Self {
        let tracer = SharedTracer::default();
        Self {
            client: Arc::new(Mutex::new(Client::new(access, options, tracer.clone(), fence))),
            tracer,
            attachment: None,
        }
    }

    pub(crate) fn set_tracer(&mut self, tracer: Tracer) {
        *self.tracer.lock() = tracer;
    }

    pub(crate) async fn close(&mut self) {
        self.detach().await;
        self.client.lock().await.close().await;
    }
}

impl Power for Ipmi {
    async fn read_power(&mut self) -> Result<PowerReading, Fault> {
        let on = self.client.lock().await.read(Request::ChassisStatus, power_is_on).await?;
        Ok(if on { PowerReading::On } else { PowerReading::Off })
    }

    async fn request_power(&mut self, action: PowerAction) -> Result<(), Fault> {
        let control = match action {
            PowerAction::On => Control::On,
            PowerAction::Off => Control::Off,
            PowerAction::SoftOff => Control::SoftOff,
        };
        self.client.lock().await.ask(Request::Control(control)).await.map(drop)
    }
}

/// When to stop waiting for one answer and try another way.
fn patience(timeout: Duration, deadline: Instant) -> Instant {
    deadline.min(Instant::now() + timeout * 2 / 5)
}

fn silent(timeout: Duration) -> Fault {
    Fault::NoIpmi(format!("within {timeout:?}"))
}

fn unreachable(error: io::Error) -> Fault {
    error.downcast::<Fenced>().map_or_else(|error| Fault::NoIpmi(format!("({error})")), Fault::Fenced)
}

/// Reads `record` as a sensor's, which `reading` is of, as an entry of the event log and as a device's id.
#[cfg(feature = "fuzzing")]
pub fn fuzz(record: &[u8], reading: &[u8]) {
    undercroft_ipmi::DeviceId::from_data(record);
    if let Some(sensor) = sensor::SensorRecord::parse(record).map(|record| record.with_reading(reading)) {
        assert!(sensor.value.is_none_or(f64::is_finite) && !sensor.name.contains(char::is_control));
    }
    assert!(
        !record.first_chunk().is_some_and(|entry| event::parse(entry).message.contains(char::is_control))
    );
}
