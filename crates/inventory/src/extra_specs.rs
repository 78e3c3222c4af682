//! A Nova flavor's extra specs, as far as they can choose a node.

use serde_json::{Map, Value};
use undercroft_model::{Flavor, parse_flag};

use crate::Hints;
use crate::hints::scalar;

/// Also returns the keys that mean nothing on bare metal, and are ignored.
pub fn flavor_from_extra_specs(
    base: Flavor,
    extra_specs: &Map<String, Value>,
) -> Result<(Flavor, Vec<String>), String> {
    let (mut flavor, mut hints, mut ignored) = (base, Hints::default(), Vec::new());
    let mut class = None;
    for (key, value) in extra_specs {
        let is_zero = scalar(key, value).is_ok_and(|amount| amount == "0");
        match (key.as_str(), key.strip_prefix("resources:CUSTOM_")) {
            ("cpu_arch", _) => flavor.architecture = Some(scalar(key, value)?),
            ("undercroft:kexec", _) => {
                flavor.kexec =
                    parse_flag(&scalar(key, value)?).ok_or_else(|| format!("{key} is true or false"))?;
            }
            // This is how a bare-metal flavor tells Nova that its figures are only for show.
            ("resources:VCPU", _) if is_zero => flavor.cpus = 0,
            ("resources:MEMORY_MB", _) if is_zero => flavor.memory_mb = 0,
            ("resources:DISK_GB", _) if is_zero => flavor.disk_gb = 0,
            (_, Some(name)) if !is_zero => {
                if scalar(key, value)? != "1" || class.replace(name.to_lowercase()).is_some() {
                    return Err(format!("{key}: a server takes one whole node, so ask for 1 of one class"));
                }
            }
            _ if hints.take(key, value)? => {}
            _ => ignored.push(key.clone()),
        }
    }
    flavor.resource_class = class.or(flavor.resource_class);
    flavor.architecture = hints.architecture.or(flavor.architecture);
    flavor.capabilities.extend(hints.capabilities);
    flavor.traits.extend(hints.traits);
    flavor.forbidden_traits.extend(hints.forbidden_traits);
    Ok((flavor, ignored))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_describes_a_hypervisor_is_ignored_and_the_rest_chooses_nodes() {
        let specs = json!({
            "capabilities:profile": "compute", "capabilities:hypervisor_type": "QEMU", "hw:numa_nodes": "2",
            "trait:CUSTOM_SSD": "required", "cpu_arch": "x86_64", "resources:CUSTOM_GOLD_1": 1,
            "resources:VCPU": "0",
        });
        let base = Flavor { cpus: 8, memory_mb: 64, ..Flavor::default() };
        let (flavor, ignored) = flavor_from_extra_specs(base.clone(), specs.as_object().unwrap()).unwrap();
        let expected = json!({
            "memory_mb": 64, "architecture": "x86_64", "resource_class": "gold_1", "traits": ["CUSTOM_SSD"],
            "capabilities": {"profile": "compute"},
        });
        assert_eq!(flavor, serde_json::from_value(expected).unwrap());
        assert_eq!(ignored, ["capabilities:hypervisor_type", "hw:numa_nodes"]);

        let two = json!({"resources:CUSTOM_A": 1, "resources:CUSTOM_B": 1});
        assert!(flavor_from_extra_specs(base, two.as_object().unwrap()).is_err());
    }
}
