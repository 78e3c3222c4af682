//! `undercroft serve`: puts the parts together, and runs them until it is told to stop.

mod certificates;
mod connections;
mod drain;
mod operators;
mod provisioning;

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::server::WantsServerCert;
use rustls::{ConfigBuilder, ServerConfig};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use undercroft_api::Site;
use undercroft_conductor::{Conductor, Settings};
use undercroft_image::ChunkStore;
use undercroft_stack::Stacks;
use undercroft_store::{SiteKey, Store};

pub(crate) use self::certificates::given_certificate;
use crate::config::{Config, Location, Share};
use crate::data_dir::{DataDir, Owner};
use crate::logging::{self, LogFormat};

pub(crate) const USUAL_LISTEN: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 6385);

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    location: Location,
    /// Where operators reach the API [default: 127.0.0.1:6385]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// How the log on stderr is written [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

/// Tasks that run for as long as the server does.
type Services = JoinSet<()>;

pub(crate) fn run(Serve { location, listen, log_format }: Serve) -> Result<ExitCode> {
    undercroft_memory::keep_heaps_small();
    let loaded = location.load();
    let format = log_format.or_else(|| loaded.as_ref().ok()?.0.log_format).unwrap_or_default();
    logging::start(format);
    let runtime = tokio::runtime::Runtime::new()?;
    let ended = loaded.and_then(|(config, data_dir)| runtime.block_on(serve(config, data_dir, listen)));
    runtime.shutdown_timeout(drain::FOR_THREADS);
    match ended {
        // Whoever parses the log wants its last line most of all.
        Err(error) if format == LogFormat::Json => {
            tracing::error!("{error:#}");
            Ok(ExitCode::FAILURE)
        }
        ended => ended.map(|()| ExitCode::SUCCESS),
    }
}

async fn serve(config: Config, data_dir: DataDir, listen: Option<SocketAddr>) -> Result<()> {
    if let Some(Owner { uid, .. }) = data_dir.other_owner() {
        let dir = data_dir.path().display();
        tracing::warn!("{dir} belongs to user {uid}, who cannot use the files that root makes there");
    }
    let _lock = data_dir.lock()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut told_to_stop = pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    raise_file_limit();
    let token = data_dir.admin_token()?;
    let listener = bind(listen.or(config.listen).unwrap_or(USUAL_LISTEN.into()), config.is_floating())?;
    let mut services = Services::new();
    // Joining may have to wait for the database.
    let site = tokio::select! {
        site = join_site(&config, &data_dir, &mut services) => site?,
        () = &mut told_to_stop => return Ok(()),
    };

    let store = site.store.clone();
    services.spawn(async move { tracing::error!("{}", store.attend().await) });
    services.spawn(site.conductor.clone().run());
    services.spawn(site.stacks.clone().run());
    services.spawn(crate::upkeep::run(site.store.clone(), site.chunks.clone(), config.retention));
    let drain = operators::start(listener, &config, token, &site, &data_dir, &mut services).await?;
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        tracing::warn!(%error, "cannot tell systemd that the server is ready");
    }

    tokio::select! {
        () = told_to_stop => {}
        ended = services.join_next() => bail!("a part of the server stopped: {ended:?}"),
    }
    tracing::info!("stopping; work under way is taken up by another server, or at the next start");
    services.shutdown().await;
    drain.finish(&site.conductor).await;
    site.store.leave().await;
    Ok(())
}

async fn join_site(config: &Config, data_dir: &DataDir, services: &mut Services) -> Result<Site> {
    let site = open_site(config, data_dir).await?;
    if let Some((ctlplane, setup)) = config.ctlplane.as_ref().zip(config.boot_setup(data_dir)) {
        provisioning::start(ctlplane, setup, config.limits, &site, services).await?;
    }
    if let Err(refusal) = site.conductor.check_netboot() {
        tracing::warn!("{refusal}");
    }
    site.store.join(config.cluster.member(data_dir.server_id()?)).await?;
    Ok(site)
}

async fn open_site(config: &Config, data_dir: &DataDir) -> Result<Site> {
    let key = SiteKey::new(data_dir.site_key()?.expose().as_bytes());
    if config.database.is_none() {
        data_dir.check_sqlite_file()?;
    }
    let store =
        Store::open(&config.database_url(data_dir, "rwc"), key).await.context("cannot open the database")?;
    data_dir.mark_format()?;
    let chunks = ChunkStore::open(&data_dir.images())?;
    let servers = store.read().await?.site_servers().await?;
    if let Some(other) = servers.alive().find(|server| server.name != config.cluster.name()) {
        ensure!(
            chunks.is_claimed(),
            "{} is not the folder in which server {} keeps the site's images; mount that one there",
            data_dir.images().display(),
            other.name
        );
    }
    // On the wrong database, the server would take every machine for a stranger.
    chunks.claim(store.identity().await?)?;
    let settings = Settings { chunks: Some(chunks.clone()), ..config.conductor_settings(data_dir) };
    let conductor = Conductor::new(store.clone(), settings).await?;
    Ok(Site {
        stacks: Stacks::new(store.clone(), conductor.clone(), config.stack_settings()),
        store,
        conductor,
        chunks,
        upload_dir: Arc::new(data_dir.fresh_uploads()?),
    })
}

/// A `floating` address may be on another server for now.
fn bind(address: SocketAddr, floating: bool) -> Result<TcpListener> {
    const BACKLOG: u32 = 1024;
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        rustix::net::sockopt::set_ip_freebind(&socket, floating)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

async fn serve_http(listener: TcpListener, share: Share, router: Router) {
    let service = connections::guarded(router).into_make_service_with_connect_info::<SocketAddr>();
    if let Err(error) = connections::server(listener, share).serve(service).await {
        tracing::error!(%error, "a listener failed");
    }
}

fn tls_builder() -> Result<ConfigBuilder<ServerConfig, WantsServerCert>> {
    let builder = ServerConfig::builder_with_provider(Arc::new(certificates::provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_no_client_auth())
}

async fn serve_https(listener: TcpListener, share: Share, config: ServerConfig, router: Router) {
    let service = connections::guarded(router).into_make_service_with_connect_info::<SocketAddr>();
    let tls = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(config)));
    if let Err(error) =
        connections::server(listener, share).map(|plain| tls.acceptor(plain)).serve(service).await
    {
        tracing::error!(%error, "a listener failed");
    }
}

/// Each node being deployed holds several connections, and the usual soft limit is 1024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
