//! What Ironic and Heat lack, under `/api/v1`. `docs/openapi.yaml` describes each route.

mod access;
mod bmc;
mod catalog;
mod fleet;
mod images;
mod node_list;
mod nodes;
mod openapi;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post, put};
use undercroft_model::{Flavor, Image, Key};

use crate::{Site, chunks, limits};

pub(crate) fn router() -> Router<Site> {
    Router::new()
        .route("/whoami", get(access::whoami))
        .route("/tokens", get(access::tokens).post(access::create_token))
        .route("/tokens/{name}", delete(access::revoke_token))
        .route("/audit", get(access::audit))
        .route("/images", get(catalog::list::<Image>))
        .route("/images/{name}", put(images::import).delete(catalog::delete::<Image>))
        .route("/manifests/{digest}", get(chunks::manifest))
        .route("/chunks/{digest}", get(chunks::chunk))
        .route("/flavors", get(catalog::list::<Flavor>).post(catalog::add_flavor))
        .route("/flavors/{name}", delete(catalog::delete::<Flavor>))
        .route("/keys", get(catalog::list::<Key>).post(catalog::add_key))
        .route("/keys/{name}", delete(catalog::delete::<Key>))
        .route("/networks", get(catalog::networks).post(catalog::add_network))
        .route("/networks/{name}", delete(catalog::delete_network))
        .route("/node-list", get(node_list::export).post(node_list::import))
        .route("/fleet", get(fleet::changes))
        .route("/nodes/{node}/timeline", get(nodes::timeline))
        .route("/nodes/{node}/why", get(nodes::why))
        .route("/nodes/{node}/phases", get(nodes::phases))
        .route("/nodes/{node}/hardware", get(nodes::hardware))
        .route("/nodes/{node}/sensors", get(bmc::sensors))
        .route("/nodes/{node}/event-log", get(bmc::event_log))
        .route("/nodes/{node}/console", get(bmc::read_console))
        .route(
            "/nodes/{node}/console",
            post(bmc::write_console).layer(from_fn_with_state(limits::KEYS, limits::bound)),
        )
        .route("/nodes/{node}/console/log", get(bmc::console_log))
        .route("/stacks/{stack}/servers", get(nodes::servers))
        .route("/openapi.yaml", get(openapi::document))
}
