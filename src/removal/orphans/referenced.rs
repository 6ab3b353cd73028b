//! The set of files that the scanned table references. It takes about ten bytes for each file.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use foldhash::fast::FixedState;

use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::location::{Location, LocationRef, normalise, relative_path};
use crate::common::references::{Role, Visit};
use crate::storage::Entry;

/// At least one reference to the path has the scheme and authority of the scanned directory.
const PREFIX_MATCHES: u8 = 1;
/// A snapshot or a retained Delta version references the file.
const IN_SNAPSHOT: u8 = 2;
/// The current version, or the current snapshot of a branch or tag, references the file.
const IN_HEAD: u8 = 4;
/// The listing contains the file.
const LISTED: u8 = 8;

/// The error for a prefix mismatch names at most this many prefixes.
const MAX_OTHER_PREFIXES: usize = 5;

/// Keys are inserted and looked up in batches of this size. A large set does not fit in the
/// processor's caches, and consecutive lookups can overlap their cache misses.
pub const LOOKUP_BATCH_KEYS: usize = 256;

/// Whether the table references a listed file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReferenceStatus {
    Referenced,
    /// The table references the path, but only under another scheme or authority.
    PrefixMismatch,
    Unreferenced,
}

/// The spellings of a scheme, or of an authority, that are equal to that of the scanned directory.
struct Aliases {
    canonical: HashMap<String, String>,
    /// The canonical spelling of the scanned directory's scheme or authority.
    listed: String,
}

impl Aliases {
    fn new(defaults: &[(&str, &str)], declared: &BTreeMap<String, String>, listed: &str) -> Self {
        let pairs = defaults.iter().copied().chain(
            declared
                .iter()
                .map(|(keys, value)| (keys.as_str(), value.as_str())),
        );
        let canonical: HashMap<String, String> = pairs
            .flat_map(|(keys, value)| {
                keys.split(',')
                    .map(|key| (key.trim().to_owned(), value.trim().to_owned()))
            })
            .collect();
        Self {
            listed: canonical
                .get(listed)
                .map_or(listed, String::as_str)
                .to_owned(),
            canonical,
        }
    }

    /// Returns true if a reference has this scheme or authority. As in Iceberg, a reference that
    /// leaves it out matches any.
    fn matches(&self, referenced: &str) -> bool {
        referenced.is_empty()
            || self
                .canonical
                .get(referenced)
                .map_or(referenced, String::as_str)
                .eq_ignore_ascii_case(&self.listed)
    }
}

/// Hashes the keys of one scan for its [`ReferencedSet`].
#[derive(Clone)]
pub struct KeyHasher {
    root: Location,
    state: RandomState,
}

impl KeyHasher {
    fn hash(&self, key: &str) -> [u8; 8] {
        self.state.hash_one(key).to_ne_bytes()
    }

    /// Hashes the key of a listed entry. The key is normalised first, as the paths in the metadata
    /// are.
    pub fn listed(&self, entry: &Entry) -> [u8; 8] {
        let key = entry.key.as_str();
        if !key.starts_with(['/', '.']) && matches!(normalise(key), Cow::Borrowed(_)) {
            return self.hash(key);
        }
        let path = format!("{}/{key}", self.root.path());
        self.hash(relative_path(self.root.path(), &normalise(&path)).unwrap_or(key))
    }
}

/// The referenced files, as 64-bit hashes of their keys with a few flags each.
///
/// A hash collision is safe. It can make an orphan look referenced, but it only adds flags, so it
/// never makes a referenced file look unreferenced. The seed changes with each run, so the next run
/// deletes an orphan that was kept by chance.
pub struct ReferencedSet {
    root: Location,
    schemes: Aliases,
    authorities: Aliases,
    pub hasher: KeyHasher,
    /// The hash is a byte array, because a `u64` would pad each entry from 9 bytes to 16.
    flags: HashMap<[u8; 8], u8, FixedState>,
    /// Some of the prefixes that did not match, for the error message.
    pub other_prefixes: BTreeSet<String>,
    /// Hashes of the full paths of the referenced files outside the scanned directory.
    outside: HashSet<[u8; 8]>,
}

impl ReferencedSet {
    pub fn new(root: &Location, settings: &DeleteOrphanFilesSettings) -> Self {
        let scheme = if root.scheme().is_empty() {
            "file"
        } else {
            root.scheme()
        };
        Self {
            root: root.clone(),
            schemes: Aliases::new(&[("s3n,s3a", "s3")], &settings.equal_schemes, scheme),
            authorities: Aliases::new(&[], &settings.equal_authorities, root.authority()),
            hasher: KeyHasher {
                root: root.clone(),
                state: RandomState::new(),
            },
            flags: HashMap::default(),
            other_prefixes: BTreeSet::new(),
            outside: HashSet::new(),
        }
    }

    fn hash(&self, key: &str) -> [u8; 8] {
        self.hasher.hash(key)
    }

    /// Returns true if `file` is in the scanned store. Two spellings of the same store always
    /// match, whatever `equalSchemes` and `equalAuthorities` say.
    pub fn prefix_matches(&self, file: &LocationRef<'_>) -> bool {
        (self.schemes.matches(file.scheme) && self.authorities.matches(file.authority))
            || file.to_location().store_id() == self.root.store_id()
    }

    pub fn insert(&mut self, file: &LocationRef<'_>, role: Role) {
        Inserter {
            referenced: self,
            pending: Vec::new(),
        }
        .push(file, role);
    }

    /// Returns the hash and the flags to store for a path in the scanned directory. A path outside
    /// it is recorded directly, and gives `None`.
    fn prepare_entry(&mut self, file: &LocationRef<'_>, role: Role) -> Option<([u8; 8], u8)> {
        let Some(key) = relative_path(self.root.path(), &file.path) else {
            self.outside.insert(self.hash(&file.path));
            return None;
        };
        let flags = match role {
            _ if !self.prefix_matches(file) => 0,
            Role::Metadata => PREFIX_MATCHES,
            Role::History => PREFIX_MATCHES | IN_SNAPSHOT,
            Role::Head => PREFIX_MATCHES | IN_SNAPSHOT | IN_HEAD,
        };
        if flags == 0 && self.other_prefixes.len() < MAX_OTHER_PREFIXES {
            self.other_prefixes.insert(format!(
                "{}://{}",
                file.scheme,
                file.authority.rsplit('@').next().unwrap_or_default()
            ));
        }
        Some((self.hash(key), flags))
    }

    /// Returns a visitor that inserts files in batches. The last batch is inserted when the visitor
    /// is dropped.
    pub fn inserter(&mut self) -> impl Visit {
        let mut inserter = Inserter {
            referenced: self,
            pending: Vec::new(),
        };
        move |file: &LocationRef<'_>, role, _size| {
            inserter.push(file, role);
            Ok(())
        }
    }

    pub fn has_files_outside(&self) -> bool {
        !self.outside.is_empty()
    }

    /// Returns true if the table references a file with this path, in any store, whether or not it
    /// is in the scanned directory.
    pub fn has_path_of(&self, file: &Location) -> bool {
        match relative_path(self.root.path(), file.path()) {
            Some(key) => self.flags.contains_key(&self.hash(key)),
            None => self.outside.contains(&self.hash(file.path())),
        }
    }

    pub fn status(&self, entry: &Entry) -> ReferenceStatus {
        match self.flags.get(&self.hasher.listed(entry)) {
            None => ReferenceStatus::Unreferenced,
            Some(flags) if flags & PREFIX_MATCHES == 0 => ReferenceStatus::PrefixMismatch,
            Some(_) => ReferenceStatus::Referenced,
        }
    }

    /// Records that the listing contains this file. Returns true if the table references it under a
    /// matching prefix.
    pub fn mark_listed(&mut self, hash: [u8; 8]) -> bool {
        self.flags.get_mut(&hash).is_some_and(|flags| {
            *flags |= LISTED;
            *flags & PREFIX_MATCHES != 0
        })
    }

    pub fn was_listed(&self, key: &str) -> bool {
        self.flags
            .get(&self.hash(key))
            .is_some_and(|flags| flags & LISTED != 0)
    }

    /// Returns true if the listing contains any file whose path the table references.
    pub fn is_any_listed(&self) -> bool {
        self.flags.values().any(|flags| flags & LISTED != 0)
    }

    /// Returns true if a file of a snapshot is missing from the listing. With [`Role::Head`] only
    /// the current snapshots count, and with any other role all of them do.
    pub fn has_unlisted_files(&self, role: Role) -> bool {
        let required_flag = if role == Role::Head {
            IN_HEAD
        } else {
            IN_SNAPSHOT
        };
        self.flags
            .values()
            .any(|flags| flags & (required_flag | LISTED) == required_flag)
    }
}

/// Inserts keys in batches. It borrows the set mutably until it is dropped, so no lookup can miss a
/// key that is still pending.
struct Inserter<'a> {
    referenced: &'a mut ReferencedSet,
    pending: Vec<([u8; 8], u8)>,
}

impl Inserter<'_> {
    fn push(&mut self, file: &LocationRef<'_>, role: Role) {
        if let Some(entry) = self.referenced.prepare_entry(file, role) {
            self.pending.push(entry);
        }
        if self.pending.len() == LOOKUP_BATCH_KEYS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for (hash, flags) in self.pending.drain(..) {
            *self.referenced.flags.entry(hash).or_default() |= flags;
        }
    }
}

impl Drop for Inserter<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::DeleteOrphanFilesSpec;
    use crate::api::task::Spec;
    use crate::storage::EntryKind;

    fn status_of(
        root: &str,
        references: &[&str],
        key: &str,
        spec: serde_json::Value,
    ) -> ReferenceStatus {
        let spec: DeleteOrphanFilesSpec = serde_json::from_value(spec).unwrap();
        let mut referenced =
            ReferencedSet::new(&Location::parse(root).unwrap(), &spec.settings().unwrap());
        for path in references {
            referenced.insert(&LocationRef::parse(path).unwrap(), Role::Head);
        }
        referenced.status(&Entry {
            key: key.to_owned(),
            kind: EntryKind::File,
            stat: None,
        })
    }

    #[test]
    fn prefixes_match_by_icebergs_rules() {
        use ReferenceStatus::{PrefixMismatch, Referenced, Unreferenced};
        let none = serde_json::json!({});
        let aliases = serde_json::json!({
            "equalSchemes": {"oss, cos": "s3"},
            "equalAuthorities": {"old,b": "new"},
        });
        for (reference, settings, expected) in [
            ("s3a://b/t/f", &none, Referenced),
            ("S3://B/t/f", &none, Referenced),
            ("s3:/t/f", &none, Referenced),
            ("/t//f", &none, Referenced),
            ("s3://b/t/F", &none, Unreferenced),
            ("s3://b/t_2/f", &none, Unreferenced),
            ("s3://old/t/f", &none, PrefixMismatch),
            ("cos://b/t/f", &none, PrefixMismatch),
            ("cos://old/t/f", &aliases, Referenced),
            ("s3n://new/t/f", &aliases, Referenced),
            ("s3://other/t/f", &aliases, PrefixMismatch),
        ] {
            assert_eq!(
                status_of("s3://b/t", &[reference], "f", settings.clone()),
                expected,
                "{reference}"
            );
        }
    }

    #[test]
    fn one_matching_reference_overrides_any_mismatch() {
        let references = ["s3://old/t/f", "s3://b/t/f", "gs://b/t/f"];
        assert_eq!(
            status_of("s3://b/t", &references, "f", serde_json::json!({})),
            ReferenceStatus::Referenced
        );
    }

    #[test]
    fn every_inserted_key_is_referenced_whatever_the_size_of_the_last_batch() {
        let root = Location::parse("s3://b/t").unwrap();
        for count in [
            1,
            LOOKUP_BATCH_KEYS - 1,
            LOOKUP_BATCH_KEYS,
            LOOKUP_BATCH_KEYS + 1,
            3 * LOOKUP_BATCH_KEYS + 7,
        ] {
            let mut referenced = ReferencedSet::new(&root, &DeleteOrphanFilesSettings::default());
            let mut insert = referenced.inserter();
            for key in 0..count {
                insert(&root.join(&key.to_string()).as_ref(), Role::Head, 0).unwrap();
            }
            drop(insert);
            let hashes: Vec<_> = (0..=count)
                .map(|key| referenced.hash(&key.to_string()))
                .collect();
            assert_eq!(
                hashes
                    .into_iter()
                    .position(|hash| !referenced.mark_listed(hash)),
                Some(count)
            );
        }
    }

    #[test]
    fn a_listed_key_is_normalised_too() {
        assert_eq!(
            status_of(
                "s3://b/t",
                &["s3://b/t/d//f"],
                "d//f",
                serde_json::json!({})
            ),
            ReferenceStatus::Referenced
        );
    }
}
