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
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use undercroft_bmc::{Bmc, BootRequest, Facts, Options};
use undercroft_model::{BmcAccess, BootDevice, BootMode, Fingerprint, PowerState, Trust};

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
            "/unlicensed" => return StatusCode::FORBIDDEN.into_response(),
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
        "Boot": { "BootSourceOverrideTarget": "None", "BootSourceOverrideMode": "Legacy" },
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

fn access(url: &str) -> BmcAccess {
    BmcAccess::new(url.parse().unwrap(), "admin", "pw")
}

fn options() -> Options {
    Options { timeout: Duration::from_secs(3), ..Options::default() }
}

async fn listen(quirk: Quirk) -> (String, Arc<Mutex<Service>>) {
    let (router, service) = service(quirk);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redfish+http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    (url, service)
}

async fn start(quirk: Quirk) -> (Bmc, Arc<Mutex<Service>>) {
    let (url, service) = listen(quirk).await;
    (Bmc::new(access(&url), options()), service)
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
    service.lock().system["Script"] = json!(vec!["PoweringOff"; 4]);
    assert_eq!(bmc.power_state().await.unwrap(), PowerState::On);
    assert!(bmc.needs_starting().await.unwrap());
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
async fn a_tag_that_went_stale_is_fetched_again_and_an_empty_one_is_never_sent() {
    let (mut bmc, service) = start(|service, call| {
        if service.writes.len() == 1 {
            service.system["@odata.etag"] = json!("W/\"8\"");
        }
        let current = call.headers.get(header::IF_MATCH).is_some_and(|tag| tag == "W/\"8\"");
        refuse_if(call.method == Method::PATCH && !current, StatusCode::PRECONDITION_FAILED, "")
    })
    .await;
    service.lock().system["@odata.etag"] = json!("W/\"7\"");
    bmc.set_boot(PXE).await.unwrap();

    let (mut bmc, service) = start(|_, call| {
        let compresses = call.headers.get(header::ACCEPT_ENCODING).is_none_or(|coding| coding != "identity");
        refuse_if(compresses || call.headers.contains_key(header::IF_MATCH), StatusCode::BAD_REQUEST, "")
    })
    .await;
    service.lock().system["@odata.etag"] = json!("W/\"\"");
    bmc.set_boot(PXE).await.unwrap();
}

#[tokio::test]
async fn a_bmc_that_demands_a_tag_and_gives_none_is_sent_a_star() {
    let (mut bmc, _) = start(|_, call| {
        let bare = call.method == Method::PATCH && !call.headers.contains_key(header::IF_MATCH);
        refuse_if(bare, StatusCode::PRECONDITION_REQUIRED, "")
    })
    .await;
    bmc.set_boot(PXE).await.unwrap();
}

#[tokio::test]
async fn the_media_target_follows_the_maker_the_model_and_the_override() {
    for (maker, model, listed, chosen, expected) in [
        ("Dell Inc.", "R750", json!(["UsbCd", "Cd"]), None, "Cd"),
        ("Supermicro", "X12", json!(["Cd", "UsbCd"]), None, "UsbCd"),
        ("Supermicro", "GB NVL", json!(["Cd"]), None, "Cd"),
        ("Supermicro", "ars-111gl-nhr", json!(["UsbCd", "Cd"]), None, "Cd"),
        ("Supermicro", "X12", json!(["Cd", "UsbCd"]), Some("RemoteDrive"), "RemoteDrive"),
    ] {
        let (url, service) = listen(|_, _| None).await;
        let boot = json!({ "BootSourceOverrideTarget": "None", "BootSourceOverrideTarget@Redfish.AllowableValues": listed });
        service.lock().system = json!({ "Manufacturer": maker, "Model": model, "Boot": boot });
        let access = BmcAccess { media_target: chosen.map(Into::into), ..access(&url) };
        Bmc::new(access, options()).set_boot(BootRequest { device: BootDevice::Cdrom, ..PXE }).await.unwrap();
        assert_eq!(service.lock().system["Boot"]["BootSourceOverrideTarget"], expected, "{model}");
    }
}

#[tokio::test]
async fn http_boot_clears_a_url_that_was_left_behind() {
    let (mut bmc, service) = start(|_, _| None).await;
    service.lock().system["Boot"]["HttpBootUri"] = json!("http://old.invalid/installer.efi");
    bmc.set_boot(BootRequest { device: BootDevice::Http, ..PXE }).await.unwrap();
    let sent = service.lock().writes[0]["Boot"].clone();
    assert_eq!(
        (&sent["BootSourceOverrideTarget"], sent.get("HttpBootUri")),
        (&json!("UefiHttp"), Some(&json!(null)))
    );
}

#[tokio::test]
async fn a_task_that_never_ends_is_given_up() {
    let (url, _) = listen(|service, _| {
        let running = Json(json!({ "TaskState": "Running" }));
        (!service.writes.is_empty())
            .then(|| (StatusCode::ACCEPTED, [(header::LOCATION, "/task")], running).into_response())
    })
    .await;
    let options = Options { power_timeout: Duration::from_millis(100), ..options() };
    let error = Bmc::new(access(&url), options).set_boot(PXE).await.unwrap_err();
    assert!(error.to_string().contains("its task /task did not end"), "{error}");
}

#[tokio::test]
async fn parts_that_are_withheld_or_mistyped_leave_the_other_facts() {
    let (mut bmc, service) = start(|_, _| None).await;
    service.lock().system = json!({
        "Model": "X11",
        "Storage": { "@odata.id": "/unlicensed" },
        "MemorySummary": { "TotalSystemMemoryGiB": "N/A" },
    });
    assert_eq!(bmc.facts().await.unwrap(), Facts { model: Some("X11".into()), ..Facts::default() });
}

/// Serves TLS with `certificate` and `key`, which need not belong together.
async fn listen_tls(certificate: &rcgen::Certificate, key: &rcgen::KeyPair) -> String {
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der());
    let key = provider.key_provider.load_private_key(key.into()).unwrap();
    let pair = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.der().clone()], key));
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_cert_resolver(Arc::new(pair));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redfish://{}", listener.local_addr().unwrap());
    let server =
        axum_server::from_tcp_rustls(listener.into_std().unwrap(), RustlsConfig::from_config(config.into()));
    tokio::spawn(server.unwrap().serve(service(|_, _| None).0.into_make_service()));
    url
}

async fn power_trusting(url: &str, trust: Trust) -> Result<PowerState, String> {
    let mut bmc = Bmc::new(BmcAccess { trust, ..access(url) }, options());
    bmc.power_state().await.map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_pinned_certificate_is_no_use_without_its_key() {
    let made = rcgen::generate_simple_self_signed(["bmc".to_owned()]).unwrap();
    let pin = Trust::Pinned(Fingerprint(Sha256::digest(made.cert.der()).into()));
    assert!(power_trusting(&listen_tls(&made.cert, &made.signing_key).await, pin.clone()).await.is_ok());
    let impostor = listen_tls(&made.cert, &rcgen::KeyPair::generate().unwrap()).await;
    let error = power_trusting(&impostor, pin).await.unwrap_err();
    assert!(error.contains("did not prove that it holds the certificate's key"), "{error}");
}

#[tokio::test]
async fn a_ca_file_admits_only_what_its_authority_signed_for_this_host() {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "Site CA");
    let authority = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let named = |host: &str| rcgen::CertificateParams::new([host.to_owned()]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{}", authority.pem().replace('\n', "\r\n"))).unwrap();
    let trust = || Trust::CaFile(file.path().into());

    let signed = listen_tls(&named("127.0.0.1").signed_by(&key, &authority).unwrap(), &key).await;
    assert_eq!(power_trusting(&signed, trust()).await, Ok(PowerState::Off));
    for other in [named("other").signed_by(&key, &authority), named("127.0.0.1").self_signed(&key)] {
        let error = power_trusting(&listen_tls(&other.unwrap(), &key).await, trust()).await.unwrap_err();
        assert!(error.contains("not trusted"), "{error}");
    }
    std::fs::write(&file, authority.der()).unwrap();
    assert!(power_trusting(&signed, trust()).await.unwrap_err().contains("no certificate in PEM form"));
}
