//! What listens on the provisioning network.

use anyhow::{Context, Result, bail};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use undercroft_api::Site;
use undercroft_model::{CTLPLANE, Digest, Network};
use undercroft_netboot::{DhcpMode, Netboot, Setup};
use undercroft_store::Store;

use super::{Services, bind, serve_http, serve_https, tls_builder};
use crate::config::{Ctlplane, Limits};

pub(super) async fn start(
    ctlplane: &Ctlplane,
    setup: Setup,
    limits: Limits,
    site: &Site,
    services: &mut Services,
) -> Result<()> {
    let hint = || format!("check that {} has the address {}", ctlplane.interface, ctlplane.address);
    let plain = bind(ctlplane.http(), ctlplane.floating).with_context(hint)?;
    let secure = bind(ctlplane.tls(), ctlplane.floating).with_context(hint)?;
    let certificate = site.store.site_value("certificate", Certificate::generate()?).await?;
    let (dhcp, media) = (setup.dhcp, setup.media);
    let config = ctlplane.netboot(setup, Digest::of(&certificate.der));
    let netboot = Netboot::bind(config, site.conductor.hosts(), site.conductor.events()).await?;
    save_network(&site.store, &ctlplane.network()).await?;

    services.spawn(serve_https(secure, limits.node(), certificate.into_config()?, site.agent_router()));
    services.spawn(serve_http(plain, limits.node(), site.node_router().merge(netboot.router())));
    if let Some(address) = media {
        let listener = bind(address, ctlplane.floating).context("check [virtual_media] listen")?;
        // BMCs may share an address, behind NAT.
        services.spawn(serve_http(listener, limits.operator(), netboot.media_router()));
        tracing::info!("serving virtual media on {address}");
    }
    services.spawn(netboot.run(CancellationToken::new()));
    let served = match dhcp {
        DhcpMode::Full => "DHCP, TFTP and HTTP",
        DhcpMode::Proxy => "proxyDHCP, TFTP and HTTP",
        DhcpMode::Off => "HTTP",
    };
    tracing::info!("serving {served} on {} as {}", ctlplane.interface, ctlplane.address);
    Ok(())
}

/// Refuses a change that would strand addresses which nodes hold.
async fn save_network(store: &Store, network: &Network) -> Result<()> {
    let mut writer = store.write().await?;
    let reserved = writer.reserved_addresses(CTLPLANE).await?;
    if let Some(held) = reserved.iter().find(|held| network.segment_of(**held).is_none()) {
        bail!(
            "a node holds {held}, outside {} and every rack; restore its subnet, and undeploy before changing it",
            network.cidr
        );
    }
    writer.put_entry(network).await?;
    Ok(writer.commit().await?)
}

/// Agents pin it by its hash, so its name and dates do not matter.
#[derive(Serialize, Deserialize)]
struct Certificate {
    der: Vec<u8>,
    pkcs8_key: Vec<u8>,
}

impl Certificate {
    fn generate() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["undercroft".to_owned()])?;
        Ok(Self { der: made.cert.der().to_vec(), pkcs8_key: made.signing_key.serialize_der() })
    }

    fn into_config(self) -> Result<ServerConfig> {
        let key = PrivatePkcs8KeyDer::from(self.pkcs8_key).into();
        Ok(tls_builder()?.with_single_cert(vec![self.der.into()], key)?)
    }
}
