//! The least role of every route. What is not listed needs an admin.

use std::collections::HashMap;
use std::sync::LazyLock;

use axum::http::Method;
use undercroft_model::Role::{self, Admin, Operator, Reader};

const HEAT: &str = "/orchestration/v1/{project}";
const CONSOLE: &str = "/api/v1/nodes/{node}/console";

/// Ironic's and Neutron's routes that only say that they are not supported.
const LACKING: &str = "
    /{*rest} /nodes/{id}/{*rest} /drivers/{id}/{*rest} /v2.0/{*rest}
    /continue_inspection /continue_inspection/{*rest} /deploy_templates /deploy_templates/{*rest}
    /events /events/{*rest} /heartbeat /heartbeat/{*rest} /inspection_rules /inspection_rules/{*rest}
    /lookup /lookup/{*rest} /runbooks /runbooks/{*rest} /volume /volume/{*rest}";

/// A role, methods and paths, spelt as [`Route::new`] leaves them.
const TABLE: &[(Role, &str, &str)] = &[
    // Ironic's.
    (
        Reader,
        "GET",
        "/nodes /nodes/detail /nodes/{id} /nodes/{id}/validate /nodes/{id}/states /nodes/{id}/vifs
         /nodes/{id}/management/boot_device /nodes/{id}/management/boot_device/supported
         /nodes/{id}/ports /nodes/{id}/ports/detail /nodes/{id}/portgroups /nodes/{id}/portgroups/detail
         /nodes/{id}/traits /nodes/{id}/allocation /nodes/{id}/history /nodes/{id}/history/{item}
         /nodes/{id}/inventory /nodes/{id}/firmware /shards /ports /ports/detail /ports/{id}
         /portgroups /portgroups/detail /portgroups/{id} /portgroups/{id}/ports /portgroups/{id}/ports/detail
         /chassis /chassis/detail /chassis/{id} /chassis/{id}/nodes /chassis/{id}/nodes/detail
         /allocations /allocations/{id} /drivers /drivers/{id} /drivers/{id}/properties
         /conductors /conductors/{id} /v2.0/ports /v2.0/networks/{id}",
    ),
    (Operator, "POST", "/nodes /ports /portgroups /chassis /allocations /nodes/{id}/vifs /v2.0/ports"),
    (Operator, "PATCH DELETE", "/nodes/{id} /ports/{id} /portgroups/{id} /chassis/{id} /allocations/{id}"),
    (
        Operator,
        "PUT",
        "/nodes/{id}/states/provision /nodes/{id}/states/power /nodes/{id}/management/boot_device",
    ),
    (Operator, "PUT DELETE", "/nodes/{id}/maintenance /nodes/{id}/traits /nodes/{id}/traits/{item}"),
    (Operator, "DELETE", "/nodes/{id}/allocation"),
    (Reader, "GET", LACKING),
    (Operator, "POST PUT PATCH DELETE", LACKING),
    // Heat's. A reader's stack has no parameters or outputs, and its resources have no attributes.
    (
        Reader,
        "GET",
        "heat/stacks heat/stacks/{stack} heat/stacks/{stack}/events heat/stacks/{stack}/resources
         heat/stacks/{stack}/resources/{resource} heat/stacks/{stack}/resources/{resource}/events
         heat/stacks/{stack}/resources/{resource}/events/{event}",
    ),
    (
        Operator,
        "GET",
        "heat/stacks/{stack}/template heat/stacks/{stack}/environment heat/stacks/{stack}/outputs
         heat/stacks/{stack}/outputs/{output} heat/stacks/{stack}/resources/{resource}/metadata",
    ),
    (Operator, "POST", "heat/stacks"),
    (Operator, "POST PUT PATCH DELETE", "heat/stacks/{stack}"),
    (Operator, "PUT PATCH", "heat/stacks/{stack}/preview"),
    (Operator, "GET POST PUT PATCH DELETE", "heat/stacks/{stack}/files"),
    // Ours.
    (
        Reader,
        "GET",
        "/metrics /api/v1/whoami /api/v1/openapi.yaml /api/v1/fleet /api/v1/stacks/{stack}/servers
         /api/v1/images /api/v1/flavors /api/v1/keys /api/v1/networks
         /api/v1/nodes/{node}/timeline /api/v1/nodes/{node}/why /api/v1/nodes/{node}/phases
         /api/v1/nodes/{node}/hardware /api/v1/nodes/{node}/sensors /api/v1/nodes/{node}/event-log",
    ),
    (Operator, "GET POST", "/api/v1/node-list /api/v1/nodes/{node}/console"),
    (Operator, "GET", "/api/v1/nodes/{node}/console/log /api/v1/manifests/{digest} /api/v1/chunks/{digest}"),
    (Operator, "POST", "/api/v1/flavors /api/v1/keys /api/v1/networks"),
    (Operator, "PUT DELETE", "/api/v1/images/{name}"),
    (Operator, "DELETE", "/api/v1/flavors/{name} /api/v1/keys/{name} /api/v1/networks/{name}"),
    (Admin, "GET", "/api/v1/audit"),
    (Admin, "GET POST", "/api/v1/tokens"),
    (Admin, "DELETE", "/api/v1/tokens/{name}"),
];

/// Those whose JSON body names the state that is wanted, or what is to be created.
const NAMING: &str = "/nodes/{id}/states/provision /nodes/{id}/states/power /nodes /portgroups /allocations
                      heat/stacks /api/v1/flavors /api/v1/keys /api/v1/networks /api/v1/tokens";

pub(super) static LEAST: LazyLock<HashMap<Route, Role>> = LazyLock::new(|| {
    let mut least = HashMap::new();
    for (role, methods, paths) in TABLE {
        for method in methods.split(' ') {
            let route = |path: &str| Route { method: method.into(), path: path.into() };
            least.extend(paths.split_whitespace().map(|path| (route(path), *role)));
        }
    }
    least
});

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) method: String,
    pub(super) path: String,
}

impl Route {
    /// `matched` is the pattern that the router chose, so no spelling of a URL can be judged as one route and
    /// served as another. The patterns of one handler become one path.
    pub(super) fn new(method: &Method, matched: &str) -> Self {
        let path = match matched.strip_prefix(HEAT) {
            Some(rest) => format!("heat{}", rest.replace("{stack}/{id}", "{stack}")),
            None => matched.strip_prefix("/v1").unwrap_or(matched).trim_end_matches('/').into(),
        };
        Self { method: if method == Method::HEAD { "GET" } else { method.as_str() }.into(), path }
    }

    pub(super) fn least_role(&self) -> Role {
        LEAST.get(self).copied().unwrap_or(Admin)
    }

    /// Attaching to a console can take it from somebody else.
    pub(super) fn changes(&self) -> bool {
        self.method != "GET" || self.path == CONSOLE
    }

    /// Keystrokes would flood the trail, and their times would tell of a typed password.
    pub(super) fn is_audited(&self) -> bool {
        self.changes() && !(self.method == "POST" && self.path == CONSOLE)
    }

    pub(super) fn names_target(&self) -> bool {
        self.changes() && NAMING.split_whitespace().any(|path| path == self.path)
    }
}
