//! Each route, and the microversion that brought it.

use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any, get, put};
use axum::{Extension, Router};

use super::version::{Version, negotiate};
use super::{
    allocations, chassis, discovery, drivers, history, inventory, lacking, management, neutron, nodes,
    port_groups, ports, states, traits,
};
use crate::Site;
use crate::error::{ApiError, in_ironics_form};

type Route = (u16, &'static str, MethodRouter<Site>);

fn node_routes() -> Vec<Route> {
    vec![
        (1, "/nodes", get(nodes::list).post(nodes::create)),
        (1, "/nodes/detail", get(nodes::list)),
        (1, "/nodes/{id}", get(nodes::show).patch(nodes::patch).delete(nodes::delete)),
        (1, "/nodes/{id}/validate", get(management::validate)),
        (1, "/nodes/{id}/maintenance", put(states::start_maintenance).delete(states::end_maintenance)),
        (1, "/nodes/{id}/states", get(states::show)),
        (1, "/nodes/{id}/states/provision", put(states::provision)),
        (1, "/nodes/{id}/states/power", put(states::power)),
        (
            1,
            "/nodes/{id}/management/boot_device",
            get(management::boot_device).put(management::set_boot_device),
        ),
        (1, "/nodes/{id}/management/boot_device/supported", get(management::boot_devices)),
        (1, "/nodes/{id}/ports", get(ports::of_node)),
        (1, "/nodes/{id}/ports/detail", get(ports::of_node)),
        (24, "/nodes/{id}/portgroups", get(port_groups::of_node)),
        (24, "/nodes/{id}/portgroups/detail", get(port_groups::of_node)),
        (28, "/nodes/{id}/vifs", get(lacking::vifs).post(lacking::refuse)),
        (37, "/nodes/{id}/traits", get(traits::list).put(traits::set).delete(traits::clear)),
        (37, "/nodes/{id}/traits/{item}", put(traits::add).delete(traits::remove)),
        (52, "/nodes/{id}/allocation", get(allocations::of_node).delete(allocations::delete_of_node)),
        (78, "/nodes/{id}/history", get(history::list)),
        (78, "/nodes/{id}/history/{item}", get(history::show)),
        (81, "/nodes/{id}/inventory", get(inventory::show)),
        (82, "/shards", get(nodes::shards)),
        (86, "/nodes/{id}/firmware", get(lacking::firmware)),
    ]
}

fn other_routes() -> Vec<Route> {
    vec![
        (1, "/ports", get(ports::list).post(ports::create)),
        (1, "/ports/detail", get(ports::list)),
        (1, "/ports/{id}", get(ports::show).patch(ports::patch).delete(ports::delete)),
        (23, "/portgroups", get(port_groups::list).post(port_groups::create)),
        (23, "/portgroups/detail", get(port_groups::list)),
        (
            23,
            "/portgroups/{id}",
            get(port_groups::show).patch(port_groups::patch).delete(port_groups::delete),
        ),
        (24, "/portgroups/{id}/ports", get(ports::of_group)),
        (24, "/portgroups/{id}/ports/detail", get(ports::of_group)),
        (1, "/chassis", get(chassis::list).post(chassis::create)),
        (1, "/chassis/detail", get(chassis::list)),
        (1, "/chassis/{id}", get(chassis::show).patch(chassis::patch).delete(chassis::delete)),
        (1, "/chassis/{id}/nodes", get(nodes::of_chassis)),
        (1, "/chassis/{id}/nodes/detail", get(nodes::of_chassis)),
        (52, "/allocations", get(allocations::list).post(allocations::create)),
        (
            52,
            "/allocations/{id}",
            get(allocations::show).patch(allocations::patch).delete(allocations::delete),
        ),
        (1, "/drivers", get(drivers::list)),
        (1, "/drivers/{id}", get(drivers::show)),
        (1, "/drivers/{id}/properties", get(drivers::properties)),
        (49, "/conductors", get(drivers::conductors)),
        (49, "/conductors/{id}", get(drivers::conductor)),
    ]
}

/// Clients call each route with and without `/v1`, and with and without a slash at its end.
pub(crate) fn router() -> Router<Site> {
    let mut router = Router::new()
        .route("/v2.0/ports", get(neutron::ports).post(neutron::refuse))
        .route("/v2.0/networks/{id}", get(neutron::network))
        .route("/v2.0/{*rest}", any(neutron::refuse));
    for (since, path, methods) in node_routes().into_iter().chain(other_routes()) {
        let gate = move |Extension(version): Extension<Version>, request: Request, next: Next| async move {
            match version.require(since, "this route") {
                Ok(()) => next.run(request).await,
                Err(refusal) => ApiError::not_found(refusal.message).into_response(),
            }
        };
        let methods = methods.layer(middleware::from_fn(gate));
        for path in [path.to_owned(), format!("{path}/"), format!("/v1{path}"), format!("/v1{path}/")] {
            router = router.route(&path, methods.clone());
        }
    }
    let rest = lacking::paths().fold(router, |router, path| router.route(&path, any(lacking::refuse)));
    versioned(rest)
}

/// The documents that clients read before they log in.
pub(crate) fn discovery_router() -> Router<Site> {
    let v1 = Router::new().route("/v1", get(discovery::v1)).route("/v1/", get(discovery::v1));
    versioned(v1).route("/", get(discovery::root))
}

fn versioned(router: Router<Site>) -> Router<Site> {
    router.route_layer(middleware::map_response(in_ironics_form)).route_layer(middleware::from_fn(negotiate))
}
