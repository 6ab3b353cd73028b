//! Hard links for many files at once.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::disk_path;
use crate::common::location::{Location, StoreId};

/// Says for each source whether it now has that name in `folder` too. The links survive a power cut.
///
/// A link changes nothing but the folder, so syncing the folder once covers all of them.
pub fn link_into(folder: &Path, sources_and_names: &[(Location, String)]) -> io::Result<Vec<bool>> {
    let new_folders = folder
        .ancestors()
        .take_while(|ancestor| !ancestor.exists())
        .count();
    fs::create_dir_all(folder)?;
    let link = |(source, name): &(Location, String)| {
        let path = disk_path(source);
        let is_file = source.store_id() == StoreId::Local
            && fs::symlink_metadata(&path).is_ok_and(|found| found.is_file());
        is_file && fs::hard_link(&path, folder.join(name)).is_ok()
    };
    let linked = sources_and_names.iter().map(link).collect();
    for changed in folder.ancestors().take(new_folders + 1) {
        File::open(changed)?.sync_all()?;
    }
    Ok(linked)
}
