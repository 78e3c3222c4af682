//! Templates that pass a limit.

use super::{Oversized, each};

const MEMORY: &[&str] = &["main:", "more than 336 MiB of memory", "several stacks"];
const VALUE: &[&str] = &["main:", "this value takes more than 32 MiB", "split it"];
const NOTHING: &str = "type: OS::Heat::None";

fn hot(sections: &str) -> String {
    format!("heat_template_version: wallaby\n{sections}\n")
}

fn output(expression: &str) -> String {
    hot(&format!("outputs: {{o: {{value: {expression}}}}}"))
}

/// An expression for a text of `mib` MiB.
fn text(mib: usize) -> String {
    let (outer, inner) = ("a".repeat(64 * mib), "b".repeat(16 << 10));
    format!("{{str_replace: {{template: {outer}, params: {{a: {inner}}}}}}}")
}

/// A list in which aliases double `seed` so many times. It defines the anchor `big`.
fn doubled(seed: &str, times: usize) -> String {
    let steps = each(1..times, |n| format!("&a{n} [*a{0}, *a{0}], ", n - 1));
    format!("[&a0 {seed}, {steps}&big [*a{0}, *a{0}]]", times - 1)
}

fn group(count: usize, member: &str) -> String {
    format!("{{type: OS::Heat::ResourceGroup, properties: {{count: {count}, resource_def: {member}}}}}")
}

fn resource(body: &str) -> String {
    hot(&format!("resources: {{r: {body}}}"))
}

/// Those that are refused within a second or two, even by a development build.
pub fn templates() -> Vec<Oversized> {
    let case = Oversized::template;
    let ten = format!("[{}]", each(0..10, |n| format!("'{n}',")));
    let loops = each(0..9, |n| format!("k{n}: {ten},"));
    let one_value = format!("{{type: OS::Heat::Value, properties: {{value: {}}}}}", text(4));
    let includes = |next: &str| format!("resources: {{__include__: {{path: {next}}}}}");
    let nests = |next: usize| resource(&format!("{{type: {next}.yaml}}"));
    let copies = |body: &str| hot(&format!("resources: {{A0: {{{NOTHING}, metadata: {body}}}}}"));
    let commas =
        format!("{{str_replace: {{template: {}, params: {{a: '{}'}}}}}}", "a".repeat(1000), ",".repeat(1000));
    vec![
        case("a large file", "#".repeat(17 << 20), &["main", "larger than 16 MiB"]),
        case(
            "many large files",
            output("[{get_file: 0.txt}, {get_file: 1.txt}]"),
            &["main:2:", "with 1.txt", "16 MiB"],
        )
        .with((0..2).map(|n| (format!("{n}.txt"), "a".repeat(9 << 20)))),
        case(
            "deep lists",
            output(&format!("{}{}", "[".repeat(70), "]".repeat(70))),
            &["main:2:", "more than 64 deep"],
        ),
        case("doubling aliases", output(&doubled("x", 40)), &["main:2:", "aliases written out", "64 MiB"]),
        case("aliases of mappings", output(&doubled("{a: {a: {a: {a: 0}}}}", 16)), VALUE),
        case("repeat", output(&format!("{{repeat: {{for_each: {{{loops}}}, template: x}}}}")), VALUE),
        case("str_replace", output(&text(64)), VALUE),
        case("str_split", output(&format!("{{str_split: [',', {commas}]}}")), VALUE),
        case(
            "a JSON parameter",
            hot(&format!("parameters: {{p: {{type: json, default: '[{}0]'}}}}", "[[0]],".repeat(100_000))),
            VALUE,
        ),
        case(
            "many outputs",
            hot(&format!(
                "outputs:\n  o: &o {{value: {}}}\n{}",
                text(4),
                each(0..200, |n| format!("  o{n}: *o\n"))
            )),
            MEMORY,
        ),
        case(
            "a large group",
            resource(&group(20_001, &format!("{{{NOTHING}}}"))),
            &["main:2:", "count", "20000"],
        ),
        case("a group of large values", resource(&group(20_000, &one_value)), MEMORY),
        case(
            "scales that multiply",
            copies("{l: [B0]}"),
            &["--scale A=9000 --scale B=9000", "128 MiB", "smaller count"],
        )
        .scaled(&["A=9000", "B=9000"]),
        case("an include cycle", includes("other"), &["form a cycle: other -> main -> other"])
            .with([("other".into(), includes("main"))]),
        case("a chain of includes", includes("'0'"), &["includes nest more than 32 deep"])
            .with((0..40).map(|n| (n.to_string(), format!("__include__: {{path: '{}'}}", n + 1)))),
        case("a template in itself", nests(0), &["0.yaml:2:", "contain itself"])
            .with([("0.yaml".into(), nests(0))]),
        case("deep templates", nests(0), &[".yaml:2:", "more than 10 deep"])
            .with((0..12).map(|n| (format!("{n}.yaml"), nests(n + 1))))
            .with([("12.yaml".into(), hot(""))]),
    ]
}

/// Those that take up much of the allowance in small pieces.
pub fn slow_templates() -> Vec<Oversized> {
    let case = Oversized::template;
    let nothing = format!("{{{NOTHING}}}");
    let nested = "{a: {a: {a: {a: 0}}}}";
    let small_values = format!("{{{NOTHING}, properties: {{p: {}}}}}", doubled(nested, 8));
    let names = each(0..2000, |n| format!("d{n}, "));
    let needed = each(0..2000, |n| format!("  d{n}: {nothing}\n"));
    let waiting = group(20_000, &nothing).replacen('{', &format!("{{depends_on: [{names}], "), 1);
    let searches = format!("{{{NOTHING}, metadata: {{m: {{contains: [c, {}]}}}}}}", text(16));
    let references = each(0..6, |n| format!("k{n}: {{get_resource: A0}}, "));
    let scaled = format!("resources:\n  A0: {nothing}\n  A0b: {{{NOTHING}, properties: {{{references}}}}}");
    let patterns =
        each(0..200, |n| format!("  p{n}: {{type: string, constraints: [allowed_pattern: '\\w{{100}}']}}\n"));
    let anchors = output(&format!("[{}]", "&a 0,".repeat(1_900_000)));
    let wide = output(&format!("{{{}}}", each(0..900_000, |n| format!("{n:x}: 0,"))));
    vec![
        case(
            "groups of groups",
            resource(&group(20_000, &group(20_000, &nothing))),
            &["main:2:", "at most 100000 resources"],
        ),
        case("a group of many small values", resource(&group(20_000, &small_values)), MEMORY),
        case("a group with many dependencies", hot(&format!("resources:\n{needed}  g: {waiting}")), MEMORY),
        case(
            "a group of long searches",
            resource(&group(20_000, "{type: 0.yaml}")),
            &["0.yaml:2:", "more than 2 GiB"],
        )
        .with([("0.yaml".into(), resource(&searches))]),
        case("many scaled resources", hot(&scaled), MEMORY).scaled(&["A=50000"]),
        case("a scaled list", output(&format!("[{}]", "A0,".repeat(70))), MEMORY).scaled(&["A=50000"]),
        case("large patterns", hot(&format!("parameters:\n{patterns}")), MEMORY),
        case("many anchors", anchors, MEMORY),
        case("a wide mapping", wide, MEMORY),
    ]
}

/// Only a server with a provisioning network works out which resources each handle reaches.
pub fn many_handles() -> Oversized {
    let handles = group(6000, "{type: OS::Heat::WaitConditionHandle}");
    let waiting = group(6000, &format!("{{{NOTHING}}}")).replacen('{', "{depends_on: handles, ", 1);
    let text = hot(&format!("resources: {{handles: {handles}, waiting: {waiting}}}"));
    Oversized::template("many handles for each member", text, &MEMORY[1..])
}
