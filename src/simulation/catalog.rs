//! Catalogs that swap a pointer, as SQL does, or apply updates, as REST does. Hadoop's layout is the product's own.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use super::neighbours::{OTHER_CATALOG, Visibility};
use super::network::{Call, Link};
use super::oracle::items;
use super::world::{Actor, Side, World};
use super::{metadata, store};
use crate::api::TableFormat;
use crate::catalog::listing::Contents;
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

struct Server {
    link: Link,
    side: Side,
    protocol: Protocol,
    /// Which neighbours it holds. The catalog of the listed ones holds the maintained table too.
    neighbours: Visibility,
}

pub fn connect(link: &Link, side: Side) -> Connection {
    let protocol = link.world.with(|world| world.table(side).protocol);
    let server: Box<dyn Catalog> = Box::new(Server {
        link: link.clone(),
        side,
        protocol,
        neighbours: Visibility::Listed,
    });
    let warehouse = Location::parse(side.bucket()).unwrap();
    Connection::simulated(
        (protocol != Protocol::NextVersion).then_some(server),
        warehouse,
        store::stores(link, side),
    )
}

/// The catalog of the neighbours that are declared as Tables.
pub fn connect_other(link: &Link) -> Connection {
    let side = Side::Source;
    let server = Server {
        link: link.clone(),
        side,
        protocol: Protocol::Swap,
        neighbours: Visibility::Declared,
    };
    let warehouse = Location::parse(side.bucket()).unwrap().join(OTHER_CATALOG);
    Connection::simulated(Some(Box::new(server)), warehouse, store::stores(link, side))
}

impl Server {
    /// The current metadata file of each table in the namespace `db`.
    async fn entries(&self) -> Result<BTreeMap<String, String>, Error> {
        let side = self.side;
        let neighbours = self.neighbours;
        let read = move |world: &mut World| {
            let mut entries = world.neighbours.entries(side, neighbours);
            let maintained = world
                .current(side)
                .filter(|_| neighbours == Visibility::Listed);
            entries.extend(maintained.map(|file| ("t".to_owned(), file.to_owned())));
            entries
        };
        self.link
            .call(Call::Read, read)
            .await
            .ok_or_else(|| Error::new(ErrorKind::CatalogUnavailable, "No answer."))
    }
}

fn update(world: &mut World, side: Side, base: &str, body: &Value) -> CatalogResponse {
    let holds = |version: &Value| {
        items(body, "requirements")
            .iter()
            .all(|asked| metadata::holds(asked, version))
    };
    let table = world.table(side);
    if !holds(&table.metadata) {
        return CatalogResponse::Conflict("a requirement failed".into());
    }
    let mut since = table
        .versions
        .iter()
        .zip(&table.history)
        .skip_while(|(file, _)| *file != base);
    let refs_came_back = since.any(|(_, version)| !holds(version));
    let mut next = table.metadata.clone();
    if let Err(refusal) = items(body, "updates")
        .iter()
        .try_for_each(|update| metadata::apply(update, &mut next))
    {
        return CatalogResponse::Rejected(refusal.into());
    }
    // The one false status that docs/concepts/safety.md admits to.
    if refs_came_back
        && world
            .commits
            .excuse(side, next["properties"][COMMIT_MARKER].as_str().unwrap())
    {
        world.count("excused: a REST request landed first after every ref had moved and come back");
    }
    if side == Side::Source && !refs_came_back {
        let run = next["properties"][COMMIT_MARKER]
            .as_str()
            .and_then(|marker| marker.split('.').next());
        world.require(world.check_retention(run, &world.table(side).metadata, &next));
    }
    // Java writes no version for a commit that changes nothing.
    if next != world.table(side).metadata {
        let (file, content) = world.next_version(side, next, world.clock.millis());
        world.put(&file, content, Actor::Maintainer);
        world.commit(side, &file, Actor::Maintainer);
    }
    CatalogResponse::Accepted
}

#[async_trait]
impl Catalog for Server {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        Ok(())
    }

    async fn list(&self, _namespace: &[String], _stores: &Stores) -> Result<Contents, Error> {
        let names = self.entries().await?.into_keys();
        let tables = names.map(|name| (vec!["db".to_owned(), name], TableFormat::Iceberg));
        Ok(Contents {
            tables: tables.collect(),
            ..Default::default()
        })
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let file = self.entries().await?.remove(table.levels().last().unwrap());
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

impl Server {
    /// Sends a commit request, which the catalog may reject and the network may disturb.
    async fn send_commit(
        &self,
        handler: impl Fn(&mut World) -> CatalogResponse + Send + 'static,
    ) -> CatalogResponse {
        let world = &self.link.world;
        if world.with(|world| world.strikes("a commit is turned down", 0.03)) {
            // The rejection takes a round trip, but changes nothing.
            self.link.call(Call::Read, |_| ()).await;
            return CatalogResponse::Rejected("403".into());
        }
        let response = self.link.call(Call::Commit, handler).await;
        response.unwrap_or_else(|| CatalogResponse::Inconclusive("no answer".into()))
    }

    /// Points the table at `file` if it is at `base`. Without a base, the table must not exist.
    async fn move_pointer(&self, base: Option<&str>, file: &str) -> CatalogResponse {
        let side = self.side;
        let base = base.map(str::to_owned);
        let file = file.to_owned();
        let handler = move |world: &mut World| {
            if world.current(side) != base.as_deref() {
                return CatalogResponse::Conflict("the table has changed".into());
            }
            world.commit(side, &file, Actor::Maintainer);
            CatalogResponse::Accepted
        };
        self.send_commit(handler).await
    }
}

#[async_trait]
impl PointerCatalog for Server {
    async fn swap(&self, _table: &Identifier, base: &str, file: &str) -> CatalogResponse {
        self.move_pointer(Some(base), file).await
    }

    async fn register(&self, _table: &Identifier, file: &str, _stores: &Stores) -> CatalogResponse {
        self.move_pointer(None, file).await
    }
}

#[async_trait]
impl UpdateCatalog for Server {
    async fn update(
        &self,
        _table: &Identifier,
        body: &Value,
        _seed: &IdempotencySeed,
    ) -> CatalogResponse {
        let side = self.side;
        let marker = items(body, "updates")
            .iter()
            .find_map(|update| update["updates"][COMMIT_MARKER].as_str())
            .unwrap();
        let world = &self.link.world;
        let base = world.with(|world| world.commits.base_of(side, marker).to_owned());
        let body = body.clone();
        let handler = move |world: &mut World| update(world, side, &base, &body);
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
