//! CSV.

use super::{assert_notes, facts, import, nodes};

const CLEAN: &str = "name,bmc_address,user,password,mac\n\
                     a,127.0.0.1,user,password,02:00:00:00:00:0a\n\
                     b,https://bmc-b,root,0123,02:00:00:00:00:0b\n";
const EXPECTED: [&str; 2] = [
    "a ipmi://127.0.0.1:623 user password [02:00:00:00:00:0a]",
    "b redfish://bmc-b:443 root 0123 [02:00:00:00:00:0b]",
];

#[test]
fn a_spreadsheets_habits_change_nothing() {
    for file in [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";").replace('\n', "\r\n"),
        CLEAN.replace(',', "\t").replace('\n', "\r"),
        CLEAN.replace(',', ", "),
        format!("\u{feff}sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Rack 4: new machines,,,,\n,,,,\n{}2 machines,,,,", CLEAN.replace('\n', "\n,,,,\n\n")),
        CLEAN.replace("name,bmc_address,user,password,mac", "Host Name,BMC IP,Login,PASSWORD,MAC Address 1"),
        CLEAN.replace("0123", "\"=\"\"0123\"\"\"").replace("02:00:00:00:00:0a", "2:0:0:0:0:A"),
        CLEAN.replace("02:00:00:00:00:0a", "020000-00000A").replace("02:00:00:00:00:0b", "02 00 00 00 00 0b"),
    ] {
        assert_eq!(facts(&file), EXPECTED, "{file}");
    }
}

#[test]
fn the_clearest_column_counts_and_the_others_are_named() {
    let file = "Node,IP,iDRAC IP,iDRAC MAC,Rack,RAM (GB),Disk,MAC 1,MAC 2,User,Password\n\
                a,127.0.1.1,127.0.0.1,02:00:00:00:00:ff,A4,64,2 TB,02:00:00:00:00:01,n/a,u,p\n";
    assert_eq!(facts(file), ["a redfish://127.0.0.1:443 u p [02:00:00:00:00:01]"]);
    assert_notes(&import(file, &[]).report.warnings, &[(1, "\"IP\""), (1, "\"iDRAC MAC\""), (1, "\"Rack\"")]);
    let properties = &nodes(file)[0].settings.properties;
    assert_eq!(
        (properties.memory_mb, properties.local_gb, &properties.rack),
        (Some(65536), Some(2048), &None)
    );
    assert_notes(&import(file.replace("127.0.0.1", ""), &[]).report.problems, &[(2, "address is missing")]);
}

#[test]
fn columns_without_headings_are_tripleos_or_bifrosts() {
    let tripleo = "pxe_ssh,host,u,\"two\nlines\",\nipmi,bmc,user,password,02:00:00:00:00:01,6230";
    assert_eq!(facts(tripleo), ["- ipmi://bmc:6230 user password [02:00:00:00:00:01]"]);
    assert_eq!(import(tripleo, &[]).report.nodes[0].line, 3);
    let bifrost = "02:00:00:00:00:01,u,p,bmc,2,4096,50,Compute,VM,,a,127.0.1.1,,,,\n\
                   02:00:00:00:00:02,u,p,bmc,2,4096,50,Compute,VM,,blade,127.0.1.2,7,0x72,,\n";
    assert_eq!(facts(bifrost), ["a ipmi://bmc:623 u p [02:00:00:00:00:01]"]);
    assert_eq!(import(bifrost, &[]).report.skipped[0].name.as_deref(), Some("blade"));
    assert_notes(
        &import(bifrost.replace("02:00:00:00:00:01", "oops"), &[]).report.problems,
        &[(1, "not a MAC")],
    );
}

#[test]
fn what_a_spreadsheet_has_spoiled_is_refused_with_the_cause() {
    let file = "name;bmc;password;mac;disk (TB)\r\n\r\n\
                a;bmc-a;p;5,254E+11\r\n\
                b;bmc-b;p;20000000001\r\n\
                c;127000001001;p\r\n\
                d;bmc-d;p;;1.920\r\n\
                e;bmc-e;semi;hunter2;02:00:00:00:00:01;1\r\n\
                f,bmc-f,hunter2\r\n\
                g;bmc-g;\"hunter2\r\n\
                h;bmc-h;p\r\n";
    let expected = [
        (3, "scientific notation"),
        (4, "leading zeros"),
        (5, "not an IPv4 address"),
        (6, "whole number"),
        (7, "has 6 cells"),
        (8, "one cell"),
        (9, "never closed"),
    ];
    assert_notes(&import(file, &[]).report.problems, &expected);
    let rounded = import("name,bmc,ram,capabilities\na,b,1.31E+05,profile=db", &[]);
    assert_notes(&rounded.report.problems, &[(2, "scientific notation"), (2, "NAME:VALUE")]);
}

#[test]
fn sizes_are_read_as_vendors_and_lsblk_write_them() {
    for (size, gib) in [("1.92 TB", 1966), ("1,5TB", 1536), ("960G", 960), ("894.3G", 894), ("1,024", 1024)] {
        let read = nodes(format!("name;bmc;disk\na;bmc-a;{size}"));
        assert_eq!(read[0].settings.properties.local_gb, Some(gib), "{size}");
    }
}
