//! What a server's first boot is told to do, and where to poll.

use serde_json::json;

use crate::mime::{Part, is_message, message};
use crate::record::Version;
use crate::types::{Format, Server};

const FOLDER: &str = "/var/lib/heat-cfntools";

pub(crate) fn user_data(version: &Version, server: &Server, node_url: &str) -> Option<String> {
    if server.format == Format::Raw {
        return server.user_data.clone();
    }
    let text = |name: &str, subtype: &str, body| Part::Text {
        filename: Some(name.into()),
        subtype: subtype.into(),
        body,
    };
    let own = server.user_data.clone().map(|body| match server.format {
        Format::SoftwareConfig if is_message(&body) => Part::Message(body),
        Format::SoftwareConfig => text("cfn-userdata", "plain", body),
        _ => text("cfn-userdata", "x-shellscript", body),
    });
    let ours = text("cloud-config", "cloud-config", cloud_config(version, node_url));
    // Last, so that our files join those of a template's own cloud-config.
    Some(message(&Vec::from_iter(own.into_iter().chain([ours]))))
}

/// Heat ships a Python handler to save these files; stock cloud-init can write them by itself.
fn cloud_config(version: &Version, node_url: &str) -> String {
    let mut init_data = version.metadata.unpack();
    if let Some(entries) = init_data.as_object_mut() {
        // TripleO's completion script stays silent without this key.
        entries.entry("instance-id").or_insert(version.id.clone().into());
    }
    let file = |name: &str, content: &str| json!({"path": format!("{FOLDER}/{name}"), "permissions": "0600", "content": content});
    let config = json!({
        "write_files": [file("cfn-init-data", &init_data.to_string()), file("cfn-metadata-server", node_url)],
        "merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
    });
    format!("#cloud-config\n{}", ascii(&config.to_string()))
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
