//! A file as a slice.

use std::fs::File;
use std::io;

/// Maps a file that is never changed once it has been written, so that processes share one copy of it in memory.
pub fn map_immutable(file: &File) -> io::Result<impl AsRef<[u8]> + Send + Sync + 'static + use<>> {
    // SAFETY: the mapping is only read, and is sound while nobody writes to the file or shortens it. shardmill maps only
    // its own state files, which it creates, renames and deletes, and never opens for writing again.
    unsafe { memmap2::Mmap::map(file) }
}
