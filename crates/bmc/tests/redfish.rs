//! The Redfish client against scripted services that behave as awkward BMCs do.
#![cfg(test)]

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Json, Redirect, Response};
use axum_server::tls_rustls::RustlsConfig;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use undercroft_bmc::{Bmc, BootRequest, Options};
use undercroft_model::{BmcAccess, BootDevice, BootMode, PowerState};

const PXE: BootRequest =
    BootRequest { device: BootDevice::Pxe, mode: Some(BootMode::Uefi), persistent: true };

/// One system, reached by Basic authentication, that obeys unless `quirk` answers first.
struct Service {
    system: Value,
    members: Value,
    /// The body of each POST and PATCH.
    writes: Vec<Value>,
    quirk: Quirk,
}

struct Call {
    method: Method,
    headers: HeaderMap,
    body: Value,
}

type Quirk = fn(&mut Service, &Call) -> Option<Response>;

impl Service {
    fn answer(&mut self, path: &str, call: &Call) -> Response {
        if call.method != Method::GET {
            self.writes.push(call.body.clone());
        }
        match path {
            "/redfish/v1/" => return Json(json!({ "Systems": { "@odata.id": "/all" } })).into_response(),
            "/all" => return Json(json!({ "Members": self.members })).into_response(),
            "/starting" => return Json(json!({ "PowerState": "On", "Boot": {} })).into_response(),
            "/gpu" => return Json(json!({ "PowerState": "On" })).into_response(),
            _ => {}
        }
        if let Some(response) = (self.quirk)(self, call) {
            return response;
        }
        match call.method {
            Method::POST => {
                self.system["PowerState"] = json!(if call.body["ResetType"] == "On" { "On" } else { "Off" })
            }
            Method::PATCH => self.system["Boot"] = call.body["Boot"].clone(),
            _ => {}
        }
        Json(self.system.clone()).into_response()
    }
}

fn service(quirk: Quirk) -> (Router, Arc<Mutex<Service>>) {
    let system = json!({
        "PowerState": "Off",
        "Boot": { "BootSourceOverrideTarget": "None" },
        "Actions": { "#ComputerSystem.Reset": { "target": "/reset" } },
    });
    let members = json!([{ "@odata.id": "/one" }]);
    let service = Arc::new(Mutex::new(Service { system, members, writes: Vec::new(), quirk }));
    let handler = async |State(shared): State<Arc<Mutex<Service>>>,
                         method: Method,
                         uri: Uri,
                         headers: HeaderMap,
                         body: String| {
        let call = Call { method, headers, body: serde_json::from_str(&body).unwrap_or_default() };
        shared.lock().answer(uri.path(), &call)
    };
    (Router::new().fallback(handler).with_state(service.clone()), service)
}

fn client(url: String, verify_tls: bool) -> Bmc {
    let access =
        BmcAccess { url: url.parse().unwrap(), user: "admin".into(), password: "pw".into(), verify_tls };
    Bmc::new(access, Options { timeout: Duration::from_secs(3), ..Options::default() })
}

async fn start(quirk: Quirk) -> (Bmc, Arc<Mutex<Service>>) {
    let (router, service) = service(quirk);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redfish+http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    (client(url, true), service)
}

fn refuse_if(condition: bool, status: StatusCode, message: &str) -> Option<Response> {
    condition.then(|| (status, Json(json!({ "error": { "message": message } }))).into_response())
}

#[tokio::test]
async fn a_refused_persistence_and_mode_fall_back_with_warnings() {
    let (mut bmc, service) = start(|_, call| {
        let sent = call.body.to_string();
        refuse_if(sent.contains("Continuous"), StatusCode::BAD_REQUEST, "Not in list").or(refuse_if(
            sent.contains("Mode"),
            StatusCode::BAD_REQUEST,
            "BootSourceOverrideMode is read-only",
        ))
    })
    .await;
    let warnings = bmc.set_boot(PXE).await.unwrap();
    assert!(
        matches!(&warnings[..], [a, b] if a.contains("next boot only") && b.contains("uefi")),
        "{warnings:?}"
    );
    let expected = json!({ "BootSourceOverrideTarget": "Pxe", "BootSourceOverrideEnabled": "Once" });
    assert_eq!(service.lock().system["Boot"], expected);
}

#[tokio::test]
async fn a_boot_device_that_does_not_read_back_is_an_error() {
    let (mut bmc, _) =
        start(|_, call| (call.method == Method::PATCH).then(|| StatusCode::OK.into_response())).await;
    let error = bmc.set_boot(PXE).await.unwrap_err().to_string();
    assert!(error.contains("did not report it back"), "{error}");
}

#[tokio::test]
async fn if_match_is_sent_as_given_then_strong_then_not_at_all() {
    for (wanted, patches) in [(Some("W/\"7\""), 1), (Some("\"7\""), 2), (None, 3)] {
        let (mut bmc, service) = start(|service, call| {
            let sent = call.headers.get(header::IF_MATCH).map(|tag| tag.to_str().unwrap());
            let wrong = call.method == Method::PATCH && sent != service.system["Wanted"].as_str();
            refuse_if(wrong, StatusCode::PRECONDITION_FAILED, "")
        })
        .await;
        service.lock().system["@odata.etag"] = json!("W/\"7\"");
        service.lock().system["Wanted"] = json!(wanted);
        assert!(bmc.set_boot(PXE).await.unwrap().is_empty());
        assert_eq!(service.lock().writes.len(), patches);
    }
}

#[tokio::test]
async fn power_on_waits_for_a_shutdown_to_end_and_off_does_not() {
    let (mut bmc, service) = start(|service, call| {
        let next = service.system["Script"].as_array_mut().unwrap().pop()?;
        assert_eq!(call.method, Method::GET);
        Some(Json(json!({ "PowerState": next })).into_response())
    })
    .await;
    service.lock().system["Script"] = json!(["PoweringOff", "PoweringOff", "PoweringOff"]);
    assert_eq!(bmc.power_state().await.unwrap(), PowerState::On);
    bmc.ensure_power(PowerState::On).await.unwrap();
    service.lock().system["PowerState"] = json!("PoweringOff");
    bmc.ensure_power(PowerState::Off).await.unwrap();
    assert_eq!(service.lock().writes, [json!({ "ResetType": "On" }), json!({ "ResetType": "ForceOff" })]);
}

#[tokio::test]
async fn a_conflict_is_retried_until_the_state_is_right() {
    let (mut bmc, service) = start(|service, call| {
        if service.writes.len() == 2 {
            service.system["PowerState"] = json!("On");
        }
        refuse_if(call.method == Method::POST, StatusCode::CONFLICT, "Settling")
    })
    .await;
    bmc.ensure_power(PowerState::On).await.unwrap();
    assert_eq!(service.lock().writes.len(), 2);
}

#[tokio::test]
async fn a_soft_off_that_is_not_offered_does_not_become_a_hard_one() {
    let (mut bmc, service) = start(|_, _| None).await;
    service.lock().system["PowerState"] = json!("On");
    service.lock().system["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] =
        json!(["On", null, "ForceOff"]);
    let error = bmc.soft_off().await.unwrap_err();
    assert!(error.to_string().contains("GracefulShutdown") && !error.is_transient(), "{error}");
    assert!(service.lock().writes.is_empty());
}

#[tokio::test]
async fn two_hosts_are_listed_but_not_acted_on() {
    let (mut bmc, service) = start(|_, _| None).await;
    service.lock().members = json!([{ "@odata.id": "/one" }, { "@odata.id": "/two" }]);
    assert_eq!(bmc.check().await.unwrap().systems.len(), 2);
    let error = bmc.ensure_power(PowerState::On).await.unwrap_err().to_string();
    assert!(error.ends_with("/one, /two") && service.lock().writes.is_empty(), "{error}");
}

#[tokio::test]
async fn a_host_that_omits_its_actions_is_not_taken_for_a_gpu_board() {
    let (mut bmc, service) = start(|_, _| None).await;
    service.lock().system["PowerState"] = json!("On");
    service.lock().members = json!([{ "@odata.id": "/starting" }, { "@odata.id": "/one" }]);
    let error = bmc.ensure_power(PowerState::Off).await.unwrap_err().to_string();
    assert!(error.ends_with("/starting, /one") && service.lock().writes.is_empty(), "{error}");

    service.lock().members = json!([{ "@odata.id": "/gpu" }, { "@odata.id": "/one" }]);
    bmc.ensure_power(PowerState::Off).await.unwrap();
}

#[tokio::test]
async fn links_to_other_origins_are_not_followed() {
    let (mut bmc, service) = start(|_, _| None).await;
    let other = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for prefix in ["http://", "//", "\\\\"] {
        service.lock().members =
            json!([{ "@odata.id": format!("{prefix}{}/one", other.local_addr().unwrap()) }]);
        let error = bmc.check().await.unwrap_err().to_string();
        assert!(error.contains("leads away from this BMC"), "{error}");
    }
}

#[tokio::test]
async fn unusable_answers_are_named() {
    let cases: [(Quirk, &str); 4] = [
        (|_, _| Some(Redirect::temporary("/all").into_response()), "redirects are not followed"),
        (|_, _| Some("<html>".into_response()), "not a JSON object"),
        (|_, _| Some(" ".repeat(5 << 20).into_response()), "larger than 4 MiB"),
        (|_, _| refuse_if(true, StatusCode::FORBIDDEN, "Read\nonly"), "Read only"),
    ];
    for (quirk, expected) in cases {
        let error = start(quirk).await.0.check().await.unwrap_err();
        assert!(error.to_string().contains(expected) && !error.is_transient(), "{error}");
    }
}

#[tokio::test]
async fn a_self_signed_certificate_is_named_and_can_be_accepted() {
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = RustlsConfig::from_der(vec![made.cert.der().to_vec()], made.signing_key.serialize_der())
        .await
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redfish://{}", listener.local_addr().unwrap());
    let server = axum_server::from_tcp_rustls(listener.into_std().unwrap(), tls).unwrap();
    tokio::spawn(server.serve(service(|_, _| None).0.into_make_service()));

    let error = client(url.clone(), true).check().await.unwrap_err();
    assert!(error.to_string().contains("not trusted") && error.to_string().contains("--insecure"), "{error}");
    assert!(!error.is_transient());
    assert_eq!(client(url, false).power_state().await.unwrap(), PowerState::Off);
}
