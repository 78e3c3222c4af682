//! Downloads from a loopback server that misbehaves.

use std::io::read_to_string;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use undercroft_image::AllowList;
use undercroft_image::download::{Downloader, Error, Progress, file_name, shown};
use url::Url;

/// Of `abc`, from FIPS 180.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const SHORT: Duration = Duration::from_millis(200);
const LONG: Duration = Duration::from_secs(60);

/// A status line with its headers, a body, and what the server does next.
#[derive(Clone, Copy)]
struct Reply(&'static str, &'static str, Then);

#[derive(Clone, Copy)]
enum Then {
    Close,
    Stall,
    Trickle,
}

const SIZED: &str = "200 OK\r\nContent-Length: 3";
const GOOD: Reply = Reply(SIZED, "abc", Then::Close);

struct Server {
    url: Url,
    requests: Arc<AtomicUsize>,
}

impl Server {
    /// Gives the replies in turn, and the last for ever.
    async fn start(replies: &[Reply]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/image", listener.local_addr().unwrap()).parse().unwrap();
        let (replies, requests) = (replies.to_vec(), Arc::new(AtomicUsize::new(0)));
        let count = requests.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let turn = count.fetch_add(1, Ordering::Relaxed).min(replies.len() - 1);
                tokio::spawn(answer(stream, replies[turn]));
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}

async fn answer(mut stream: TcpStream, Reply(head, body, then): Reply) -> std::io::Result<()> {
    let mut lines = BufReader::new(&mut stream).lines();
    while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    if !head.is_empty() {
        stream.write_all(format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}").as_bytes()).await?;
    }
    loop {
        match then {
            Then::Close => return Ok(()),
            Then::Stall => {}
            Then::Trickle => stream.write_all(b"x").await?,
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn patient() -> Downloader {
    Downloader {
        idle: LONG,
        overall: LONG,
        retries: 2,
        pause: Duration::ZERO,
        proxy: None,
        allowed: AllowList::any(),
    }
}

/// The content, and the causes of the retries.
async fn fetch(
    downloader: Downloader,
    url: &Url,
    checksum: Option<&str>,
) -> (Result<String, Error>, Vec<String>) {
    let (checksum, mut causes) = (checksum.map(|text| text.parse().unwrap()), Vec::new());
    let report = |progress: Progress| {
        if let Progress::Retrying { cause, .. } = progress {
            causes.push(cause.to_string());
        }
    };
    let file = downloader.fetch(url, checksum.as_ref(), 1000, report).await;
    (file.map(|file| read_to_string(file).unwrap()), causes)
}

#[tokio::test]
async fn a_short_or_wrong_download_is_retried_and_never_returned() {
    for (bad, checksum, cause) in [
        (Reply(SIZED, "ab", Then::Close), None, "the connection ended after"),
        (Reply("200 OK\r\nTransfer-Encoding: chunked", "2\r\nab\r\n", Then::Close), None, "ended after"),
        (Reply("200 OK", "ab", Then::Close), Some(SHA256), "was expected"),
        (Reply("200 OK", "longer and wrong", Then::Close), Some(SHA256), "was expected"),
        (Reply("503 Busy", "abc", Then::Close), None, "503"),
        (Reply("429 Later", "abc", Then::Close), None, "429"),
        (Reply("", "", Then::Close), None, "closed"),
    ] {
        let server = Server::start(&[bad, bad, GOOD]).await;
        let (content, causes) = fetch(patient(), &server.url, checksum).await;
        assert_eq!((content.unwrap().as_str(), causes.len()), ("abc", 2), "{cause}");

        let server = Server::start(&[bad]).await;
        let error = fetch(patient(), &server.url, checksum).await.0.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(server.requests(), 3);
    }
}

#[tokio::test]
async fn a_stall_before_or_within_the_body_is_retried() {
    let server = Server::start(&[Reply("", "", Then::Stall), Reply(SIZED, "a", Then::Stall), GOOD]).await;
    let (content, causes) =
        fetch(Downloader { idle: SHORT, retries: 50, ..patient() }, &server.url, None).await;
    assert_eq!(content.unwrap(), "abc");
    assert!(causes.len() >= 2 && causes.iter().all(|cause| cause.contains("nothing arrived")), "{causes:?}");
}

#[tokio::test]
async fn a_trickle_ends_at_the_overall_timeout() {
    let server = Server::start(&[Reply("200 OK", "", Then::Trickle)]).await;
    let (content, _) = fetch(Downloader { overall: SHORT, ..patient() }, &server.url, None).await;
    assert!(matches!(content, Err(Error::TimedOut(_))), "{content:?}");
}

#[tokio::test]
async fn what_a_retry_cannot_mend_fails_at_once() {
    for (bad, cause) in [
        (Reply("404 Not Found", "abc", Then::Close), "404"),
        (Reply("206 Partial Content", "abc", Then::Close), "206"),
        (Reply("200 OK\r\nContent-Length: 1001", "abc", Then::Stall), "limit"),
        (Reply("200 OK", "x".repeat(1001).leak(), Then::Stall), "limit"),
        (Reply("302 Found\r\nLocation: /image", "", Then::Close), "redirects"),
    ] {
        let (content, causes) = fetch(patient(), &Server::start(&[bad]).await.url, None).await;
        let error = content.unwrap_err().to_string();
        assert!(error.contains(cause) && causes.is_empty(), "{error} after {causes:?}");
    }
}

#[tokio::test]
async fn redirects_are_followed_but_no_url_leads_to_a_local_file() {
    let server = Server::start(&[Reply("302 Found\r\nLocation: /mirror", "", Then::Close), GOOD]).await;
    assert_eq!(fetch(patient(), &server.url, Some(SHA256)).await.0.unwrap(), "abc");

    let file = tempfile::NamedTempFile::new().unwrap();
    let local = Url::from_file_path(file.path()).unwrap();
    assert!(matches!(fetch(patient(), &local, None).await.0, Err(Error::Scheme)));
    let server =
        Server::start(&[Reply(format!("302 Found\r\nLocation: {local}").leak(), "", Then::Close)]).await;
    assert!(fetch(patient(), &server.url, None).await.0.is_err());
}

#[tokio::test]
async fn a_proxy_gets_the_request() {
    let (origin, proxy) = (Server::start(&[GOOD]).await, Server::start(&[GOOD]).await);
    let downloader = Downloader { proxy: Some(proxy.url.clone()), ..patient() };
    assert_eq!(fetch(downloader, &origin.url, None).await.0.unwrap(), "abc");
    assert_eq!((origin.requests(), proxy.requests()), (0, 1));
}

#[test]
fn a_url_is_named_and_shown_without_its_credentials() {
    let url = "https://me:secret@images.example:8443/a/b%20c.img?signature=secret".parse().unwrap();
    assert_eq!(file_name(&url), "b c.img");
    assert_eq!(shown(&url), "https://images.example:8443/a/b%20c.img");
}

#[tokio::test]
async fn neither_a_url_nor_a_redirect_leaves_the_allow_list() {
    let redirect = Reply("302 Found\r\nLocation: /other", "", Then::Close);
    for (entries, requests) in [(&[][..], 0), (&["image"], 1), (&["image", "other"], 2)] {
        let server = Server::start(&[redirect, GOOD]).await;
        let entries = Vec::from_iter(entries.iter().map(|path| server.url.join(path).unwrap().to_string()));
        let downloader = Downloader { allowed: AllowList::parse(&entries).unwrap(), ..patient() };
        let outcome = fetch(downloader, &server.url, None).await.0.unwrap_or_else(|error| error.to_string());
        assert!(outcome.contains(if requests == 2 { "abc" } else { "image_urls" }), "{outcome}");
        assert_eq!(server.requests(), requests);
    }
}
