//! Questions about paths that may not exist yet.

use std::path::{Component, Path, PathBuf};

use crate::error::{IoContext, Result};
use crate::remote::{Object, is_url};

/// Whether it is a URL, and no path on a disk.
pub fn is_remote(path: &Path) -> bool {
    path.to_str().is_some_and(is_url)
}

/// The path from the root, which stays right when the working folder changes. A URL is left as it is.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    if is_remote(path) {
        return Ok(path.to_owned());
    }
    std::path::absolute(Path::new(".").join(path)).doing("find", path)
}

/// Whether a path is in a folder, or would be once it has been created.
pub fn lies_in(path: &Path, folder: &Path) -> bool {
    if is_remote(path) || is_remote(folder) {
        let objects = Object::at(path).ok().flatten().zip(Object::at(folder).ok().flatten());
        return objects.is_some_and(|(object, folder)| object.lies_in(&folder));
    }
    let real = |path: &Path| {
        std::path::absolute(path).unwrap_or_default().components().fold(PathBuf::new(), |mut real, part| {
            if part == Component::ParentDir {
                _ = real.pop()
            } else {
                real.push(part)
            }
            real.canonicalize().unwrap_or(real)
        })
    };
    real(path).starts_with(real(folder))
}
