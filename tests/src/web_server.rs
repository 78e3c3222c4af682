//! A web server inside a lab's network, where the lab's server can reach it.

use std::process::Child;

use crate::{Ran, Site, eventually};

/// The lab's network is its own, so no other test has this port.
const ADDRESS: &str = "127.0.0.1:8099";

pub struct WebServer(Child);

impl WebServer {
    /// Serves the site's folder `www`.
    pub fn start(site: &Site) -> Self {
        std::fs::create_dir_all(site.path("www")).unwrap();
        site.write("www/ready", "");
        let serve = format!("lab exec --dir lab -- busybox httpd -f -p {ADDRESS} -h www");
        let mut server = Self(site.command(&serve).spawn().unwrap());
        eventually("the web server answers", || {
            assert!(server.0.try_wait().unwrap().is_none(), "busybox httpd has ended; install busybox");
            site.run(&format!("lab exec --dir lab -- curl -fsS {}", Self::url("ready"))).code == Some(0)
        });
        server
    }

    pub fn url(file: &str) -> String {
        format!("http://{ADDRESS}/{file}")
    }

    /// Makes a demo image for sim machines, as `NAME.qcow2` with its line in `SHA256SUMS`. Returns its checksum.
    pub fn add_image(&self, site: &Site, name: &str) -> String {
        let file = format!("{name}.qcow2");
        site.run(&format!("lab image {name} {name}.img --machines sim")).succeeded();
        let convert = ["convert", "-O", "qcow2", &format!("{name}.img"), &format!("www/{file}")];
        Ran::from(site.program("qemu-img").args(convert)).succeeded();
        let line = Ran::from(site.program("sha256sum").arg(format!("www/{file}"))).succeeded().stdout;
        site.write("www/SHA256SUMS", site.read("www/SHA256SUMS") + &line);
        line.split(' ').next().unwrap().to_owned()
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
