//! The dashboard's files, and the route that it follows the fleet by. A browser tries the pages in `interop`.

use serde_json::{Value, json};
use undercroft_tests::Site;

#[test]
fn the_pages_are_open_to_all_and_the_fleet_is_followed_with_the_token() {
    let site = Site::server();
    let get = |path: &str, options: &[&str]| site.curl(&format!("{}{path}", site.url), options);
    let (status, page) = get("/", &["-L", "-i", "-H", "Accept: text/html"]);
    assert_eq!(status, 200);
    for part in ["<title>Undercroft", "default-src 'none'", "frame-ancestors 'none'", "nosniff"] {
        assert!(page.contains(part), "{part} is not in {page}");
    }
    assert!(get("/ui/fleet/page.js", &["-i"]).1.contains("text/javascript"));
    assert_eq!(["/ui/absent.js", "/api/v1/fleet"].map(|path| get(path, &[]).0), [404, 401]);

    let after = |last: &Value| {
        let cursor = last["cursor"].as_str().unwrap_or_default();
        site.api("GET", &format!("/api/v1/fleet?cursor={cursor}"), Value::Null).1
    };
    let empty = after(&Value::Null);
    assert_eq!(site.api("POST", "/v1/nodes", json!({"driver": "ipmi"})).0, 201);
    let added = after(&empty);
    assert_eq!([&added["complete"], &added["nodes"][0]["state"]], [&json!(false), &json!("enroll")]);
    assert_eq!(after(&added)["nodes"], json!([]));
}
