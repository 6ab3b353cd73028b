//! A second name for a local file, which never replaces one and outlives a power cut.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// `false` if something is at `target`.
pub fn create_copy(source: &Path, target: &Path, size: u64) -> io::Result<bool> {
    let found = fs::symlink_metadata(source)?;
    if !found.is_file() || found.len() != size {
        return Err(io::Error::other(format!(
            "{} is no longer a file of {size} bytes",
            source.display()
        )));
    }
    let folder = target.parent().unwrap_or(target);
    let new_folders = folder
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    fs::create_dir_all(folder)?;
    // A link takes no time or space, and keeps the owner. Across file systems, or for another's file, there is none.
    let created = fs::hard_link(source, target).or_else(|error| match error.kind() {
        ErrorKind::AlreadyExists => Err(error),
        _ => copy_bytes(source, folder)?
            .persist_noclobber(target)
            .map(drop)
            .map_err(|failed| failed.error),
    });
    if created
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    {
        return Ok(false);
    }
    created?;
    folder
        .ancestors()
        .take(new_folders + 1)
        .try_for_each(|changed| File::open(changed)?.sync_all())?;
    Ok(true)
}

fn copy_bytes(source: &Path, folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    let copy = tempfile::Builder::new()
        .prefix("lakewarden-restoring-")
        .tempfile_in(folder)?;
    fs::copy(source, &copy)?;
    copy.as_file().sync_all()?;
    let mut files = [File::open(source)?, File::open(&copy)?];
    loop {
        let mut parts = [Vec::new(), Vec::new()];
        for (file, part) in files.iter_mut().zip(&mut parts) {
            file.take(1 << 20).read_to_end(part)?;
        }
        if parts[0] != parts[1] {
            return Err(io::Error::other(format!(
                "the copy of {} differs from it",
                source.display()
            )));
        }
        if parts[0].is_empty() {
            return Ok(copy);
        }
    }
}
