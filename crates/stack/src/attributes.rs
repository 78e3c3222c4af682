//! The values that templates read from resources.

use std::net::Ipv4Addr;

use serde_json::{Map, Value, json};
use undercroft_model::CTLPLANE;
use undercroft_template::{Answer, Resources};

use crate::error::suggest;
use crate::kinds::Kind;
use crate::record::{Records, Version};
use crate::types::{Outcome, Spec};

/// These hold secrets, or whatever a template or a node put there.
const PRIVATE: &str = "Data SecretAccessKey config curl_cli data endpoint private_key signal token value";
/// Begins an attribute that reaches into a nested stack or a group: `resource.NAME.ATTRIBUTE`.
const INSIDE: &str = "resource.";

impl Version {
    /// The attributes that anyone who can list resources may see.
    pub(crate) fn public_attributes(&self) -> Map<String, Value> {
        if let Some(Spec::Stack { outputs, .. }) = &self.spec {
            let shown = |outcome: &Outcome| {
                if let Outcome::Known(value) = outcome { value.clone() } else { Value::Null }
            };
            return outputs.iter().map(|(key, outcome)| (key.clone(), shown(outcome))).collect();
        }
        let names = self.kind.schema().attributes.split_whitespace();
        let public =
            names.filter(|name| !self.kind.is_container() && !PRIVATE.split(' ').any(|p| p == *name));
        public.map(|name| (name.to_owned(), self.attribute(name).unwrap_or_default())).collect()
    }

    /// Why a template may not ask for this attribute. Only a group's members can tell for a group.
    pub(crate) fn lacks(&self, attribute: &str) -> Option<String> {
        let known: Vec<&str> = match (&self.spec, self.kind) {
            (Some(Spec::Stack { outputs, .. }), _) if !attribute.starts_with(INSIDE) => {
                outputs.keys().map(String::as_str).collect()
            }
            (_, Kind::Nested | Kind::ResourceGroup | Kind::Nothing) => return None,
            (_, kind) => kind.schema().attributes.split_whitespace().collect(),
        };
        (attribute != "show" && !known.contains(&attribute)).then(|| suggest(attribute, known.into_iter()))
    }

    /// What `Ref` gives, once that is known.
    fn reference(&self) -> Option<Value> {
        Some(match (self.kind, &self.spec) {
            (Kind::Handle | Kind::UpdateHandle | Kind::RandomString, _) => self.grant.secret.clone()?.into(),
            (Kind::Flavor | Kind::KeyPair, spec) => spec.as_ref().map(|_| self.name())?.into(),
            (Kind::AccessPolicy, _) => self.label.clone().into(),
            (Kind::Nested, Some(Spec::Stack { arn, outputs })) => match outputs.get("OS::stack_id") {
                Some(Outcome::Known(id)) => id.clone(),
                Some(Outcome::Unknown) => return None,
                _ => arn.clone().into(),
            },
            (Kind::Nested, _) => return None,
            _ => self.id.clone().into(),
        })
    }

    /// `None` while it is not known.
    fn attribute(&self, name: &str) -> Option<Value> {
        let (spec, grant) = (self.spec.as_ref()?, &self.grant);
        let lease = || grant.leases.as_ref()?.first();
        Some(match (name, spec) {
            ("show", _) => {
                let mut all = self.public_attributes();
                all.insert("id".into(), self.id.clone().into());
                all.into()
            }
            ("name", _) if self.unknown.contains("name") => return None,
            ("name", _) => self.name().into(),
            ("status", _) => "ACTIVE".into(),
            ("AvailabilityZone", _) => "nova".into(),
            ("networks", _) => self.by_network(|address, _| json!(address))?,
            ("addresses", _) => self.by_network(|address, port| {
                let mac = grant.home.as_ref().map(|home| home.mac);
                json!({"addr": address, "version": 4, "OS-EXT-IPS-MAC:mac_addr": mac,
                       "OS-EXT-IPS:type": "fixed", "port": port})
            })?,
            ("first_address" | "PrivateIp" | "PublicIp" | "PrivateDnsName" | "PublicDnsName", _) => {
                json!(self.addresses()?.first()?.address)
            }
            ("Data" | "data", _) => grant.data.clone()?.into(),
            ("value", Spec::Value { value }) => value.clone(),
            ("SecretAccessKey" | "value" | "endpoint", _) => grant.secret.clone()?.into(),
            ("token", _) => self.token()?.into(),
            ("signal", _) => json!({"alarm_url": grant.secret.as_ref()?}),
            ("curl_cli", _) => format!(
                "curl -i -X POST -H 'X-Auth-Token: {}' -H 'Content-Type: application/json' \
                 -H 'Accept: application/json' {}",
                self.token()?,
                grant.secret.as_ref()?
            )
            .into(),
            ("UserName", Spec::AccessKey { user, .. }) => user.clone().into(),
            ("config", Spec::Config { text }) => text.clone().into(),
            ("public_key", Spec::KeyPair { key, .. }) => key.public_key.clone().into(),
            ("private_key", Spec::KeyPair { private_key, .. }) => {
                private_key.clone().unwrap_or_default().into()
            }
            ("mtu", Spec::Net(net)) => net.mtu.unwrap_or(1500).into(),
            ("cidr", Spec::Subnet(subnet)) => json!(subnet.network.cidr),
            ("gateway_ip", Spec::Subnet(subnet)) => json!(subnet.network.gateway),
            ("allocation_pools", Spec::Subnet(subnet)) => json!(subnet.network.pools),
            ("dns_nameservers", Spec::Subnet(subnet)) => json!(subnet.network.dns),
            ("host_routes", Spec::Subnet(subnet)) => json!(subnet.routes),
            ("network_id", Spec::Subnet(subnet)) => subnet.net.clone().into(),
            ("ip_version", _) => 4.into(),
            ("network_id" | "floating_network_id", _) => lease()?.net.clone().into(),
            ("floating_ip_address", _) => json!(lease()?.address.addr()),
            ("fixed_ips", _) => (grant.leases.as_ref()?.iter())
                .map(|lease| json!({"ip_address": lease.address.addr(), "subnet_id": lease.subnet}))
                .collect(),
            ("subnets", _) => (grant.leases.as_ref()?.iter())
                .map(|lease| json!({"id": lease.subnet, "cidr": lease.address.trunc(), "ip_version": 4}))
                .collect(),
            // The rest repeat a property.
            _ => self.properties.get(name).cloned().unwrap_or_default(),
        })
    }

    /// The secret end of a handle's URL.
    pub(crate) fn token(&self) -> Option<&str> {
        self.grant.secret.as_ref()?.rsplit('/').next()
    }

    /// A server's fixed addresses, those that it asked for first; or a virtual address.
    fn addresses(&self) -> Option<Vec<Address<'_>>> {
        let on_ctlplane = |address| Address { network: CTLPLANE, net: CTLPLANE, port: &self.id, address };
        if self.kind == Kind::VirtualAddress {
            return Some(vec![on_ctlplane(self.leases().first()?.address.addr())]);
        }
        let fixed = self.grant.links.as_ref()?.iter().filter(|link| !link.attachment.floating);
        let asked = fixed.map(|link| Address {
            network: &link.attachment.network,
            net: &link.net,
            port: &link.port,
            address: link.attachment.address.addr(),
        });
        Some(asked.chain([on_ctlplane(self.grant.home.as_ref()?.address)]).collect())
    }

    /// As in Heat, each entry stands under its network's name and under its id.
    fn by_network(&self, entry: impl Fn(Ipv4Addr, &str) -> Value) -> Option<Value> {
        let mut all = indexmap::IndexMap::<&str, Vec<Value>>::new();
        for Address { network, net, port, address } in self.addresses()? {
            for key in [network].into_iter().chain(Some(net).filter(|net| *net != network)) {
                all.entry(key).or_default().push(entry(address, port));
            }
        }
        Some(json!(all))
    }
}

struct Address<'a> {
    network: &'a str,
    net: &'a str,
    port: &'a str,
    address: Ipv4Addr,
}

/// The resources of one template in a stack.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub(crate) records: &'a Records,
    /// The path of the template's resource with a slash, or nothing for the root.
    pub(crate) prefix: &'a str,
    /// Whether to see what is planned, or only what exists.
    pub(crate) planned: bool,
}

impl Lookup<'_> {
    pub(crate) fn version(&self, name: &str) -> Option<&Version> {
        let record =
            self.records.named(&format!("{}{name}", self.prefix)).filter(|record| record.is_live())?;
        if self.planned { record.target() } else { record.current.as_deref() }
    }

    fn reference_at(&self, name: &str, path: &[Value]) -> Answer {
        self.reference(name).map_or(Answer::Unknown, |reference| Answer::at(&reference, path))
    }

    fn all_attributes(&self, name: &str, version: &Version) -> Answer {
        let names: Vec<&str> = match &version.spec {
            Some(Spec::Stack { outputs, .. }) => outputs.keys().map(String::as_str).collect(),
            _ if version.kind == Kind::ResourceGroup => vec!["refs", "refs_map", "removed_rsrc_list"],
            _ => version.kind.schema().attributes.split_whitespace().collect(),
        };
        gather(names, |attribute| self.attribute(name, Some(attribute), &[]), |all| all.into())
    }

    fn of_group(&self, name: &str, members: &[String], attribute: &str, path: &[Value]) -> Answer {
        let members = members.iter().map(String::as_str);
        let list = |all: Map<String, Value>| all.into_values().collect();
        let reference = |member: &str| self.reference_at(&format!("{name}/{member}"), &[]);
        let of = |member: &str, attribute, path| self.attribute(&format!("{name}/{member}"), attribute, path);
        let whole = match (attribute, path) {
            ("refs", _) => gather(members, reference, list),
            ("refs_map", _) => gather(members, reference, Value::from),
            ("InstanceList", _) => gather(
                members,
                |member| of(member, Some("PublicIp"), &[]),
                |all| Vec::from_iter(all.values().filter_map(Value::as_str)).join(",").into(),
            ),
            ("attributes", [Value::String(attribute), path @ ..]) => {
                return gather(members, |member| of(member, Some(attribute), path), Value::from);
            }
            ("attributes", _) => return Answer::Failed("`attributes` needs the name of an attribute".into()),
            _ => return gather(members, |member| of(member, Some(attribute), path), list),
        };
        if let Answer::Known(value) = &whole { Answer::at(value, path) } else { whole }
    }

    fn inside(&self, name: &str, rest: &str, path: &[Value]) -> Answer {
        let (child, attribute) = rest.split_once('.').map_or((rest, None), |(a, b)| (a, Some(b)));
        let child = format!("{name}/{child}");
        match (self.version(&child), attribute, path) {
            (None, ..) => Answer::Failed(format!("there is no resource {child}")),
            (_, None, [Value::String(attribute), path @ ..]) => self.attribute(&child, Some(attribute), path),
            (_, None, _) => self.reference_at(&child, path),
            (_, attribute, _) => self.attribute(&child, attribute, path),
        }
    }
}

/// One value from the answers for all of `names`, or else the gravest thing that stands in its way.
fn gather<'a>(
    names: impl IntoIterator<Item = &'a str>,
    answer: impl Fn(&str) -> Answer,
    combine: impl FnOnce(Map<String, Value>) -> Value,
) -> Answer {
    let (mut all, mut known) = (Map::new(), true);
    for name in names {
        if !undercroft_memory::has_room(0) {
            return Answer::Unknown;
        }
        match answer(name) {
            Answer::Known(value) => drop(all.insert(name.to_owned(), value)),
            Answer::BadPath => drop(all.insert(name.to_owned(), Value::Null)),
            Answer::Unknown => known = false,
            failed @ Answer::Failed(_) => return failed,
        }
    }
    if known { Answer::Known(combine(all)) } else { Answer::Unknown }
}

impl Resources for Lookup<'_> {
    fn reference(&self, name: &str) -> Option<Value> {
        self.version(name)?.reference()
    }

    fn attribute(&self, name: &str, attribute: Option<&str>, path: &[Value]) -> Answer {
        let Some((version, spec)) = self.version(name).and_then(|found| Some((found, found.spec.as_ref()?)))
        else {
            return Answer::Unknown;
        };
        let Some(attribute) = attribute else { return self.all_attributes(name, version) };
        if let Some(help) = version.lacks(attribute) {
            return Answer::Failed(format!("{name} has no attribute {attribute} ({help})"));
        }
        match (spec, attribute.strip_prefix(INSIDE)) {
            _ if version.kind == Kind::Nothing => Answer::Known(Value::Null),
            (Spec::Stack { .. } | Spec::Group { .. }, Some(rest)) => self.inside(name, rest, path),
            (Spec::Stack { outputs, .. }, _) if attribute != "show" => match outputs.get(attribute) {
                Some(Outcome::Known(value)) => Answer::at(value, path),
                Some(Outcome::Failed(why)) => Answer::Failed(format!("output {attribute} of {name}: {why}")),
                _ => Answer::Unknown,
            },
            (Spec::Group { removed, .. }, _) if attribute == "removed_rsrc_list" => {
                Answer::at(&json!(removed), path)
            }
            (Spec::Group { members, .. }, _) => self.of_group(name, members, attribute, path),
            _ => version.attribute(attribute).map_or(Answer::Unknown, |value| Answer::at(&value, path)),
        }
    }
}
