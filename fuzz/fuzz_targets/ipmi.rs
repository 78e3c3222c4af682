//! Both ends of RMCP+, and a BMC's records. The first byte chooses the part and the cipher suite.
#![no_main]

use undercroft_ipmi::Suite;
use undercroft_ipmi::fuzzing::{login, replies, requests};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, mut rest)) = bytes.split_first() else { return };
    // Each piece follows its length.
    let mut pieces = std::iter::from_fn(|| {
        let length = usize::from(*rest.split_off_first()?);
        rest.split_off(..length.min(rest.len()))
    });
    let suite = Suite::ALL[usize::from(choice >> 2 & 1)];
    match choice & 3 {
        0 => login(suite, pieces),
        1 => requests(suite, pieces),
        2 => replies(suite, pieces),
        _ => {
            let [record, reading] = [pieces.next(), pieces.next()].map(Option::unwrap_or_default);
            undercroft_bmc::fuzzing::ipmi_record(record, reading);
        }
    }
});
