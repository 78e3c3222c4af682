//! A virtual BMC that speaks Redfish, with one system, `/redfish/v1/Systems/1`.

mod auth;
mod boot;
mod documents;
mod fault;
mod inventory;
mod media;
mod monitor;
mod protocol;
mod system;
mod tls;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use self::documents::Refusal;
pub use self::fault::RedfishFault;
use super::{Chassis, Login};

struct Service {
    chassis: Arc<dyn Chassis>,
    login: Login,
    memory: Mutex<Memory>,
    /// Held while an image is fetched.
    media: tokio::sync::Mutex<media::Drives>,
}

/// What the BMC knows and its machine does not.
#[derive(Default)]
struct Memory {
    sessions: auth::Sessions,
    tasks: protocol::Tasks,
    reads: u64,
    revision: u64,
    refused_power: bool,
    powered_on: Option<Instant>,
    /// The override names a CD drive that the machine does not have.
    physical_cd: bool,
}

type Shared = State<Arc<Service>>;
type Routes = Router<Arc<Service>>;

impl Service {
    fn has(&self, fault: RedfishFault) -> bool {
        self.chassis.redfish_fault(fault)
    }
}

/// Serves plain HTTP until dropped.
pub async fn serve_redfish(listener: TcpListener, login: Login, chassis: Arc<dyn Chassis>) {
    // A plain router would be built anew for each connection.
    if let Err(error) = axum::serve(listener, router(login, chassis).into_make_service()).await {
        tracing::error!(%error, "virtual Redfish BMC stopped");
    }
}

/// Serves HTTPS until dropped, with a self-signed certificate that is made for this run.
pub async fn serve_redfish_tls(listener: TcpListener, login: Login, chassis: Arc<dyn Chassis>) {
    if let Err(error) = tls::serve(listener, router(login, chassis.clone()), chassis).await {
        tracing::error!(%error, "virtual Redfish BMC stopped");
    }
}

fn router(login: Login, chassis: Arc<dyn Chassis>) -> Router {
    let service = Arc::new(Service { chassis, login, memory: Mutex::default(), media: Default::default() });
    let root = get(async |State(service): Shared| documents::root(!service.has(RedfishFault::NoSessions)));
    let private = Router::new()
        .merge(system::routes())
        .merge(media::routes())
        .route_layer(from_fn_with_state(service.clone(), protocol::as_tasks))
        .route_layer(from_fn_with_state(service.clone(), protocol::with_etags))
        .merge(inventory::routes())
        .merge(monitor::routes())
        .merge(protocol::routes());
    auth::with_accounts(private, &service)
        .route("/redfish/v1", root.clone())
        .route("/redfish/v1/", root)
        .fallback(async || Refusal::not_found())
        .layer(from_fn_with_state(service.clone(), protocol::when_working))
        .with_state(service)
}
