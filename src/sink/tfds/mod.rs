//! The formats of TensorFlow Datasets.

pub(super) mod array_record;
mod example;
mod features;
pub(crate) mod info;
pub(crate) mod key;
pub(crate) mod names;
pub(super) mod tfrecord;
#[cfg(test)]
mod vectors;

pub(crate) use self::example::Examples;
pub(super) use self::features::check_columns;
