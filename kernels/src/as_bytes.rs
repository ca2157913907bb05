//! For `#[serde(with)]`: a vector of plain numbers as one run of bytes, in this machine's byte order.

use bytemuck::Pod;
use serde::{Deserializer, Serializer};

/// Writes the values.
pub fn serialize<T: Pod, S: Serializer>(values: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(values))
}

/// Reads them back.
pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    serde_bytes::deserialize(deserializer).map(|bytes: std::borrow::Cow<[u8]>| bytemuck::pod_collect_to_vec(&bytes))
}
