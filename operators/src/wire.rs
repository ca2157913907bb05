//! Arrow arrays in messages. Between threads they move by pointer; between processes, as Arrow IPC.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use serde::{Deserializer, Serializer, de, ser};

pub(crate) fn serialize<S: Serializer>(arrays: &[ArrayRef], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(&to_ipc(arrays).map_err(ser::Error::custom)?)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ArrayRef>, D::Error> {
    let bytes: Vec<u8> = serde_bytes::deserialize(deserializer)?;
    from_ipc(&bytes).map_err(de::Error::custom)
}

fn to_ipc(arrays: &[ArrayRef]) -> Result<Vec<u8>, ArrowError> {
    if arrays.is_empty() {
        return Ok(Vec::new());
    }
    let batch = RecordBatch::try_from_iter(arrays.iter().map(|array| ("", array.clone())))?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    writer.into_inner()
}

fn from_ipc(bytes: &[u8]) -> Result<Vec<ArrayRef>, ArrowError> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let batch = StreamReader::try_new(bytes, None)?.next().transpose()?;
    Ok(batch.map(|batch| batch.columns().to_vec()).unwrap_or_default())
}
