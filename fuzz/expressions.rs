#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| shardmill::check_expression(text));
