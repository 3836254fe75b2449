#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tailbound::invariants::check(data));
