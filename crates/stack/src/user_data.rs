//! Heat's default user data, which tells a first boot where to poll.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::Record;

const FOLDER: &str = "/var/lib/heat-cfntools";
/// It cannot begin a line of base64 or our one line of JSON, so no part can end early.
const BOUNDARY: &str = "undercroft-user-data";

/// Heat ships a Python handler to save these files; stock cloud-init can write them by itself.
pub(crate) fn for_cfn_tools(server: &Record, user_data: Option<&str>, node_url: &str) -> String {
    let mut init_data = server.metadata.clone();
    if let Some(entries) = init_data.as_object_mut() {
        // TripleO's completion script stays silent without this key.
        entries.entry("instance-id").or_insert(server.physical_id.clone().into());
    }
    let file = |name: &str, content: &str| json!({"path": format!("{FOLDER}/{name}"), "permissions": "0600", "content": content});
    let files = json!({"write_files": [file("cfn-init-data", &init_data.to_string()), file("cfn-metadata-server", node_url)]});

    let mut message =
        format!("Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\nMIME-Version: 1.0\n\n");
    message += &part(
        "cloud-config",
        "text/cloud-config",
        "7bit",
        &format!("#cloud-config\n{}", ascii(&files.to_string())),
    );
    if let Some(user_data) = user_data {
        let encoded = BASE64_STANDARD.encode(user_data);
        let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        message += &part("cfn-userdata", "text/x-shellscript", "base64", &lines.join("\n"));
    }
    message + "--" + BOUNDARY + "--\n"
}

fn part(name: &str, content_type: &str, encoding: &str, body: &str) -> String {
    format!(
        "--{BOUNDARY}\nContent-Type: {content_type}; charset=\"utf-8\"\nMIME-Version: 1.0\n\
         Content-Transfer-Encoding: {encoding}\nContent-Disposition: attachment; filename=\"{name}\"\n\n{body}\n"
    )
}

/// Escapes what is not ASCII inside the metadata's own JSON, two levels down, since cloud-init reads the
/// outer level as YAML, which has no surrogate pairs.
fn ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}
