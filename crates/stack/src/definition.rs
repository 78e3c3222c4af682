//! What a stack is made from: as the user gives it, as it is stored, and parsed for evaluation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use undercroft_model::Stack;
use undercroft_template::{Bound, Bundle, Identity, Inputs, Scale, collect_files, has_room};

use crate::Error;
use crate::attributes::Lookup;
use crate::packed::Packed;
use crate::plan::is_shallow;
use crate::record::Records;

/// Template files as the user gave them. Names are looked up in `files`, and never opened.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    pub files: BTreeMap<String, String>,
    /// The files to merge, in order.
    pub templates: Vec<String>,
    /// A later one overrides an earlier one.
    pub environments: Vec<String>,
    /// Each as `NAME=N`.
    pub scale: Vec<String>,
    /// The scaled names that get a virtual address.
    pub vips: Vec<String>,
}

impl Sources {
    fn inputs(&self) -> Result<Inputs, Error> {
        let scale: Result<Vec<Scale>, _> = self.scale.iter().map(|scale| scale.parse()).collect();
        Ok(Inputs {
            templates: self.templates.clone(),
            environments: self.environments.clone(),
            scale: scale.map_err(|error| Error::Refused(error.to_string()))?,
            vips: self.vips.clone(),
        })
    }

    /// These sources with `new` on top: whatever that does not mention stays.
    pub(crate) fn overlaid(mut self, new: Self) -> Result<Self, Error> {
        if !new.templates.is_empty() {
            self.templates.clear();
        }
        self.environments.retain(|name| !new.environments.contains(name));
        // A file that only the old templates read must not stand in for one that the new ones lack.
        let still_read = Inputs { scale: Vec::new(), vips: Vec::new(), ..self.inputs()? };
        self.files = collect_files(&self.files, &still_read)?;

        let rescaled = new.inputs()?.scale;
        let scale = self.inputs()?.scale.into_iter();
        let kept = scale.filter(|old| !rescaled.iter().any(|new| new.name() == old.name()));
        self.scale = kept.map(|scale| scale.to_string()).chain(new.scale).collect();
        self.vips.retain(|name| !new.vips.contains(name));
        self.vips.extend(new.vips);
        self.templates.extend(new.templates);
        self.environments.extend(new.environments);
        self.files.extend(new.files);
        Ok(self)
    }

    /// Takes what does not stay out of an environment's `parameters`.
    pub(crate) fn retain_parameters(&mut self, environment: &str, stays: impl Fn(&String) -> bool) {
        let Some(text) = self.files.get_mut(environment) else { return };
        let Ok(mut tree) = undercroft_yaml::parse(text).map(|root| root.to_json()) else { return };
        if let Some(Value::Object(parameters)) = tree.get_mut("parameters")
            && !parameters.keys().all(&stays)
        {
            parameters.retain(|name, _| stays(name));
            *text = format!("{tree:#}");
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) sources: Sources,
    pub(crate) parameters: BTreeMap<String, Value>,
    /// The values of the parameters that may not change.
    pub(crate) immutable: BTreeMap<String, Value>,
    pub(crate) details: Details,
}

/// Kept as it was worked out, so that showing a stack reads no template.
#[derive(Default, Serialize, Deserialize)]
pub struct Details {
    /// Hidden ones are masked.
    pub parameters: BTreeMap<String, String>,
    pub outputs: Vec<Output>,
    /// Merged and scaled.
    pub template: Packed,
    pub environment: Value,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    pub key: String,
    pub description: Option<String>,
    /// Null while it is not known.
    pub value: Result<Value, String>,
}

pub(crate) struct Blueprint {
    pub(crate) bundle: Bundle,
    pub(crate) parameters: BTreeMap<String, Value>,
    pub(crate) identity: Identity,
}

impl Blueprint {
    pub(crate) fn new(
        sources: &Sources,
        parameters: BTreeMap<String, Value>,
        stack: &Stack,
    ) -> Result<Self, Error> {
        let identity = Identity {
            stack_name: stack.name.clone(),
            stack_id: stack.id.to_string(),
            project: stack.project.clone(),
        };
        Ok(Self { bundle: Bundle::load(&sources.files, &sources.inputs()?)?, parameters, identity })
    }

    pub(crate) fn root(&self) -> Result<Bound<'_>, Error> {
        Ok(self.bundle.bind(&self.parameters, self.identity.clone())?)
    }

    /// With the outputs as they are `planned`, or else as the resources that exist give them.
    pub(crate) fn define(
        &self,
        sources: Sources,
        records: &Records,
        planned: bool,
    ) -> Result<Definition, Error> {
        let root = self.root()?;
        let details = Details {
            parameters: root.shown(),
            outputs: self.bundle.up_to_limits(|| outputs(&root, Lookup { records, prefix: "", planned })),
            template: Packed::of(self.bundle.document()),
            environment: self.bundle.environment(),
        };
        Ok(Definition { sources, parameters: self.parameters.clone(), immutable: root.immutable(), details })
    }
}

pub(crate) fn outputs(root: &Bound, resources: Lookup) -> Vec<Output> {
    let evaluated = root.outputs().map(|(key, output)| {
        let evaluate = || root.evaluate(&output.value, &resources).map(Option::unwrap_or_default);
        let value = match has_room(0, output.value.span()).then(evaluate) {
            None => Err("the outputs before this one have used up the stack's limits".into()),
            Some(Ok(value)) if !is_shallow(&value) => Err("the value nests too deeply".into()),
            Some(value) => value.map_err(|mistake| mistake.message),
        };
        Output { key: key.to_owned(), description: output.description.clone(), value }
    });
    evaluated.collect()
}
