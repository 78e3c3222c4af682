//! The entry that a partition's boot loader would choose: GRUB's first, or one of the Boot Loader Specification's.
//! Where that takes more than reading, this refuses, and the loader itself is left to it. No IO.

use std::collections::HashMap;

/// A partition is the root file system, or that which is mounted as /boot, or an EFI system partition.
const GRUB_DIRS: [&str; 4] = ["boot/grub", "boot/grub2", "grub", "grub2"];
const ENTRY_DIRS: [&str; 2] = ["loader/entries", "boot/loader/entries"];
/// Distributions put these in every entry. They concern the splash screen, or are set only on a running system.
const DISPENSABLE: [&str; 3] = ["vt_handoff", "tuned_params", "tuned_initrd"];
/// The variables that distributions' scripts take the default from, and that only `grubenv` sets.
const CHOICES: [&str; 2] = ["next_entry", "saved_entry"];
/// With its variables' values. The kernel takes a quarter of this.
const MAX_LINE_BYTES: usize = 8192;

pub(crate) trait Files {
    fn read(&self, path: &str) -> Option<String>;
    fn list(&self, dir: &str) -> Vec<String>;
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub kernel: String,
    pub initrds: Vec<String>,
    pub cmdline: String,
}

/// `None` if the partition names no kernel.
pub(crate) fn default(files: &impl Files) -> Result<Option<Entry>, String> {
    let in_grub = |name: &str| GRUB_DIRS.iter().find_map(|dir| files.read(&format!("{dir}/{name}")));
    let (script, saved) = (in_grub("grub.cfg").unwrap_or_default(), in_grub("grubenv").unwrap_or_default());
    let saved = Saved(saved.lines().filter_map(|line| line.split_once('=')).collect());
    if saved.get("next_entry").is_some() {
        return Err("GRUB is set to boot another entry once".into());
    }
    let uses_entries = commands(&script).any(|(command, _)| command == "blscfg");
    match if uses_entries { None } else { first_in_script(&script, &saved)? } {
        None => listed(files, &saved),
        entry => Ok(entry),
    }
}

/// Each line's first word, and the rest.
fn commands(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().map(str::trim);
    lines.map(|line| {
        line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()))
    })
}

fn first_in_script(script: &str, saved: &Saved) -> Result<Option<Entry>, String> {
    let mut commands = commands(script);
    let mut other_default = None;
    let words = loop {
        match commands.next() {
            None => return Ok(None),
            Some(("linux" | "linux16" | "linuxefi", rest)) => break saved.words(rest)?,
            Some((command @ ("multiboot" | "multiboot2" | "chainloader"), _)) => {
                return Err(format!("GRUB's first entry uses {command}"));
            }
            Some(("set", setting) | (setting, _)) => {
                let value = setting.strip_prefix("default=").and_then(|value| saved.choice(value));
                other_default = other_default.or(value.filter(|value| *value != "0"));
            }
        }
    };
    if let Some(other) = other_default {
        return Err(format!("GRUB's default is {other}, and not its first entry"));
    }
    let mut rest = commands.take_while(|(command, _)| *command != "}" && !command.starts_with("linux"));
    let initrds = rest.find(|(command, _)| command.starts_with("initrd")).map_or("", |(_, paths)| paths);
    let kernel = words.first().ok_or("GRUB's first entry names no kernel")?.clone();
    Ok(Some(Entry {
        kernel,
        initrds: saved.words(initrds)?,
        cmdline: format!("BOOT_IMAGE={}", join(&words)),
    }))
}

/// The one that is named as the default, or else the only one. Loaders differ in how they order several.
fn listed(files: &impl Files, saved: &Saved) -> Result<Option<Entry>, String> {
    let listing = ENTRY_DIRS.iter().flat_map(|dir| files.list(dir).into_iter().map(move |name| (dir, name)));
    let mut found =
        Vec::from_iter(listing.filter(|(_, name)| name.ends_with(".conf") && !name.contains("rescue")));
    let settings = files.read("loader/loader.conf").unwrap_or_default();
    let named = commands(&settings).find(|(key, _)| *key == "default").map(|(_, name)| name);
    let named =
        named.or(saved.get("saved_entry")).map(|name| format!("{}.conf", name.trim_end_matches(".conf")));
    if found.len() > 1 {
        found.retain(|(_, name)| Some(name) == named.as_ref());
        if found.len() != 1 {
            return Err("it has several, and names none of them as its default".into());
        }
    }
    let Some((dir, name)) = found.pop() else { return Ok(None) };
    let text = files.read(&format!("{dir}/{name}")).ok_or_else(|| format!("{name} cannot be read"))?;
    let values = |wanted: &str| {
        let lines = commands(&text).filter(|(key, _)| *key == wanted).map(|(_, value)| value);
        saved.words(&Vec::from_iter(lines).join(" "))
    };
    let kernel = values("linux")?.pop().ok_or_else(|| format!("{name} names no kernel"))?;
    Ok(Some(Entry { kernel, initrds: values("initrd")?, cmdline: join(&values("options")?) }))
}

/// The kernel knows only double quotes.
fn join(words: &[String]) -> String {
    let quoted =
        words.iter().map(|word| if word.contains(' ') { format!("\"{word}\"") } else { word.clone() });
    Vec::from_iter(quoted).join(" ")
}

fn variable(word: &str) -> Option<&str> {
    Some(word.strip_prefix('$')?.trim_matches(['{', '}']))
}

/// GRUB's environment block.
struct Saved<'a>(HashMap<&'a str, &'a str>);

impl<'a> Saved<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).copied().filter(|value| !value.is_empty())
    }

    /// The entry that a value of `default` stands for, if any.
    fn choice(&self, value: &'a str) -> Option<&'a str> {
        let value = value.trim_matches('"');
        variable(value).filter(|name| CHOICES.contains(name)).map_or(Some(value), |name| self.get(name))
    }

    /// With the variables that stand for whole words replaced.
    fn words(&self, text: &str) -> Result<Vec<String>, String> {
        let mut room = MAX_LINE_BYTES;
        let mut split = |text: &str| {
            room = room.checked_sub(text.len()).ok_or("its entry has too long a line")?;
            shlex::split(text).ok_or_else(|| format!("{text:?} has an open quote"))
        };
        let mut words = Vec::new();
        for word in split(text)? {
            match variable(&word).map(|name| (name, self.get(name))) {
                Some((_, Some(value))) => words.extend(split(value)?),
                Some((name, None)) if DISPENSABLE.contains(&name) => {}
                _ if word.contains('$') => return Err(format!("only the loader can tell what {word} is")),
                _ => words.push(word),
            }
        }
        Ok(words)
    }
}

/// Pairs of a path and its content.
#[cfg(any(test, feature = "fuzzing"))]
impl<const N: usize> Files for [(&str, &str); N] {
    fn read(&self, path: &str) -> Option<String> {
        self.iter().find(|(own, _)| *own == path).map(|(_, content)| (*content).to_owned())
    }

    fn list(&self, dir: &str) -> Vec<String> {
        self.iter()
            .filter_map(|(path, _)| Some(path.strip_prefix(dir)?.strip_prefix('/')?.to_owned()))
            .collect()
    }
}

#[cfg(feature = "fuzzing")]
pub fn fuzz(text: &str) {
    for path in ["grub/grub.cfg", "loader/entries/a.conf"] {
        let _ = default(&[(path, text), ("grub/grubenv", text), ("loader/loader.conf", text)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MENU: &str = "if [ \"${next_entry}\" ] ; then\n set default=\"${next_entry}\"\nelse\n set default=\"0\"\nfi\n\
        menuentry 'Linux' {\n\tlinux\t/boot/vmlinuz-6 root=UUID=1 ro 'acpi_osi=A B' $vt_handoff\n\techo 'Loading'\n\
        \tinitrd\t/boot/ucode /boot/initrd-6\n}\nmenuentry 'Old' {\n linux /boot/vmlinuz-5\n initrd /boot/initrd-5\n}\n";
    const LISTED: &str =
        "title Linux\nlinux /vmlinuz-6\ninitrd /initrd-6 $tuned_initrd\noptions $kernelopts\noptions quiet\n";

    fn entry(kernel: &str, initrds: &[&str], cmdline: &str) -> Result<Option<Entry>, String> {
        let initrds = initrds.iter().map(|path| (*path).to_owned()).collect();
        Ok(Some(Entry { kernel: kernel.into(), initrds, cmdline: cmdline.into() }))
    }

    #[test]
    fn grubs_first_entry_is_taken_with_its_own_initrds() {
        let cmdline = "BOOT_IMAGE=/boot/vmlinuz-6 root=UUID=1 ro \"acpi_osi=A B\"";
        let found = default(&[("boot/grub/grub.cfg", MENU)]);
        assert_eq!(found, entry("/boot/vmlinuz-6", &["/boot/ucode", "/boot/initrd-6"], cmdline));
        let bare = MENU.replacen("\tinitrd", "#", 1);
        assert_eq!(default(&[("grub/grub.cfg", &*bare)]), entry("/boot/vmlinuz-6", &[], cmdline));
        assert_eq!(default(&[("boot/grub/grub.cfg", "configfile $prefix/grub.cfg\n")]), Ok(None));
    }

    #[test]
    fn a_listed_entry_is_taken_if_it_is_named_or_the_only_one() {
        let (script, saved) = (("grub2/grub.cfg", "blscfg\nlinux /other\n"), "kernelopts=root=/dev/a ro\n");
        let (six, rescue) = (("loader/entries/6.conf", LISTED), ("loader/entries/0-rescue.conf", ""));
        let expected = entry("/vmlinuz-6", &["/initrd-6"], "root=/dev/a ro quiet");
        assert_eq!(default(&[script, ("grub2/grubenv", saved), six, rescue]), expected);

        let with_seven =
            |saved| default(&[script, ("grub2/grubenv", saved), six, ("loader/entries/7.conf", "")]);
        assert!(with_seven(saved).unwrap_err().contains("several"));
        assert_eq!(with_seven(&format!("{saved}saved_entry=6\n")), expected);
    }

    #[test]
    fn what_only_the_loader_could_decide_is_refused() {
        for (script, saved, why) in [
            (MENU.replace("\"0\"", "2"), "", "default is 2"),
            (MENU.replace("\"0\"", "\"${saved_entry}\""), "saved_entry=Old", "default is Old"),
            (format!("default=1\n{MENU}"), "", "default is 1"),
            (format!("set x=1\nset default=$x\n{MENU}"), "", "default is $x"),
            (format!("linux {}", "$a ".repeat(2000)), "a=12345", "too long"),
            (MENU.into(), "next_entry=1", "once"),
            (MENU.replace("UUID=1", "$found"), "", "root=$found"),
            (format!("multiboot2 /xen\n{MENU}"), "", "multiboot2"),
        ] {
            let refusal = default(&[("grub/grub.cfg", &*script), ("grub/grubenv", saved)]).unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
