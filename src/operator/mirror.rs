//! The cached objects of one kind, with an index that keeps lookups fast in a large fleet.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, PoisonError, RwLock};

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

/// A set of objects that can be listed without reading the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    All,
    /// The Tables or TableClaimSets of the named Catalog, or the runs on the named Table.
    Parent(String),
    /// Unfinished runs that do not have a slot yet.
    Waiting,
    /// Unfinished runs that have a slot.
    Started,
}

/// Whether the kind `K` is namespaced or cluster-scoped.
pub trait Scope<K> {
    /// Returns the API for one namespace, or for the whole cluster.
    fn api(client: Client, namespace: Option<&str>) -> Api<K>;

    /// Returns the same API for a watch, which must survive an object that it cannot decode.
    fn guarded_api(client: Client, namespace: Option<&str>) -> Api<DeserializeGuard<K>>;
}

impl<K: Resource<DynamicType = (), Scope = Self>> Scope<K> for NamespaceResourceScope {
    fn api(client: Client, namespace: Option<&str>) -> Api<K> {
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    fn guarded_api(client: Client, namespace: Option<&str>) -> Api<DeserializeGuard<K>> {
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }
}

impl<K: Resource<DynamicType = (), Scope = Self>> Scope<K> for ClusterResourceScope {
    fn api(client: Client, _: Option<&str>) -> Api<K> {
        Api::all(client)
    }

    fn guarded_api(client: Client, _: Option<&str>) -> Api<DeserializeGuard<K>> {
        Api::all(client)
    }
}

/// A kind that the operator reads.
pub trait Watched:
    Resource<DynamicType = (), Scope: Scope<Self>>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Returns the groups that the object belongs to, other than [`Group::All`].
    fn groups(&self) -> Vec<Group> {
        Vec::new()
    }

    /// Returns false if the cache should treat the object as absent.
    fn is_cached(&self) -> bool {
        true
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct IndexKey {
    group: Group,
    namespace: String,
    name: String,
}

impl IndexKey {
    /// Returns a key that sorts before every object of this group and namespace.
    fn first(group: &Group, namespace: &str) -> Self {
        Self {
            group: group.clone(),
            namespace: namespace.to_owned(),
            name: String::new(),
        }
    }
}

fn index_entries<K: Watched>(object: Arc<K>) -> impl Iterator<Item = (IndexKey, Arc<K>)> {
    let groups = object.groups().into_iter().chain([Group::All]);
    groups.map(move |group| {
        let key = IndexKey {
            group,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
        };
        (key, object.clone())
    })
}

pub fn namespace_of(object: &impl Resource) -> &str {
    object.meta().namespace.as_deref().unwrap_or_default()
}

/// Returns a reference to the object with this name in the namespace of `peer`.
pub fn reference<K: Watched>(peer: &impl Resource, name: &str) -> ObjectRef<K> {
    let mut reference = ObjectRef::new(name);
    reference.namespace.clone_from(&peer.meta().namespace);
    reference
}

/// The cached objects of one kind. Lists are sorted by namespace and name.
///
/// Lookups take a `peer`, which is any object in the wanted namespace, because no reference between
/// resources may cross a namespace.
#[derive(Clone)]
pub struct Mirror<K: Watched> {
    pub store: Store<K>,
    index: Arc<RwLock<BTreeMap<IndexKey, Arc<K>>>>,
}

impl<K: Watched> Mirror<K> {
    pub fn get(&self, peer: &impl Resource, name: &str) -> Option<Arc<K>> {
        self.store.get(&reference(peer, name))
    }

    pub fn in_namespace(&self, peer: &impl Resource) -> Vec<Arc<K>> {
        self.group_in_namespace(peer, Group::All)
    }

    pub fn group_in_namespace(&self, peer: &impl Resource, group: Group) -> Vec<Arc<K>> {
        self.list(group, Some(namespace_of(peer)))
    }

    pub fn group_in_cluster(&self, group: Group) -> Vec<Arc<K>> {
        self.list(group, None)
    }

    /// Returns the objects of a namespace. Only cluster-scoped resources may need this, because
    /// they have no peers.
    pub fn in_named_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        self.list(Group::All, Some(namespace))
    }

    /// Returns true if the group has a member in the namespace.
    pub fn has_any(&self, namespace: &str, group: Group) -> bool {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        let first = index.range(IndexKey::first(&group, namespace)..).next();
        first.is_some_and(|(key, _)| key.group == group && key.namespace == namespace)
    }

    fn list(&self, group: Group, namespace: Option<&str>) -> Vec<Arc<K>> {
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        index
            .range(IndexKey::first(&group, namespace.unwrap_or_default())..)
            .take_while(|(key, _)| {
                key.group == group && namespace.is_none_or(|namespace| key.namespace == namespace)
            })
            .map(|(_, object)| object.clone())
            .collect()
    }
}

/// Applies the events of a watch to a [`Mirror`].
pub struct MirrorWriter<K: Watched> {
    writer: Writer<K>,
    mirror: Mirror<K>,
}

impl<K: Watched> MirrorWriter<K> {
    pub fn new() -> Self {
        let (store, writer) = reflector::store();
        let mirror = Mirror {
            store,
            index: Arc::default(),
        };
        Self { writer, mirror }
    }

    pub fn mirror(&self) -> Mirror<K> {
        self.mirror.clone()
    }

    /// Completes the mirror of a kind that the operator does not watch.
    pub fn leave_empty(mut self) {
        self.apply(&Event::Init);
        self.apply(&Event::InitDone);
    }

    /// Removes an object whose new version cannot be decoded, so that the operator does not keep
    /// acting on its previous version.
    pub fn remove_if_undecodable(&mut self, event: &Event<DeserializeGuard<K>>) {
        let (Event::Apply(guard) | Event::Delete(guard)) = event else {
            return;
        };
        let Err(invalid) = &guard.0 else {
            return;
        };
        let mut reference = ObjectRef::new(invalid.metadata.name.as_deref().unwrap_or_default());
        reference.namespace.clone_from(&invalid.metadata.namespace);
        if let Some(previous) = self.mirror.store.get(&reference) {
            self.apply(&Event::Delete(previous.as_ref().clone()));
        }
    }

    pub fn apply(&mut self, event: &Event<K>) {
        let Mirror { store, index } = &self.mirror;
        // The index stays locked until the end, so that a reader who has seen a change in the store
        // also finds it in the index.
        let mut index = index.write().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::InitApply(object) if !object.is_cached() => {}
            Event::Init | Event::InitApply(_) => self.writer.apply_watcher_event(event),
            Event::InitDone => {
                index.clear();
                self.writer.apply_watcher_event(event);
                index.extend(store.state().into_iter().flat_map(index_entries));
            }
            Event::Apply(object) | Event::Delete(object) => {
                let reference = ObjectRef::from_obj(object);
                if let Some(previous) = store.get(&reference) {
                    for (key, _) in index_entries(previous) {
                        index.remove(&key);
                    }
                }
                if object.is_cached() {
                    self.writer.apply_watcher_event(event);
                } else {
                    let deletion = Event::Delete(object.clone());
                    self.writer.apply_watcher_event(&deletion);
                }
                if let Some(current) = store.get(&reference) {
                    index.extend(index_entries(current));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Table;

    fn table(namespace: &str, name: &str, catalog: &str) -> Table {
        let mut table = Table::new(name, Default::default());
        table.spec.catalog_ref.name = catalog.into();
        table.metadata.namespace = Some(namespace.into());
        table
    }

    #[test]
    fn the_index_follows_moves_deletions_and_new_lists() {
        let mut writer = MirrorWriter::<Table>::new();
        let tables = writer.mirror();
        let names_in = |catalog: &str| -> Vec<String> {
            let group = Group::Parent(catalog.into());
            let found = tables.group_in_namespace(&table("a", "", ""), group);
            found.iter().map(|table| table.name_any()).collect()
        };
        for (namespace, name, catalog) in [
            ("a", "1", "x"),
            ("a", "2", "x"),
            ("ab", "3", "x"),
            ("a", "1", "y"),
        ] {
            writer.apply(&Event::Apply(table(namespace, name, catalog)));
        }
        assert_eq!(names_in("x"), ["2"]);
        assert_eq!(names_in("y"), ["1"]);

        writer.apply(&Event::Delete(table("a", "2", "z")));
        assert!(names_in("x").is_empty());
        assert_eq!(tables.group_in_cluster(Group::All).len(), 2);

        writer.apply(&Event::Init);
        writer.apply(&Event::InitApply(table("a", "4", "x")));
        assert_eq!(names_in("y"), ["1"]);
        writer.apply(&Event::InitDone);
        assert_eq!(names_in("x"), ["4"]);
        assert!(names_in("y").is_empty());
    }
}
