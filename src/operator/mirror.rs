//! The objects of one kind, indexed so that no lookup grows with the fleet.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, PoisonError, RwLock};

use k8s_openapi::NamespaceResourceScope;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    All,
    /// The Tables or TableClaimSets of a Catalog, or the runs on a Table.
    Under(String),
    /// Unfinished runs that have no place yet.
    Waiting,
    /// Unfinished runs that have one.
    Started,
}

pub trait Watched:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Besides `Group::All`.
    fn groups(&self) -> Vec<Group> {
        Vec::new()
    }

    /// One that is not kept reads as absent.
    fn is_kept(&self) -> bool {
        true
    }
}

/// By group, namespace and name.
type Index<K> = BTreeMap<(Group, String, String), Arc<K>>;

#[derive(Clone)]
pub struct Mirror<K: Watched> {
    pub store: Store<K>,
    index: Arc<RwLock<Index<K>>>,
}

pub struct Feed<K: Watched> {
    writer: Writer<K>,
    mirror: Mirror<K>,
}

pub fn mirror<K: Watched>() -> (Mirror<K>, Feed<K>) {
    let (store, writer) = reflector::store();
    let mirror = Mirror {
        store,
        index: Arc::default(),
    };
    (mirror.clone(), Feed { writer, mirror })
}

fn entries<K: Watched>(object: Arc<K>) -> impl Iterator<Item = ((Group, String, String), Arc<K>)> {
    let groups = object.groups().into_iter().chain([Group::All]);
    groups.map(move |group| {
        (
            (
                group,
                object.namespace().unwrap_or_default(),
                object.name_any(),
            ),
            object.clone(),
        )
    })
}

impl<K: Watched> Feed<K> {
    /// An earlier version that could be decoded must not stand in for it.
    pub fn forget_undecodable(&mut self, event: &Event<DeserializeGuard<K>>) {
        if let Event::Apply(DeserializeGuard(Err(broken)))
        | Event::Delete(DeserializeGuard(Err(broken))) = event
        {
            let (namespace, name) = (
                broken.metadata.namespace.as_deref(),
                broken.metadata.name.as_deref(),
            );
            let name =
                ObjectRef::new(name.unwrap_or_default()).within(namespace.unwrap_or_default());
            if let Some(earlier) = self.mirror.store.get(&name) {
                self.apply(&Event::Delete(earlier.as_ref().clone()));
            }
        }
    }

    pub fn apply(&mut self, event: &Event<K>) {
        // Held throughout, so that whoever has seen a change in the store also finds it in the index.
        let mut index = self
            .mirror
            .index
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        let store = &self.mirror.store;
        match event {
            Event::InitApply(object) if !object.is_kept() => {}
            Event::Init | Event::InitApply(_) => self.writer.apply_watcher_event(event),
            Event::InitDone => {
                index.clear();
                self.writer.apply_watcher_event(event);
                index.extend(store.state().into_iter().flat_map(entries));
            }
            Event::Apply(object) | Event::Delete(object) => {
                let name = ObjectRef::from_obj(object);
                store
                    .get(&name)
                    .into_iter()
                    .flat_map(entries)
                    .for_each(|(key, _)| _ = index.remove(&key));
                match object.is_kept() {
                    true => self.writer.apply_watcher_event(event),
                    false => self
                        .writer
                        .apply_watcher_event(&Event::Delete(object.clone())),
                }
                index.extend(store.get(&name).into_iter().flat_map(entries));
            }
        }
    }
}

impl<K: Watched> Mirror<K> {
    fn find(&self, group: Group, namespace: Option<&str>) -> Vec<Arc<K>> {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        let from = index.range(
            (
                group.clone(),
                namespace.unwrap_or_default().to_owned(),
                String::new(),
            )..,
        );
        let found = from.take_while(|(key, _)| {
            key.0 == group && namespace.is_none_or(|namespace| key.1 == namespace)
        });
        found.map(|(_, object)| object.clone()).collect()
    }

    pub fn has_any(&self, near: &impl Resource, group: Group) -> bool {
        let namespace = near.meta().namespace.clone().unwrap_or_default();
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        let first = index
            .range((group.clone(), namespace.clone(), String::new())..)
            .next();
        first.is_some_and(|(key, _)| key.0 == group && key.1 == namespace)
    }

    pub fn everywhere(&self, group: Group) -> Vec<Arc<K>> {
        self.find(group, None)
    }

    /// In the namespace of `near`, by name.
    pub fn beside(&self, near: &impl Resource, group: Group) -> Vec<Arc<K>> {
        self.find(
            group,
            Some(near.meta().namespace.as_deref().unwrap_or_default()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{LocalRef, Table, TableSpec};

    fn table(namespace: &str, name: &str, catalog: &str) -> Table {
        let mut table = Table::new(
            name,
            TableSpec {
                catalog_ref: LocalRef {
                    name: catalog.into(),
                },
                ..Default::default()
            },
        );
        table.metadata.namespace = Some(namespace.into());
        table
    }

    #[test]
    fn the_index_follows_moves_deletions_and_new_lists() {
        let (tables, mut feed) = mirror::<Table>();
        let under = |catalog: &str| -> Vec<String> {
            tables
                .beside(&table("a", "", ""), Group::Under(catalog.into()))
                .iter()
                .map(|t| t.name_any())
                .collect()
        };
        for (namespace, name, catalog) in [
            ("a", "1", "x"),
            ("a", "2", "x"),
            ("ab", "3", "x"),
            ("a", "1", "y"),
        ] {
            feed.apply(&Event::Apply(table(namespace, name, catalog)));
        }
        assert_eq!(
            (under("x"), under("y")),
            (vec!["2".to_owned()], vec!["1".to_owned()])
        );
        feed.apply(&Event::Delete(table("a", "2", "z")));
        assert_eq!(
            (under("x").len(), tables.everywhere(Group::All).len()),
            (0, 2)
        );

        feed.apply(&Event::Init);
        feed.apply(&Event::InitApply(table("a", "4", "x")));
        assert_eq!(under("y"), ["1"]);
        feed.apply(&Event::InitDone);
        assert_eq!((under("x"), under("y")), (vec!["4".to_owned()], vec![]));
    }
}
