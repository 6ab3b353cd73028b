//! Creates hard links to many local files at once.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::disk_path;
use crate::common::location::{Location, StoreId};

/// Links each source into `directory` under the name that is paired with it, and returns for each
/// source whether that succeeded. Only regular local files are linked.
///
/// The links survive a power failure. A link changes only the directory, so syncing the directory
/// once covers all of them.
pub fn link_into(
    directory: &Path,
    sources_and_names: &[(Location, String)],
) -> io::Result<Vec<bool>> {
    let new_directories = directory
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    fs::create_dir_all(directory)?;
    let mut is_linked = Vec::with_capacity(sources_and_names.len());
    for (source, name) in sources_and_names {
        let path = disk_path(source);
        let is_local_file = source.store_id() == StoreId::Local
            && fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_file());
        is_linked.push(is_local_file && fs::hard_link(&path, directory.join(name)).is_ok());
    }
    for changed_directory in directory.ancestors().take(new_directories + 1) {
        File::open(changed_directory)?.sync_all()?;
    }
    Ok(is_linked)
}
