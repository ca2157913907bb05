#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    shardmill::read_text(bytes);
    if let Ok(text) = std::str::from_utf8(bytes) {
        _ = shardmill::Pipeline::parse(text, ".");
    }
});
