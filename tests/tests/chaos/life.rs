//! What is asked of a stack, and what its machines must go through for that. No IO.

use fastrand::Rng;

use crate::ledger::Tenancy;

pub(crate) const IMAGES: [&str; 2] = ["old", "new"];

/// A stack as one create or update asks for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) servers: usize,
    pub(crate) image: &'static str,
}

/// The stack takes each shape in turn, and is then deleted.
pub(crate) struct Life {
    pub(crate) stack: String,
    pub(crate) shapes: Vec<Shape>,
}

impl Life {
    /// It grows to `most` servers, shrinks and changes its image, in any order.
    pub(crate) fn draw(stack: String, most: usize, rng: &mut Rng) -> Self {
        let mut shapes = vec![Shape { servers: rng.usize(most / 2..most), image: IMAGES[0] }];
        let mut changes = [(Some(most), None), (Some(rng.usize(1..most / 2)), None), (None, Some(IMAGES[1]))];
        rng.shuffle(&mut changes);
        for (servers, image) in changes {
            let last = shapes[shapes.len() - 1];
            shapes
                .push(Shape { servers: servers.unwrap_or(last.servers), image: image.unwrap_or(last.image) });
        }
        Self { stack, shapes }
    }

    /// As the machine's host name has it.
    pub(crate) fn server(&self, index: usize) -> String {
        format!("{}-novacompute{index}", self.stack)
    }

    pub(crate) fn tenancies(&self) -> Vec<Tenancy> {
        let (mut ended, mut running) = (Vec::new(), Vec::new());
        for &Shape { servers, image } in &self.shapes {
            ended.extend(running.drain(servers.min(running.len())..));
            let added = running.len()..servers;
            running.extend(added.map(|index| Tenancy { server: self.server(index), images: Vec::new() }));
            for tenancy in &mut running {
                tenancy.images.push(image.into());
                tenancy.images.dedup();
            }
        }
        [ended, running].concat()
    }
}

#[test]
fn a_server_that_is_removed_and_added_again_is_a_new_tenancy() {
    let shapes =
        [(2, "old"), (1, "old"), (1, "new"), (2, "new")].map(|(servers, image)| Shape { servers, image });
    let tenancies = Life { stack: "s".into(), shapes: shapes.into() }.tenancies();
    let shown = tenancies.iter().map(|tenancy| format!("{} {}", tenancy.server, tenancy.images.join(" ")));
    assert_eq!(Vec::from_iter(shown), ["s-novacompute1 old", "s-novacompute0 old new", "s-novacompute1 new"]);
}
