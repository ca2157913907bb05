//! Keeps a command to the folder that it was started in, since another thread of its caller may change folders.

use std::path::{MAIN_SEPARATOR, PathBuf};

use shardmill_base::paths::is_remote;

use crate::Error;

/// The working folder at the start of a call.
#[derive(Clone)]
pub struct WorkingFolder {
    /// Empty if the folder has been deleted, which does not matter to absolute paths.
    path: PathBuf,
    /// Whether the caller gave the pipeline or the dataset by a relative path.
    is_used: bool,
}

impl WorkingFolder {
    /// Makes the paths of a pipeline, a dataset or an export absolute. Those in a pipeline start at its file's folder.
    pub fn fix(paths: Vec<&mut PathBuf>) -> Self {
        let is_used = paths.iter().any(|path| path.is_relative() && !is_remote(path));
        let folder = Self { path: std::env::current_dir().unwrap_or_default(), is_used };
        paths.into_iter().for_each(|path| folder.make_absolute(path));
        folder
    }

    /// For the path of an option.
    pub fn make_absolute(&self, path: &mut PathBuf) {
        if !is_remote(path) {
            *path = self.path.join(&*path);
        }
    }

    /// The message with its paths as the caller spelled them, and as the command line would print them.
    pub fn shorten(&self, message: &str) -> String {
        if !self.is_used || self.path.parent().is_none() {
            return message.to_owned();
        }
        let prefix = format!("{}{MAIN_SEPARATOR}", self.path.display());
        let mut pieces = message.split(&prefix);
        let mut short = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let starts_a_path = short.is_empty() || short.ends_with([' ', '\n', '`', '(']);
            if !starts_a_path {
                short += &prefix;
            }
            short += piece;
        }
        short
    }

    /// Likewise an error.
    pub fn shorten_error(&self, error: &Error) -> Error {
        error.clone().respelled(|text| self.shorten(text))
    }
}
