//! A file's content, in 128 bits.

use std::io::BufRead;
use std::path::Path;

use crate::model::error::{IoContext, Result};

pub(crate) fn digest(path: &Path) -> Result<String> {
    let mut reader = std::io::BufReader::with_capacity(256 << 10, std::fs::File::open(path).doing("read", path)?);
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    loop {
        let bytes = reader.fill_buf().doing("read", path)?;
        if bytes.is_empty() {
            return Ok(format!("{:032x}", hasher.digest128()));
        }
        hasher.update(bytes);
        let read = bytes.len();
        reader.consume(read);
    }
}
