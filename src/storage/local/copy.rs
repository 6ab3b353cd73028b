//! Copies a local file durably, without ever replacing an existing one.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

const COMPARISON_CHUNK_BYTES: u64 = 1 << 20;

/// Creates `target` as a hard link to `source` or, if that is not possible, as a verified copy. The
/// target appears atomically, and survives a power failure once this function has returned.
///
/// Returns `false`, and leaves `target` unchanged, if it already exists. Fails unless `source` is a
/// regular file of `size` bytes.
pub fn create_copy(source: &Path, target: &Path, size: u64) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(source)?;
    if !metadata.is_file() || metadata.len() != size {
        return Err(io::Error::other(format!(
            "{} is no longer a file of {size} bytes",
            source.display()
        )));
    }
    let directory = target.parent().unwrap_or(target);
    let new_directories = directory
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    fs::create_dir_all(directory)?;
    match link_or_copy(source, target, directory) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        result => result?,
    }
    // Each new directory has gained an entry, and so has the innermost one that already existed.
    for changed_directory in directory.ancestors().take(new_directories + 1) {
        File::open(changed_directory)?.sync_all()?;
    }
    Ok(true)
}

/// A hard link is preferred, because it takes no time or space and keeps the file's owner. It can
/// fail across file systems, or for a file that belongs to another user.
fn link_or_copy(source: &Path, target: &Path, directory: &Path) -> io::Result<()> {
    match fs::hard_link(source, target) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            let copy = copy_to_temporary_file(source, directory)?;
            copy.persist_noclobber(target)?;
            Ok(())
        }
        result => result,
    }
}

/// Copies `source` to a temporary file in `directory`, syncs that file, and compares the two.
fn copy_to_temporary_file(source: &Path, directory: &Path) -> io::Result<tempfile::NamedTempFile> {
    let copy = tempfile::Builder::new()
        .prefix("lakewarden-restoring-")
        .tempfile_in(directory)?;
    fs::copy(source, &copy)?;
    copy.as_file().sync_all()?;
    let mut source_file = File::open(source)?;
    let mut copy_file = File::open(&copy)?;
    loop {
        let source_chunk = read_chunk(&mut source_file)?;
        let copy_chunk = read_chunk(&mut copy_file)?;
        if source_chunk != copy_chunk {
            return Err(io::Error::other(format!(
                "the copy of {} differs from the original",
                source.display()
            )));
        }
        if source_chunk.is_empty() {
            return Ok(copy);
        }
    }
}

fn read_chunk(file: &mut File) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::new();
    file.take(COMPARISON_CHUNK_BYTES).read_to_end(&mut chunk)?;
    Ok(chunk)
}
