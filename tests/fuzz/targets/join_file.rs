#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| clusterwarden::fuzz::join_file(bytes));
