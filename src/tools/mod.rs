//! Looking at raw datasets: `inspect`, `validate` and `init`.

pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod validate;

use std::path::Path;

use crate::model::error::Result;
use crate::source::{Found, Hints, InputFile, Lister, ReadOptions, open_all};

fn find(inputs: &[String]) -> Result<Vec<Found>> {
    Lister::new(Path::new(""), []).list_all(inputs)
}

fn open(files: &[Found], hints: Hints) -> Vec<Result<InputFile>> {
    let options = ReadOptions::default();
    open_all(&files.iter().map(|file| (file, &options)).collect::<Vec<_>>(), hints)
}
