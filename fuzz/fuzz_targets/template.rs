//! A stack's files, from merging to the value of each expression.
//!
//! The input is the root template. A line `#= NAME` starts another file, which is an environment if it ends in
//! `.env`, and is merged into the root if it ends in `.part`. The file `scale` holds arguments of `--scale`.
#![no_main]

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undercroft_template::{
    Answer, Argument, Bound, Bundle, Diagnostic, Identity, Inputs, MergeOptions, Parent, Resources, Scale,
    Target, merge,
};

type Files = BTreeMap<String, String>;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = undercroft_yaml::decode(bytes) else { return };
    let text = format!("root.part\n{text}");
    let files = text.split("\n#= ").filter_map(|file| file.split_once('\n'));
    let files = Files::from_iter(files.map(|(name, text)| (name.into(), text.into())));
    let named = |ending| files.keys().filter(|name| name.ends_with(ending)).cloned().collect();
    // Thousands of copies are within the limits, but would only slow the run.
    let scale = files.get("scale").into_iter().flat_map(|lines| lines.lines());
    let scale =
        scale.filter(|line| !line.as_bytes().windows(2).any(|two| two.iter().all(u8::is_ascii_digit)));
    let scale: Vec<Scale> = scale.filter_map(|line| line.parse().ok()).take(3).collect();
    let vips = Vec::from_iter(scale.iter().skip(1).map(|scale| scale.name().to_owned()));
    let inputs = Inputs { templates: named(".part"), environments: named(".env"), scale, vips };

    let mut diagnostics = Vec::new();
    if !inputs.scale.is_empty() {
        print(&files, &inputs, &mut diagnostics);
    }
    deploy(&files, &inputs, &mut diagnostics);
    // The command line cuts the text at each place.
    for place in diagnostics.into_iter().filter_map(|diagnostic| diagnostic.place) {
        assert!(files[&place.file].get(place.offset..place.offset + place.len).is_some(), "{place:?}");
    }
});

fn print(files: &Files, inputs: &Inputs, diagnostics: &mut Vec<Diagnostic>) {
    let options = MergeOptions {
        scale: inputs.scale.clone(),
        vips: inputs.vips.clone(),
        hot: files.get("root.part").is_some_and(|text| text.contains("heat_template_version")),
        change_image_params: true,
        master_role: Some("master".into()),
        slave_roles: vec!["slave".into()],
        included_template_dir: None,
    };
    match merge(files, &inputs.templates, &options) {
        Ok(document) => diagnostics.extend_from_slice(document.warnings()),
        Err(errors) => diagnostics.extend(errors.0),
    }
}

fn deploy(files: &Files, inputs: &Inputs, diagnostics: &mut Vec<Diagnostic>) {
    let outcome = Bundle::load(files, inputs).and_then(|bundle| {
        bundle.environment();
        diagnostics.extend_from_slice(bundle.warnings());
        let root = bundle.bind(&BTreeMap::new(), identity())?;
        bundle.within_limits(|| evaluate(&bundle, &root, &[], diagnostics))
    });
    diagnostics.extend(outcome.err().into_iter().flat_map(|errors| errors.0));
}

fn evaluate(bundle: &Bundle, bound: &Bound<'_>, path: &[&str], diagnostics: &mut Vec<Diagnostic>) {
    let _ = (bound.shown(), bound.immutable(), bound.attribute_uses().count());
    let value = |expr, diagnostics: &mut Vec<_>| {
        bound.evaluate(expr, &HalfMade).unwrap_or_else(|error| {
            diagnostics.push(error);
            None
        })
    };
    for (name, resource) in bound.resources() {
        let metadata = resource.metadata.as_ref().and_then(|expr| value(expr, diagnostics));
        let arguments = resource.properties.iter().map(|(name, property)| {
            (name.clone(), Argument { span: property.span, value: value(&property.value, diagnostics) })
        });
        let (span, arguments) = (resource.span, arguments.collect());
        let parent = Parent { span, arguments, metadata, deletion_policy: None, update_policy: None };
        let path = [path, &[name]].concat();
        match bundle.resolve(&resource.type_name, resource.type_span, &path) {
            Ok(Target::Nested(template)) => match bundle.bind_nested(template, parent, identity()) {
                Ok(nested) => nested.iter().for_each(|nested| evaluate(bundle, nested, &path, diagnostics)),
                Err(errors) => diagnostics.extend(errors.0),
            },
            Ok(Target::Builtin(_)) => {}
            Err(error) => diagnostics.push(error),
        }
    }
    for (_, output) in bound.outputs() {
        value(&output.value, diagnostics);
    }
    diagnostics.extend(bound.take_warnings());
}

fn identity() -> Identity {
    Identity { stack_name: "demo".into(), stack_id: "s-1".into(), project: "p".into() }
}

/// Every resource exists, except those whose name starts with `L`, for "later".
struct HalfMade;

impl Resources for HalfMade {
    fn reference(&self, name: &str) -> Option<Value> {
        (!name.starts_with('L')).then(|| name.into())
    }

    fn attribute(&self, name: &str, _: Option<&str>, path: &[Value]) -> Answer {
        self.reference(name).map_or(Answer::Unknown, |_| Answer::at(&json!({"ctlplane": ["é", 1]}), path))
    }
}
