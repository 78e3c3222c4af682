//! The operators' listener off loopback, in a namespace with no way out.

use undercroft_tests::{Ran, Site};

const URL: &str = "https://198.18.0.1:6385";

fn status(site: &Site, url: &str, authority: &str) -> u16 {
    site.curl(&format!("{url}/v1/nodes"), &["--cacert", authority, "--oauth2-bearer", &site.token]).0
}

/// As on the server's machine, with neither a URL nor a token.
fn run_locally(site: &Site, arguments: &str) -> Ran {
    let mut command = site.command(arguments);
    Ran::from(
        command.env("UNDERCROFT_DATA_DIR", "data").env("UNDERCROFT_URL", "").env("UNDERCROFT_TOKEN", ""),
    )
}

fn findings(site: &Site) -> String {
    site.run("doctor --config config.toml --data-dir data").stdout
}

#[test]
fn a_generated_certificate_is_trusted_through_the_sites_authority() {
    let mut site = Site::isolated_server();
    site.write("config.toml", "[tls]\nnames = ['site.invalid']");
    site.restart_on("198.18.0.1:6385");
    assert_eq!(site.url, URL);
    site.write("copy.pem", site.read("data/ca.pem"));
    site.run("node list").failed_saying(&["UNDERCROFT_CA_FILE"]);
    Ran::from(site.command("node list").env("UNDERCROFT_CA_FILE", "copy.pem")).succeeded();
    run_locally(&site, "node list").succeeded();
    let named = ["--cacert", "copy.pem", "--resolve", "site.invalid:6385:198.18.0.1"];
    assert!(site.curl("https://site.invalid:6385/", &named).1.contains("https://site.invalid:6385/v1"));
    assert!(findings(&site).contains("198.18.0.1:6385, for the API, is the server's"), "{}", findings(&site));

    site.restart_on("0.0.0.0:6385");
    assert_eq!([URL, "https://localhost:6385"].map(|url| status(&site, url, "copy.pem")), [200; 2]);

    site.write("config.toml", "listen = '198.18.0.1:6385'\n[tls]\nenabled = false");
    site.restart_on("198.18.0.1:6385");
    assert_eq!(status(&site, "http://198.18.0.1:6385", "copy.pem"), 200);
    assert!(findings(&site).contains("TLS is turned off"));
}

#[test]
fn the_admins_own_certificate_is_shown_and_local_commands_still_work() {
    let mut site = Site::isolated_server();
    for name in ["own", "other"] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:198.18.0.1 -keyout {name}.key -out {name}.pem"
        );
        Ran::from(site.program("openssl").args(arguments.split(' '))).succeeded();
    }
    site.write("config.toml", "[tls]\ncertificate = 'own.pem'\nkey = 'other.key'");
    assert!(findings(&site).contains("other.key is not a usable key for own.pem"), "{}", findings(&site));

    site.write("config.toml", "[tls]\ncertificate = 'own.pem'\nkey = 'own.key'");
    site.restart_on("198.18.0.1:6385");
    assert_eq!(status(&site, URL, "own.pem"), 200);
    run_locally(&site, "node list").succeeded();
}
