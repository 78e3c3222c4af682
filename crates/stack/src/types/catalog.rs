//! Keys and flavors that a stack adds to the site's.

use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};
use undercroft_model::{Flavor, Key, check_name};
use undercroft_store::Entry;

use super::{Context, Spec};
use crate::given::{Given, Read};
use crate::kinds::Kind;
use crate::record::Version;

pub(super) fn key_pair(given: &Given, context: &Context) -> Read<Spec> {
    given.choice("type", &["ssh"])?;
    let name = given.required("name")?;
    check_free(Kind::KeyPair, &name, context.inventory.map(|site| &site.keys[..]), given, context)?;
    let save = given.flag("save_private_key")?.unwrap_or_default();
    let (public_key, private_key) = match given.text("public_key")? {
        Some(public_key) => (public_key.trim().to_owned(), None),
        None => generated_before(context).map_or_else(|| generate(given), Ok)?,
    };
    let key = Key { name, public_key };
    key.validate().or_else(|why| given.wrong("public_key", &format!("cannot be used: {why}")))?;
    Ok(Spec::KeyPair { key, private_key: private_key.filter(|_| save) })
}

type Pair = (String, Option<String>);

fn generated_before(context: &Context) -> Option<Pair> {
    let was_given = |version: &Version| version.properties.get("public_key").is_some_and(|key| key != "");
    match &context.before.target().filter(|version| !was_given(version))?.spec {
        Some(Spec::KeyPair { key, private_key }) => Some((key.public_key.clone(), private_key.clone())),
        _ => None,
    }
}

fn generate(given: &Given) -> Read<Pair> {
    let make = || -> Result<Pair, Box<dyn std::error::Error>> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        let private = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
        Ok((private.public_key().to_openssh()?, Some(private.to_openssh(LineEnding::LF)?.to_string())))
    };
    make().or_else(|why| given.wrong("public_key", &format!("could not be generated: {why}")))
}

pub(super) fn flavor(given: &Given, context: &Context) -> Read<Flavor> {
    let name = given.text("name")?.unwrap_or_else(|| context.label.to_owned());
    check_free(Kind::Flavor, &name, context.inventory.map(|site| &site.flavors[..]), given, context)?;
    let number = |key| given.number(key, 0..=u32::MAX).map(Option::unwrap_or_default);
    let base = Flavor {
        name,
        cpus: number("vcpus")?,
        memory_mb: number("ram")?,
        disk_gb: number("disk")?,
        ephemeral_gb: number("ephemeral")?,
        ..Flavor::default()
    };
    let (flavor, ignored) =
        undercroft_inventory::flavor_from_extra_specs(base, &given.mapping("extra_specs")?)
            .or_else(|why| given.wrong("extra_specs", &format!("cannot be used: {why}")))?;
    if !ignored.is_empty() {
        let words = format!("has keys with no effect on bare metal: {}", ignored.join(", "));
        context.warn(given, "extra_specs", &words);
    }
    Ok(flavor)
}

fn check_free<T: Entry>(
    kind: Kind,
    name: &str,
    site: Option<&[T]>,
    given: &Given,
    context: &Context,
) -> Read<()> {
    check_name(T::NOUN, name).or_else(|why| given.wrong("name", &format!("cannot be used: {why}")))?;
    let ours = context.before.current.as_deref().is_some_and(|current| current.name() == name);
    let listed = site.unwrap_or_default().iter().any(|entry| entry.name() == name);
    if (listed && !ours) || context.made.entry(kind, name).is_some() {
        return given.wrong("name", &format!("is taken: there is a {} {name} already", T::NOUN));
    }
    Ok(())
}
