//! Live files that the listing does not hold. Each is missing, hidden, or listed under another name through a link.

use futures::{StreamExt, TryStreamExt, stream};

use super::listing::Listing;
use super::live::LiveSet;
use super::scope::Scope;
use super::versions::ScannedVersions;
use crate::api::DeleteOrphanFilesSpec;
use crate::common::location::{Location, LocationRef, below};
use crate::common::references::Role;
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES};
use crate::iceberg::reader::CONCURRENT_READS;
use crate::storage::Stores;
use crate::storage::spool::Spool;
use crate::table::Table;

/// Fails if the listing holds none of the table's own files. It is then the listing of some other directory, or it
/// spells names differently from the metadata, and every live file would look orphaned.
pub fn check_listing_shows_table(
    table: &Table,
    scope: &Scope,
    live: &LiveSet,
    listing: &Listing,
    spec: &DeleteOrphanFilesSpec,
) -> Result<(), Error> {
    let version_file = table.version_file();
    let version_key = scope.key_of(&version_file);
    // A Delta log is hidden, so the listing notes only its folder.
    let shows_log =
        version_key.is_some_and(|key| listing.markers.iter().any(|log| below(log, key).is_some()));
    // A link is never marked as listed, and `account_for` has followed each one.
    if live.is_any_listed() || shows_log || listing.has_links {
        return Ok(());
    }
    let root = &scope.root;
    let remedy = if spec.location.is_some() {
        // A chosen directory, such as a former write path, may rightly hold nothing but garbage.
        if spec.allow_missing_files || !live.lacks_any(Role::Head) {
            return Ok(());
        }
        "If the table's files there are lost, set allowMissingFiles: true".to_owned()
    } else {
        // Nothing is amiss if the directory is empty, or if the write paths explain why no file is the table's.
        let expects_files =
            live.lacks_any(Role::Head) || version_key.is_some_and(|key| !scope.hides(key));
        if !expects_files && (listing.files == 0 || writes_elsewhere(table, root)) {
            return Ok(());
        }
        format!(
            "If the table has no files there and all that is there may be deleted, set location: {root}"
        )
    };
    Err(Error::new(
        ErrorKind::LiveFilesMissing,
        format!(
            "The listing of {root} holds none of the table's own files, so it cannot show which files are orphans. Check \
         the table's location, and that the Catalog's credentials may list all of it. {remedy}."
        ),
    ))
}

/// Whether the table's properties send both its data and its metadata outside `root`.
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

/// Refuses if a file of a current snapshot is missing, and makes live what a live path leads to through a link.
/// The set holds no names, so this reads the manifests or the log again; a healthy table without links never needs that.
pub async fn account_for(
    stores: &Stores,
    versions: &ScannedVersions,
    scope: &Scope,
    live: &mut LiveSet,
    has_links: bool,
    allow_missing: bool,
) -> Result<(), Error> {
    let may_have_aliases = scope.store.has_aliases()
        && (has_links || live.has_files_outside() || live.lacks_any(Role::History));
    if !may_have_aliases && (allow_missing || !live.lacks_any(Role::Head)) {
        return Ok(());
    }

    let mut unlisted = Spool::<(String, bool)>::default();
    let mut note = |file: &LocationRef<'_>, role: Role, _size| {
        let key = below(scope.root.path(), &file.path);
        let required = key.is_some() && role == Role::Head && !allow_missing;
        if (required || may_have_aliases)
            && !key.is_some_and(|key| live.was_listed(key))
            && live.prefix_matches(file)
        {
            unlisted.push(&(file.path.to_string(), required))?;
        }
        Ok(())
    };
    versions.walk_again(stores, &mut note).await?;

    let real_root = scope.store.real_location(&scope.root).await?;
    for batch in unlisted.batches(1024)? {
        let mut resolved = stream::iter(batch?)
            .map(|(path, required)| async move {
                let file = scope.root.with_path(&path);
                let real = scope
                    .store
                    .resolve(&file)
                    .await
                    .map_err(|error| error.reading(&file))?;
                Ok::<_, Error>((file, real, required))
            })
            .buffered(CONCURRENT_READS);
        while let Some((file, real, required)) = resolved.try_next().await? {
            if real.is_none() && required {
                return Err(Error::new(
                    ErrorKind::LiveFilesMissing,
                    format!(
                        "{file} belongs to a current snapshot but is not in the store, so the table is damaged or this is \
                     the wrong store. Restore what is missing (restoreFiles looks in the trash), or set allowMissingFiles: true."
                    ),
                ));
            }
            // One that is missing may be in the trash under its real name.
            let real = match real {
                Some(real) => real,
                None => scope.store.real_location(&file).await?,
            };
            if let Some(key) = below(real_root.path(), real.path()) {
                live.insert(&scope.root.join(key).as_ref(), Role::Metadata);
            }
        }
    }
    Ok(())
}
