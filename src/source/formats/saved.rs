//! How the built-in readers are sent to another process.

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardmill_base::error::{Error, Result};

use crate::source::reader::Reader;

pub(super) fn save(reader: &impl Serialize) -> Vec<u8> {
    // With no bytes, the other process opens the file itself.
    postcard::to_stdvec(reader).unwrap_or_default()
}

pub(super) fn restore<R: Reader + DeserializeOwned>(saved: &[u8]) -> Result<Box<dyn Reader>> {
    Ok(Box::new(read::<R>(saved)?))
}

pub(super) fn read<R: DeserializeOwned>(saved: &[u8]) -> Result<R> {
    postcard::from_bytes(saved).map_err(Error::internal)
}
