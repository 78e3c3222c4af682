//! Finds cycles among resources, without recursion, since a chain may be thousands long.

use indexmap::{IndexMap, IndexSet};

use crate::Resource;
use crate::diagnostic::{Problem, Problems};

/// How many names of a cycle a message shows.
const MAX_SHOWN: usize = 20;

pub(crate) fn check_acyclic(resources: &IndexMap<String, Resource>, errors: &mut Problems) {
    let mut visited = IndexSet::new();
    // The resources on the way to the current one, each with the edges that it has yet to follow.
    let mut path = IndexMap::new();
    for (start, resource) in resources {
        if visited.insert(start) {
            path.insert(start, resource.depends_on.iter());
        }
        while let Some((_, edges)) = path.last_mut() {
            let Some(name) = edges.next() else {
                path.pop();
                continue;
            };
            let Some(next) = resources.get(name) else { continue };
            if visited.insert(name) {
                path.insert(name, next.depends_on.iter());
            } else if let Some(position) = path.get_index_of(name).filter(|_| errors.wants(next.span)) {
                let members = path.keys().skip(position).map(|member| member.as_str());
                errors.add(cycle(name, next, members.collect()));
            }
        }
    }
}

fn cycle(name: &str, resource: &Resource, mut members: Vec<&str>) -> Problem {
    if members.len() > MAX_SHOWN {
        members.truncate(MAX_SHOWN);
        members.push("...");
    }
    Problem::new(
        resource.span,
        format!("resources depend on each other in a cycle: {} -> {name}", members.join(" -> ")),
    )
    .help("DependsOn, and each Ref or Fn::GetAtt in Properties or Metadata, makes a dependency; remove one")
}
