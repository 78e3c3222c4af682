//! Lists go in as bytes, and come out as reports and nodes.

mod documents;
mod repeats;
mod sheets;

use undercroft_model::import::Note;
use undercroft_model::{Driver, Node};

use super::{Import, NodeList};

fn import(file: impl AsRef<[u8]>, enrolled: &[Node]) -> Import {
    NodeList::read(file.as_ref()).compare(enrolled, false, Default::default())
}

#[track_caller]
fn nodes(file: impl AsRef<[u8]>) -> Vec<Node> {
    let Import { report, nodes } = import(file, &[]);
    assert_eq!(report.problems, []);
    nodes
}

/// Each node's name, BMC, user, password and MACs.
#[track_caller]
fn facts(file: impl AsRef<[u8]>) -> Vec<String> {
    let line = |node: &Node| {
        let (info, access) = (&node.settings.driver_info, node.settings.bmc().unwrap().unwrap());
        let password =
            if node.settings.driver == Driver::Ipmi { &info.ipmi_password } else { &info.redfish_password };
        let (name, password) =
            (node.settings.name.as_deref().unwrap_or("-"), password.as_ref().unwrap().expose());
        let macs = Vec::from_iter(node.ports.iter().map(|port| port.mac));
        format!("{name} {} {} {password} {macs:?}", access.url, access.user)
    };
    nodes(file).iter().map(line).collect()
}

/// There is one note for each of `expected`, on that line and with that in its message.
#[track_caller]
fn assert_notes(notes: &[Note], expected: &[(usize, &str)]) {
    assert_eq!(notes.len(), expected.len(), "{notes:#?}");
    for (note, (line, part)) in notes.iter().zip(expected) {
        assert!(note.line == *line && note.message.contains(part), "{note:?} is not {line}: {part}");
        assert!(!note.message.contains("hunter2"), "{note:?}");
    }
}
