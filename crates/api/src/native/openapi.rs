//! The OpenAPI document, which is written by hand.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

const DOCUMENT: &str = include_str!("../../../../docs/openapi.yaml");

pub(super) async fn document() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/yaml")], DOCUMENT)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde::de::DeserializeOwned;
    use serde_json::Value;
    use undercroft_model::{Cause, EventKind, Mark};

    use super::DOCUMENT;

    const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

    fn parsed() -> Value {
        undercroft_yaml::parse(DOCUMENT).unwrap().to_json()
    }

    /// A `Router` cannot list its routes, so this reads its source.
    fn routed() -> BTreeSet<String> {
        let source = include_str!("mod.rs");
        assert!(!source.contains(".merge(") && !source.contains(".nest("), "this test sees only `.route`");
        let mut operations = BTreeSet::new();
        for route in source.split(".route(").skip(1) {
            let path = route.split('"').nth(1).unwrap();
            for method in METHODS.into_iter().filter(|method| route.contains(&format!("{method}("))) {
                operations.insert(format!("{method} /api/v1{path}"));
            }
        }
        operations
    }

    fn documented() -> BTreeSet<String> {
        let document = parsed();
        let paths = document["paths"].as_object().unwrap();
        let mut operations = BTreeSet::new();
        for (path, item) in paths.iter().filter(|(path, _)| path.starts_with("/api/v1/")) {
            for method in METHODS.into_iter().filter(|method| item[*method].is_object()) {
                operations.insert(format!("{method} {path}"));
            }
        }
        operations
    }

    #[test]
    fn the_document_has_the_routers_paths_and_methods() {
        let (routed, documented) = (routed(), documented());
        let strays = Vec::from_iter(routed.symmetric_difference(&documented));
        assert!(strays.is_empty(), "only one of the router and docs/openapi.yaml has {strays:?}");
    }

    /// Serde lists an enum's names, each in backticks, when it refuses another.
    fn names<T: DeserializeOwned>() -> Vec<String> {
        let refusal = serde_json::from_str::<T>("\"?\"").err().unwrap().to_string();
        refusal.split('`').skip(3).step_by(2).map(str::to_owned).collect()
    }

    /// No one run of a server gives all of these.
    #[test]
    fn the_document_has_every_cause_kind_and_mark() {
        let document = parsed();
        for (schema, expected) in
            [("Cause", names::<Cause>()), ("EventKind", names::<EventKind>()), ("Mark", names::<Mark>())]
        {
            let values = document["components"]["schemas"][schema]["enum"].as_array().unwrap();
            assert_eq!(Vec::from_iter(values.iter().filter_map(Value::as_str)), expected, "{schema}");
        }
    }
}
