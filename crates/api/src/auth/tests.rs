//! Every route of the real router, called without a token and with each role.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::{Method, Request};
use jiff::Timestamp;
use tempfile::TempDir;
use tower_service::Service;
use undercroft_conductor::Conductor;
use undercroft_image::ChunkStore;
use undercroft_model::Caller;
use undercroft_model::Role::{self, Admin, Operator, Reader};
use undercroft_stack::Stacks;
use undercroft_store::{SiteKey, Store};

use super::roles::{LEAST, Route};
use crate::Site;

const OPEN: [&str; 5] = ["/", "/v1", "/v1/", "/healthz", "/readyz"];
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

struct Rig {
    router: Router,
    tokens: [(Role, String); 3],
    _dir: TempDir,
}

impl Rig {
    async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/db?mode=rwc", dir.path().display());
        let store = Store::open(&url, SiteKey::new(b"site")).await.unwrap();
        let member =
            undercroft_store::Member { name: "only".into(), id: Default::default(), groups: Vec::new() };
        store.join(member).await.unwrap();
        let mut tokens = [Reader, Operator, Admin].map(|role| (role, String::new()));
        let mut writer = store.write().await.unwrap();
        for (role, secret) in &mut tokens {
            let caller = Caller { name: format!("some-{role}"), role: *role };
            *secret = writer.add_token(&caller, Timestamp::now()).await.unwrap().expose().into();
        }
        writer.commit().await.unwrap();
        let conductor = Conductor::new(store.clone(), Default::default()).await.unwrap();
        let site = Site {
            stacks: Stacks::new(store.clone(), conductor.clone(), Default::default()),
            store,
            conductor,
            chunks: ChunkStore::open(&dir.path().join("images")).unwrap(),
            upload_dir: Arc::new(dir.path().into()),
        };
        Self { router: site.operator_router("built-in".to_owned().into()), tokens, _dir: dir }
    }

    /// Each parameter of the pattern names something that does not exist.
    async fn status(&mut self, method: &Method, pattern: &str, token: Option<&str>) -> u16 {
        let segments = pattern.split('/').map(|part| if part.starts_with('{') { "absent" } else { part });
        let mut request = Request::builder().method(method).uri(Vec::from_iter(segments).join("/"));
        if let Some(token) = token {
            request = request.header("x-auth-token", token);
        }
        let request = request.extension(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1))));
        self.router.call(request.body(Body::empty()).unwrap()).await.unwrap().status().as_u16()
    }

    async fn assert_needs(&mut self, method: &Method, pattern: &str, least: Role) {
        for token in [None, Some("uct_wrong")] {
            assert_eq!(self.status(method, pattern, token).await, 401, "{method} {pattern}");
        }
        for (role, token) in self.tokens.clone().into_iter().filter(|(role, _)| *role <= least) {
            let status = self.status(method, pattern, Some(&token)).await;
            assert!(
                status != 401 && (status == 403) == (role < least),
                "{role}: {method} {pattern}: {status}"
            );
        }
    }
}

/// A `Router` lists its routes only in its `Debug` form: first each id's handlers, then each id's pattern.
fn routes(router: &Router) -> Vec<(Method, String)> {
    let text = format!("{router:?}");
    let (handlers, patterns) = text.split_once("fallback_router").unwrap().0.split_once("paths:").unwrap();
    let by_id = |text: &str| -> HashMap<String, String> {
        let entries = text.split("RouteId(").skip(1).map(|entry| entry.split_once("): ").unwrap());
        entries.map(|(id, rest)| (id.into(), rest.into())).collect()
    };
    let (handlers, mut routes) = (by_id(handlers), Vec::new());
    for (id, pattern) in by_id(patterns) {
        let lacks =
            |method: &Method| handlers[&id].contains(&format!(" {}: None", method.as_str().to_lowercase()));
        let takes_any = METHODS.iter().all(lacks);
        let methods = METHODS.into_iter().filter(|method| takes_any || !lacks(method));
        routes.extend(methods.map(|method| (method, pattern.split('"').nth(1).unwrap().to_owned())));
    }
    routes
}

/// The rules of docs/security.md, said in another way than the table says them.
fn promised(method: &Method, pattern: &str) -> Role {
    let has = |words: &str| pattern.split('/').any(|part| words.split(' ').any(|word| word == part));
    if has("tokens audit") {
        Admin
    } else if method != Method::GET
        || has("outputs metadata template environment files console node-list manifests chunks")
    {
        Operator
    } else {
        Reader
    }
}

#[tokio::test]
async fn every_route_refuses_a_missing_token_and_too_low_a_role() {
    let mut rig = Rig::new().await;
    let mut served = HashSet::new();
    for (method, pattern) in routes(&rig.router) {
        if OPEN.contains(&pattern.as_str()) {
            assert_eq!(
                (&method, rig.status(&method, &pattern, None).await),
                (&Method::GET, 200),
                "{pattern}"
            );
            continue;
        }
        let route = Route::new(&method, &pattern);
        assert!(LEAST.contains_key(&route), "give {route:?} a role in roles.rs");
        rig.assert_needs(&method, &pattern, promised(&method, &pattern)).await;
        served.insert(route);
    }
    let unserved = Vec::from_iter(LEAST.keys().filter(|route| !served.contains(*route)));
    assert!(unserved.is_empty(), "roles.rs lists {unserved:?}, which the router lacks");
}

#[tokio::test]
async fn what_is_not_listed_needs_an_admin() {
    let mut rig = Rig::new().await;
    for path in ["/nowhere", "/api/v1/nowhere", "/orchestration/v1/admin/nowhere"] {
        rig.assert_needs(&Method::GET, path, Admin).await;
    }
    rig.assert_needs(&Method::PUT, "/v1/nodes", Admin).await;
    rig.assert_needs(&Method::HEAD, "/orchestration/v1/admin/stacks/{stack}/outputs", Operator).await;
}

#[test]
fn an_attachment_to_a_console_is_audited_but_its_keys_are_not() {
    let console = |method| Route::new(&method, "/api/v1/nodes/{node}/console");
    assert!(console(Method::GET).is_audited());
    assert!(console(Method::POST).changes() && !console(Method::POST).is_audited());
}
