//! Checks the referenced files that are not in the listing. Such a file is missing, is hidden, or
//! is listed under another name because its path leads through a symbolic link.

use futures::{StreamExt, TryStreamExt, stream};

use super::listing::Listing;
use super::referenced::ReferencedSet;
use super::scope::Scope;
use super::versions::ScannedVersions;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::location::{Location, LocationRef, relative_path};
use crate::common::references::Role;
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES};
use crate::iceberg::reader::CONCURRENT_READS;
use crate::storage::Stores;
use crate::storage::spool::Spool;
use crate::table::Table;

const PATHS_PER_BATCH: usize = 1024;

/// Fails if the listing contains none of the table's own files. It is then probably the listing of
/// another directory, or it spells names differently from the metadata. Every referenced file would
/// look orphaned in either case.
pub fn check_listing_shows_table(
    table: &Table,
    scope: &Scope,
    referenced: &ReferencedSet,
    listing: &Listing,
    settings: &DeleteOrphanFilesSettings,
) -> Result<(), Error> {
    let version_file = table.version_file();
    let version_key = scope.key_of(&version_file);
    // A Delta log is hidden, so the listing records only its folder.
    let shows_log = version_key.is_some_and(|key| {
        listing
            .markers
            .iter()
            .any(|log| relative_path(log, key).is_some())
    });
    // A symbolic link is never marked as listed, but `check_and_resolve` has followed each one.
    if referenced.is_any_listed() || shows_log || listing.has_links {
        return Ok(());
    }
    let root = &scope.root;
    let override_hint = if settings.location.is_some() {
        // A directory that the task names, such as a former write path, may contain only garbage.
        if settings.allow_missing_files || !referenced.has_unlisted_files(Role::Head) {
            return Ok(());
        }
        "If the table's files there are lost, set allowMissingFiles: true".to_owned()
    } else {
        // It is fine if the directory is empty, or if the table writes all of its files elsewhere.
        let expects_files = referenced.has_unlisted_files(Role::Head)
            || version_key.is_some_and(|key| !scope.is_hidden(key));
        if !expects_files && (listing.files == 0 || writes_elsewhere(table, root)) {
            return Ok(());
        }
        format!(
            "If the table has no files there and all that is there may be deleted, set location: \
             {root}"
        )
    };
    let message = format!(
        "The listing of {root} holds none of the table's own files, so it cannot show which files \
         are orphans."
    );
    let hint = format!(
        "Check the table's location, and that the Catalog's credentials may list all of it. \
         {override_hint}."
    );
    Err(Error::new(ErrorKind::LiveFilesMissing, message).with_hint(hint))
}

/// Returns true if the table's properties put both its data and its metadata outside `root`.
fn writes_elsewhere(table: &Table, root: &Location) -> bool {
    let is_outside = |property: &str| {
        let path = table
            .properties()
            .get(property)
            .and_then(|path| Location::parse(path).ok());
        path.is_some_and(|path| !root.contains(&path))
    };
    let mut data_paths = PATH_PROPERTIES
        .into_iter()
        .filter(|property| *property != METADATA_PATH);
    is_outside(METADATA_PATH) && data_paths.any(is_outside)
}

/// Fails if a file of a current snapshot is missing, and adds the targets of symbolic links to
/// `referenced`.
///
/// A missing file means that the table is damaged or that this is the wrong store, so the listing
/// cannot be trusted. A referenced path that leads through a link is listed under its real path,
/// which would look like an orphan unless it is added here.
///
/// The set holds only hashes, so the manifests or the log must be read again to get the paths. That
/// is never needed for a healthy table without links.
pub async fn check_and_resolve(
    stores: &Stores,
    versions: &ScannedVersions,
    scope: &Scope,
    referenced: &mut ReferencedSet,
    has_links: bool,
    allow_missing: bool,
) -> Result<(), Error> {
    let may_have_aliases = scope.store.has_symbolic_links()
        && (has_links
            || referenced.has_files_outside()
            || referenced.has_unlisted_files(Role::History));
    if !may_have_aliases && (allow_missing || !referenced.has_unlisted_files(Role::Head)) {
        return Ok(());
    }

    // Each item is a path, and whether the scan fails if that file does not exist.
    let mut unlisted = Spool::<(String, bool)>::default();
    let mut collect = |file: &LocationRef<'_>, role: Role, _size| {
        let key = relative_path(scope.root.path(), &file.path);
        let is_required = key.is_some() && role == Role::Head && !allow_missing;
        if (is_required || may_have_aliases)
            && !key.is_some_and(|key| referenced.was_listed(key))
            && referenced.prefix_matches(file)
        {
            unlisted.push(&(file.path.to_string(), is_required))?;
        }
        Ok(())
    };
    versions.walk_again(stores, &mut collect).await?;

    let real_root = scope.store.canonical_location(&scope.root).await?;
    for batch in unlisted.batches(PATHS_PER_BATCH)? {
        let mut resolved = stream::iter(batch?)
            .map(|(path, is_required)| async move {
                let file = scope.root.with_path(&path);
                let real = scope
                    .store
                    .resolve(&file)
                    .await
                    .map_err(|error| error.to_read_error(&file))?;
                Ok::<_, Error>((file, real, is_required))
            })
            .buffered(CONCURRENT_READS);
        while let Some((file, real, is_required)) = resolved.try_next().await? {
            if real.is_none() && is_required {
                let message = format!(
                    "{file} belongs to a current snapshot but is not in the store, so the table \
                     is damaged or this is the wrong store."
                );
                return Err(Error::new(ErrorKind::LiveFilesMissing, message).with_hint(
                    "Restore what is missing (restoreFiles looks in the trash), or set \
                     allowMissingFiles: true.",
                ));
            }
            // A missing file may be in the trash under its real path, and that copy must be kept.
            let real = match real {
                Some(real) => real,
                None => scope.store.canonical_location(&file).await?,
            };
            if let Some(key) = relative_path(real_root.path(), real.path()) {
                referenced.insert(&scope.root.join(key).as_ref(), Role::Metadata);
            }
        }
    }
    Ok(())
}
