//! The dashboard: the files under `assets`, served as they are.
//!
//! They hold no data and need no token. The pages ask for it, and call the API like any other client.

use axum::Router;
use axum::extract::{Path, Request};
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;

const ASSETS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

const MEDIA_TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

/// With trusted types required and none allowed, the browser itself refuses to parse a string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

/// Serves the dashboard at `/ui/`, beside `api` and outside its check of the token.
pub fn with_dashboard(api: Router) -> Router {
    Router::new()
        .route("/ui", get(async || Redirect::temporary("ui/")))
        .route("/ui/", get(async || asset("index.html")))
        .route("/ui/{*name}", get(async |Path(name): Path<String>| asset(&name)))
        .fallback_service(api)
        .layer(middleware::from_fn(greet_browsers))
}

/// To other clients, the root belongs to the API.
async fn greet_browsers(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|accepted| accepted.to_str().ok());
    let wants_page = accepted.is_some_and(|accepted| accepted.contains("text/html"));
    if wants_page && request.method() == Method::GET && request.uri().path() == "/" {
        return ([(VARY, "Accept")], Redirect::temporary("ui/")).into_response();
    }
    next.run(request).await
}

fn asset(name: &str) -> Response {
    let content = ASSETS.iter().find(|(known, _)| *known == name);
    let media_type = MEDIA_TYPES.iter().find(|(ending, _)| name.ends_with(ending));
    let Some(((_, content), (_, media_type))) = content.zip(media_type) else {
        return (StatusCode::NOT_FOUND, "The dashboard has no such file.").into_response();
    };
    let headers = [
        (CONTENT_TYPE, *media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // So that an upgrade never leaves a browser with modules of two versions.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, *content).into_response()
}
