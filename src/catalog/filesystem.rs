//! Hadoop's layout: `<table>/metadata/v<N>.metadata.json`, where the highest `N` is current.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::TryStreamExt;

use super::Catalog;
use super::listing::Contents;
use super::request::{Answer, Protocol, Request, Staged};
use crate::api::TableFormat;
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, digest};
use crate::iceberg::metadata::{hadoop_version, is_metadata_file};
use crate::iceberg::table::{IcebergTable, VERSION_HINT};
use crate::storage::leftovers::is_leftover;
use crate::storage::{Depth, EntryKind, Put, StoreError, Stores};

pub struct FilesystemCatalog {
    pub warehouse: Location,
}

impl FilesystemCatalog {
    fn directory(&self, table: &Identifier) -> Location {
        table
            .levels()
            .fold(self.warehouse.clone(), |parent, level| parent.join(level))
    }
}

#[async_trait]
impl Catalog for FilesystemCatalog {
    async fn check(&self, stores: &Stores) -> Result<(), Error> {
        let warehouse = &self.warehouse;
        let store = stores.holding(warehouse).await?;
        let unreadable = |error: StoreError| error.reading(warehouse);
        if store.has_aliases() {
            store
                .resolve(warehouse)
                .await
                .and_then(|real| real.ok_or(StoreError::NotFound))
                .map_err(unreadable)?;
        }
        store
            .list(warehouse, Depth::Children)
            .try_next()
            .await
            .map(drop)
            .map_err(unreadable)
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        if table.levels().any(|level| level.contains('/')) {
            let advice =
                "has a slash, which a filesystem catalog cannot hold: use spec.location for a path";
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!("spec.identifier: {table} {advice}."),
            ));
        }
        load_directory(&self.directory(table), stores).await
    }

    /// Only a listing shows that a folder is no namespace, but a table.
    async fn list(&self, namespace: &[String], stores: &Stores) -> Result<Contents, Error> {
        let directory = namespace
            .iter()
            .fold(self.warehouse.clone(), |parent, level| parent.join(level));
        let children = stores.children(&directory).await?.into_iter();
        let folders: Vec<String> = children
            .filter(|child| child.kind == EntryKind::Directory)
            .map(|folder| folder.key)
            .collect();
        let has = |name: &str| !namespace.is_empty() && folders.iter().any(|folder| folder == name);
        let table = |format| Contents {
            tables: vec![(namespace.to_vec(), format)],
            ..Default::default()
        };
        if has("_delta_log") {
            return Ok(table(TableFormat::Delta));
        }
        let metadata = if has("metadata") {
            stores.children(&directory.join("metadata")).await?
        } else {
            Vec::new()
        };
        if metadata.iter().any(|file| {
            hadoop_version(&file.key)
                .or_else(|| unknown_version(&file.key))
                .is_some()
        }) {
            return Ok(table(TableFormat::Iceberg));
        }
        // Nothing below another catalog's table, a hidden folder or a partition is ours.
        let is_foreign = metadata.iter().any(|file| is_metadata_file(&file.key));
        let inner = folders
            .into_iter()
            .filter(|name| !is_foreign && !name.starts_with(['_', '.']) && !name.contains('='));
        Ok(Contents {
            namespaces: inner.map(|name| [namespace, &[name]].concat()).collect(),
            ..Default::default()
        })
    }

    fn directory_of(&self, table: &Identifier) -> Option<Location> {
        Some(self.directory(table))
    }

    fn protocol(&self) -> Protocol {
        Protocol::NextVersion
    }

    async fn send(
        &self,
        _table: &Identifier,
        _base: &str,
        request: &Request,
        stores: &Stores,
    ) -> Answer {
        create_version(request, stores).await
    }
}

/// The version in a name such as `v3.gzip.metadata.json` or `v3.metadata.json.zst`, which an engine may have committed
/// with a codec or a spelling that we do not know. Call it only for a name that `hadoop_version` does not accept.
fn unknown_version(name: &str) -> Option<u64> {
    let numbered = name.strip_prefix(['v', 'V']).unwrap_or(name);
    let (number, rest) =
        numbered.split_at(numbered.find(|character: char| !character.is_ascii_digit())?);
    // Without the `v`, digits and a dash begin a UUID or the name of a catalog's metadata file.
    let is_version = numbered.len() < name.len() || rest.starts_with('.');
    let is_metadata = rest.contains("metadata") && !is_leftover(name);
    if is_version && is_metadata {
        number.parse().ok()
    } else {
        None
    }
}

/// Some writers put a file's name in the hint, with or without its extension.
fn is_named_by_hint(name: &str, hint: &str) -> bool {
    is_metadata_file(name)
        && name
            .strip_prefix(hint)
            .is_some_and(|rest| matches!(rest, "" | ".metadata.json"))
}

pub async fn load_directory(directory: &Location, stores: &Stores) -> Result<IcebergTable, Error> {
    let no_authority = |problem: String| {
        Error::new(
            ErrorKind::UnsupportedTable,
            format!("Nothing says which metadata of {directory} is current: {problem}."),
        )
    };
    // The hint is written after the commit, so reading it first means that its version is in the listing.
    let hint_text = read_hint_text(&directory.join(VERSION_HINT), stores).await?;
    let hint: Option<u64> = hint_text.parse().ok();

    let metadata_directory = directory.join("metadata");
    let mut versions: BTreeMap<u64, Vec<Location>> = BTreeMap::new();
    let mut has_other_metadata = false;
    let mut newest_unknown: Option<(u64, String)> = None;
    let mut pages = stores
        .holding(directory)
        .await?
        .list(&metadata_directory, Depth::Children);
    while let Some(page) = pages
        .try_next()
        .await
        .map_err(|error| error.reading(&metadata_directory))?
    {
        for entry in page {
            match hadoop_version(&entry.key) {
                Some(version) => versions
                    .entry(version)
                    .or_default()
                    .push(metadata_directory.join(&entry.key)),
                None if is_named_by_hint(&entry.key, &hint_text) => {
                    return Err(no_authority(format!(
                        "version-hint.text names {}, which is not a version in Hadoop's layout; name the table \
                         through its catalog, or correct the hint",
                        entry.key
                    )));
                }
                None => {
                    has_other_metadata |= is_metadata_file(&entry.key);
                    newest_unknown = newest_unknown
                        .max(unknown_version(&entry.key).map(|version| (version, entry.key)));
                }
            }
        }
    }
    if let Some((version, name)) =
        newest_unknown.filter(|(version, _)| Some(version) >= versions.keys().next_back())
    {
        return Err(no_authority(format!(
            "{name} may be the current version, but has a name or codec that Lakewarden does not know; store it as \
             v{version}.metadata.json, or as v{version}.gz.metadata.json if it is gzipped, or move it away if it is no \
             version of this table"
        )));
    }

    let (latest, file) = match versions
        .last_key_value()
        .map(|(version, files)| (*version, files.as_slice()))
    {
        Some((version, [file])) => (version, file.clone()),
        Some((version, _)) => {
            return Err(no_authority(format!(
                "version {version} exists twice; remove the wrong one"
            )));
        }
        None if has_other_metadata => {
            return Err(no_authority(
                "a catalog keeps that; name that catalog, and the table by its identifier"
                    .to_owned(),
            ));
        }
        None => {
            let advice = "Check the Table's identifier or location, and the Catalog's warehouse";
            return Err(Error::new(
                ErrorKind::TableNotFound,
                format!("{metadata_directory} holds no table metadata. {advice}."),
            ));
        }
    };
    if let Some(hint) = hint.filter(|hint| *hint > latest) {
        return Err(no_authority(format!(
            "version-hint.text names version {hint}, but the latest is {latest}; restore that version, or correct the hint"
        )));
    }
    // Java starts at the hint and stops at the first gap, so it needs every version from there on.
    let start = hint
        .filter(|hint| versions.contains_key(hint))
        .unwrap_or(latest);
    if versions.range(start..).count() as u64 - 1 != latest - start {
        return Err(no_authority(format!(
            "a version between the hinted {start} and the latest {latest} is missing; restore it, or correct the hint"
        )));
    }

    let mut table = IcebergTable::read(file, stores).await?;
    let store = stores.holding(directory).await?;
    let is_home = table.location.store_id() == directory.store_id()
        && store
            .real_location(&table.location)
            .await?
            .same_place(&store.real_location(directory).await?);
    if !is_home {
        return Err(no_authority(format!(
            "it describes a table at {}, so this is a copy; point the Table at the original",
            table.location
        )));
    }
    let signposts = versions.split_off(&start).into_values().flatten();
    let under_own_spelling: Vec<Location> = signposts
        .map(|file| table.location.join("metadata").join(file.name()))
        .collect();
    table.signposts.extend(under_own_spelling);
    table.pointer = table
        .location
        .join("metadata")
        .spell(table.metadata_location.name());
    Ok(table)
}

pub fn stored_location(text: &str) -> Result<Location, Error> {
    Location::parse(text).map_err(|error| Error::new(ErrorKind::ReadFailed, error))
}

/// Even a file that is created proves nothing by itself, since its number may have been used and cleaned away.
pub async fn create_version(request: &Request, stores: &Stores) -> Answer {
    match request {
        Request::NextVersion {
            file,
            staged,
            sha256,
            ..
        } => create_from(file, staged, sha256, stores).await,
        Request::DeltaVersion {
            file,
            checkpoint: None,
            ..
        } => file.create(stores).await,
        Request::DeltaVersion {
            file,
            checkpoint: Some(checkpoint),
            ..
        } => {
            let answer = checkpoint.create(stores).await;
            if !matches!(
                async { stores.exists(&stored_location(&checkpoint.location)?).await }.await,
                Ok(true)
            ) {
                return answer;
            }
            // Readers may see the version by its checkpoint, so it can no longer be said to have been turned down.
            Answer::Unclear(file.create(stores).await.to_string())
        }
        _ => Answer::wrong_protocol(),
    }
}

impl Staged {
    async fn create(&self, stores: &Stores) -> Answer {
        create_from(&self.location, &self.staged, &self.sha256, stores).await
    }
}

async fn create_from(file: &str, staged: &str, sha256: &str, stores: &Stores) -> Answer {
    let ready = async {
        let (file, content) = (
            stored_location(file)?,
            stores.read(&stored_location(staged)?).await?,
        );
        if digest::sha256(&content) != sha256 {
            return Err(Error::new(
                ErrorKind::ReadFailed,
                format!("{staged} is not what was staged"),
            ));
        }
        Ok((stores.holding(&file).await?, file, content))
    };
    let (store, location, content) = match ready.await {
        Ok(ready) => ready,
        Err(failure) => return super::metastore::unsent(failure),
    };
    match store.put(&location, content, Put::IfAbsentOnce).await {
        Ok(true) => Answer::Unclear(format!("{file} was created")),
        Ok(false) => Answer::Unclear(format!("{file} exists, or is being written")),
        Err(StoreError::NotSent(error)) => Answer::Unsent {
            why: format!("{file}: {error}"),
            is_conflict: false,
        },
        Err(denied @ StoreError::Denied(_)) => Answer::Rejected(format!("{file}: {denied}")),
        Err(error) => Answer::Unclear(format!("{file}: {error}")),
    }
}

/// Points the hint at the version in `file`, unless it is already there or beyond.
pub async fn advance_hint(file: &str, stores: &Stores) -> Result<(), Error> {
    let file = stored_location(file)?;
    let (version, hint) = (
        hadoop_version(file.name()),
        file.join("../..").join(VERSION_HINT),
    );
    if let (Some(version), true) = (version, read_hint(&hint, stores).await? < version) {
        stores.write(&hint, version.to_string().as_bytes()).await?;
        // Hadoop's local file system would reject the new hint by the old one's checksum.
        if stores.holding(&hint).await?.has_aliases() {
            stores
                .discard(&hint.join("../.version-hint.text.crc"))
                .await?;
        }
    }
    Ok(())
}

async fn read_hint(hint: &Location, stores: &Stores) -> Result<Option<u64>, Error> {
    Ok(read_hint_text(hint, stores).await?.parse().ok())
}

/// Returns an empty string if there is no hint.
async fn read_hint_text(hint: &Location, stores: &Stores) -> Result<String, Error> {
    let content = stores.read_if_present(hint).await?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&content).trim().to_owned())
}
