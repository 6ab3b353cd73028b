//! Simulated catalog servers.
//!
//! A server either swaps a metadata pointer, as an SQL catalog does, or applies updates, as a REST
//! catalog does. A filesystem catalog has no server, so the product's own implementation runs on
//! the simulated store.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use super::neighbours::{OTHER_CATALOG, Visibility};
use super::network::{Link, RequestKind};
use super::oracle::array_field;
use super::world::{Actor, Side, World};
use super::{metadata, store};
use crate::api::TableFormat;
use crate::catalog::listing::NamespaceContents;
use crate::catalog::request::{
    CatalogResponse, CommitApi, IdempotencySeed, PointerCatalog, Protocol, UpdateCatalog,
};
use crate::catalog::{Catalog, Connection};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::change::COMMIT_MARKER;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

struct SimulatedCatalog {
    link: Link,
    side: Side,
    protocol: Protocol,
    /// The catalog contains the neighbours with this visibility. With
    /// [`Visibility::SameCatalog`], it also contains the maintained table of its side.
    visibility: Visibility,
}

/// Connects to the catalog of the source or the replica.
pub fn connect(link: &Link, side: Side) -> Connection {
    let protocol = link.world.with(|world| world.table(side).protocol);
    let server: Option<Box<dyn Catalog>> = if protocol == Protocol::NextVersion {
        None
    } else {
        Some(Box::new(SimulatedCatalog {
            link: link.clone(),
            side,
            protocol,
            visibility: Visibility::SameCatalog,
        }))
    };
    let warehouse = Location::parse(side.bucket()).unwrap();
    Connection::simulated(server, warehouse, store::open_stores(link, side))
}

/// Connects to the catalog of the neighbours with [`Visibility::OtherCatalog`].
pub fn connect_to_other_catalog(link: &Link) -> Connection {
    let side = Side::Source;
    let server = SimulatedCatalog {
        link: link.clone(),
        side,
        protocol: Protocol::Swap,
        visibility: Visibility::OtherCatalog,
    };
    let warehouse = Location::parse(side.bucket()).unwrap().join(OTHER_CATALOG);
    let stores = store::open_stores(link, side);
    Connection::simulated(Some(Box::new(server)), warehouse, stores)
}

impl SimulatedCatalog {
    /// Requests the current metadata file of each table in the namespace `db`, by table name.
    async fn fetch_entries(&self) -> Result<BTreeMap<String, String>, Error> {
        let side = self.side;
        let visibility = self.visibility;
        let handler = move |world: &mut World| {
            let mut entries = world.neighbours.catalog_entries(side, visibility);
            if visibility == Visibility::SameCatalog
                && let Some(file) = world.current_version_file(side)
            {
                entries.insert("t".to_owned(), file.to_owned());
            }
            entries
        };
        let response = self.link.send(RequestKind::Read, handler).await;
        response.ok_or_else(|| Error::new(ErrorKind::CatalogUnavailable, "No answer."))
    }

    /// Sends a commit request. The catalog may reject it, and the network may inject a fault.
    async fn send_commit(
        &self,
        handler: impl Fn(&mut World) -> CatalogResponse + Send + 'static,
    ) -> CatalogResponse {
        let world = &self.link.world;
        if world.with(|world| world.should_inject_fault("the catalog rejects a commit", 0.03)) {
            // The rejection takes a round trip, but changes nothing.
            self.link.send(RequestKind::Read, |_| ()).await;
            return CatalogResponse::Rejected("403".into());
        }
        let response = self.link.send(RequestKind::Commit, handler).await;
        response.unwrap_or_else(|| CatalogResponse::Inconclusive("no answer".into()))
    }

    /// Points the table at `file` if it is at `base`. Without a base, the table must not exist.
    async fn move_pointer(&self, base: Option<&str>, file: &str) -> CatalogResponse {
        let side = self.side;
        let base = base.map(str::to_owned);
        let file = file.to_owned();
        let handler = move |world: &mut World| {
            if world.current_version_file(side) != base.as_deref() {
                return CatalogResponse::Conflict("the table has changed".into());
            }
            world.commit(side, &file, Actor::Maintainer);
            CatalogResponse::Accepted
        };
        self.send_commit(handler).await
    }
}

/// Handles the commit request of a REST catalog.
///
/// `base` is the metadata file from which the request was planned. A real server does not know it,
/// and only the oracle's checks use it here.
fn handle_rest_commit(world: &mut World, side: Side, base: &str, body: &Value) -> CatalogResponse {
    let meets_requirements = |metadata: &Value| {
        array_field(body, "requirements")
            .iter()
            .all(|requirement| metadata::meets_requirement(metadata, requirement))
    };
    let table = world.table(side);
    if !meets_requirements(&table.metadata) {
        return CatalogResponse::Conflict("a requirement failed".into());
    }
    // The requirements hold now. If a version since the base did not meet them, then the refs have
    // moved and moved back. The product may have seen that version and reported the request as
    // failed. `docs/concepts/safety.md` lists this among the limitations of REST catalogs.
    let refs_moved_back = table
        .version_files
        .iter()
        .zip(&table.metadata_history)
        .skip_while(|(file, _)| *file != base)
        .any(|(_, metadata)| !meets_requirements(metadata));

    let mut updated = table.metadata.clone();
    for update in array_field(body, "updates") {
        if let Err(message) = metadata::apply_update(&mut updated, update) {
            return CatalogResponse::Rejected(message.into());
        }
    }

    // A commit id has the form `<run id>.<attempt>`.
    let commit_id = updated["properties"][COMMIT_MARKER].as_str();
    if refs_moved_back {
        let commit_id = commit_id.unwrap();
        if !world.commits.has_landed(side, commit_id) {
            world.commits.exempt(side, commit_id);
            world.count("exempt REST commits: the refs had moved and moved back");
        }
    } else if side == Side::Source && !world.is_rewrite(&world.table(side).metadata, &updated) {
        let run_id = commit_id.and_then(|id| id.split('.').next());
        world.record_check(world.check_retention(run_id, &world.table(side).metadata, &updated));
    }

    // Java writes no new version for a commit that changes nothing.
    if updated != world.table(side).metadata {
        let (file, content) = world.prepare_metadata_file(side, updated, world.clock.millis());
        world.put(&file, content, Actor::Maintainer);
        world.commit(side, &file, Actor::Maintainer);
    }
    CatalogResponse::Accepted
}

#[async_trait]
impl Catalog for SimulatedCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        Ok(())
    }

    async fn list(
        &self,
        _namespace: &[String],
        _stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        let names = self.fetch_entries().await?.into_keys();
        let tables = names.map(|name| (vec!["db".to_owned(), name], TableFormat::Iceberg));
        Ok(NamespaceContents {
            tables: tables.collect(),
            ..Default::default()
        })
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let mut entries = self.fetch_entries().await?;
        let file = entries.remove(table.levels().last().unwrap());
        let file = file.ok_or_else(|| Error::new(ErrorKind::TableNotFound, "No table."))?;
        IcebergTable::read(Location::parse(&file).unwrap(), stores).await
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        match self.protocol {
            Protocol::Swap => Some(CommitApi::Pointer {
                catalog: self,
                locks: None,
            }),
            Protocol::Update => Some(CommitApi::Update(self)),
            Protocol::NextVersion => None,
        }
    }
}

#[async_trait]
impl PointerCatalog for SimulatedCatalog {
    async fn swap(&self, _table: &Identifier, base: &str, file: &str) -> CatalogResponse {
        self.move_pointer(Some(base), file).await
    }

    async fn register(&self, _table: &Identifier, file: &str, _stores: &Stores) -> CatalogResponse {
        self.move_pointer(None, file).await
    }
}

#[async_trait]
impl UpdateCatalog for SimulatedCatalog {
    async fn update(
        &self,
        _table: &Identifier,
        body: &Value,
        _seed: &IdempotencySeed,
    ) -> CatalogResponse {
        let side = self.side;
        let commit_id = array_field(body, "updates")
            .iter()
            .find_map(|update| update["updates"][COMMIT_MARKER].as_str())
            .unwrap();
        let world = &self.link.world;
        let base = world.with(|world| world.commits.base_of(side, commit_id).to_owned());
        let body = body.clone();
        let handler = move |world: &mut World| handle_rest_commit(world, side, &base, &body);
        self.send_commit(handler).await
    }

    async fn register(
        &self,
        _table: &Identifier,
        file: &str,
        _seed: &IdempotencySeed,
    ) -> CatalogResponse {
        self.move_pointer(None, file).await
    }
}
