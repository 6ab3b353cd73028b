//! The live files of a scan, at ten bytes or so each.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use foldhash::fast::FixedState;

use crate::api::DeleteOrphanFilesSpec;
use crate::common::location::{Location, LocationRef, below, normalise};
use crate::common::references::{Role, Visit};
use crate::storage::Entry;

/// Some reference to the path has the scan's scheme and authority.
const MATCHES: u8 = 1;
const IN_SNAPSHOT: u8 = 2;
const IN_HEAD: u8 = 4;
const LISTED: u8 = 8;

/// A large set outgrows the processor's caches. Keys that are looked up in a row wait for memory together.
pub const KEYS_IN_A_ROW: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Live,
    /// The path is live, but only under another scheme or authority.
    PrefixMismatch,
    Unreachable,
}

/// Spellings of a scheme, or of an authority, that name the listed one.
struct Aliases {
    canonical: HashMap<String, String>,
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

    /// As in Iceberg, metadata that leaves the part out matches anything.
    fn matches(&self, referenced: &str) -> bool {
        referenced.is_empty()
            || self
                .canonical
                .get(referenced)
                .map_or(referenced, String::as_str)
                .eq_ignore_ascii_case(&self.listed)
    }
}

/// Turns the keys of one scan into what a [`LiveSet`] holds.
#[derive(Clone)]
pub struct Hasher {
    root: Location,
    state: RandomState,
}

impl Hasher {
    fn hash(&self, key: &str) -> [u8; 8] {
        self.state.hash_one(key).to_ne_bytes()
    }

    pub fn listed(&self, entry: &Entry) -> [u8; 8] {
        let key = entry.key.as_str();
        if !key.starts_with(['/', '.']) && matches!(normalise(key), Cow::Borrowed(_)) {
            return self.hash(key);
        }
        let path = format!("{}/{key}", self.root.path());
        self.hash(below(self.root.path(), &normalise(&path)).unwrap_or(key))
    }
}

/// Holds hashes of keys. A collision only adds flags, and no flag turns a kept file into an orphan; the seed changes
/// with each run, so an orphan that one run keeps by chance goes in the next.
pub struct LiveSet {
    root: Location,
    schemes: Aliases,
    authorities: Aliases,
    pub hasher: Hasher,
    /// Bytes, because beside a `u64` the flags would be padded to eight.
    flags: HashMap<[u8; 8], u8, FixedState>,
    /// A few of the prefixes that did not match, for the refusal's message.
    pub other_prefixes: BTreeSet<String>,
    /// Whole paths, of the files outside the scan.
    outside: HashSet<[u8; 8]>,
}

impl LiveSet {
    pub fn new(root: &Location, spec: &DeleteOrphanFilesSpec) -> Self {
        let scheme = if root.scheme().is_empty() {
            "file"
        } else {
            root.scheme()
        };
        Self {
            root: root.clone(),
            schemes: Aliases::new(&[("s3n,s3a", "s3")], &spec.equal_schemes, scheme),
            authorities: Aliases::new(&[], &spec.equal_authorities, root.authority()),
            hasher: Hasher {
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

    /// Whether `file` is in the store that is scanned. No setting can make two spellings of one store differ.
    pub fn prefix_matches(&self, file: &LocationRef<'_>) -> bool {
        (self.schemes.matches(file.scheme) && self.authorities.matches(file.authority))
            || file.to_location().store_id() == self.root.store_id()
    }

    pub fn insert(&mut self, file: &LocationRef<'_>, role: Role) {
        Inserter {
            live: self,
            waiting: Vec::new(),
        }
        .push(file, role);
    }

    /// Notes a file outside the scan or under another prefix, and returns what the set must hold for one inside.
    fn classify(&mut self, file: &LocationRef<'_>, role: Role) -> Option<([u8; 8], u8)> {
        let Some(key) = below(self.root.path(), &file.path) else {
            self.outside.insert(self.hash(&file.path));
            return None;
        };
        let flags = match role {
            _ if !self.prefix_matches(file) => 0,
            Role::Metadata => MATCHES,
            Role::History => MATCHES | IN_SNAPSHOT,
            Role::Head => MATCHES | IN_SNAPSHOT | IN_HEAD,
        };
        if flags == 0 && self.other_prefixes.len() < 5 {
            self.other_prefixes.insert(format!(
                "{}://{}",
                file.scheme,
                file.authority.rsplit('@').next().unwrap_or_default()
            ));
        }
        Some((self.hash(key), flags))
    }

    pub fn inserter(&mut self) -> impl Visit {
        let mut inserter = Inserter {
            live: self,
            waiting: Vec::new(),
        };
        move |file: &LocationRef<'_>, role, _size| {
            inserter.push(file, role);
            Ok(())
        }
    }

    pub fn has_files_outside(&self) -> bool {
        !self.outside.is_empty()
    }

    /// Whether the table names a file at this path, in any store, and in the scan or not.
    pub fn has_path_of(&self, file: &Location) -> bool {
        match below(self.root.path(), file.path()) {
            Some(key) => self.flags.contains_key(&self.hash(key)),
            None => self.outside.contains(&self.hash(file.path())),
        }
    }

    pub fn liveness(&self, entry: &Entry) -> Liveness {
        match self.flags.get(&self.hasher.listed(entry)) {
            None => Liveness::Unreachable,
            Some(flags) if flags & MATCHES == 0 => Liveness::PrefixMismatch,
            Some(_) => Liveness::Live,
        }
    }

    /// Notes that the listing holds this file, and says whether it is live.
    pub fn mark_listed(&mut self, hash: [u8; 8]) -> bool {
        self.flags.get_mut(&hash).is_some_and(|flags| {
            *flags |= LISTED;
            *flags & MATCHES != 0
        })
    }

    pub fn was_listed(&self, key: &str) -> bool {
        self.flags
            .get(&self.hash(key))
            .is_some_and(|flags| flags & LISTED != 0)
    }

    /// Whether the listing holds any file whose path the table references.
    pub fn is_any_listed(&self) -> bool {
        self.flags.values().any(|flags| flags & LISTED != 0)
    }

    /// Whether the listing lacks some file of a snapshot: of any, or with [`Role::Head`] of a current one.
    pub fn lacks_any(&self, role: Role) -> bool {
        let wanted = if role == Role::Head {
            IN_HEAD
        } else {
            IN_SNAPSHOT
        };
        self.flags
            .values()
            .any(|flags| flags & (wanted | LISTED) == wanted)
    }
}

/// It borrows the set until it is dropped, so nothing can be looked up while a key still waits.
struct Inserter<'a> {
    live: &'a mut LiveSet,
    waiting: Vec<([u8; 8], u8)>,
}

impl Inserter<'_> {
    fn push(&mut self, file: &LocationRef<'_>, role: Role) {
        self.waiting.extend(self.live.classify(file, role));
        if self.waiting.len() == KEYS_IN_A_ROW {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.waiting
            .drain(..)
            .for_each(|(hash, flags)| *self.live.flags.entry(hash).or_default() |= flags);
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
    use crate::storage::EntryKind;

    fn liveness(root: &str, references: &[&str], key: &str, spec: serde_json::Value) -> Liveness {
        let mut live = LiveSet::new(
            &Location::parse(root).unwrap(),
            &serde_json::from_value(spec).unwrap(),
        );
        references
            .iter()
            .for_each(|path| live.insert(&LocationRef::parse(path).unwrap(), Role::Head));
        live.liveness(&Entry {
            key: key.to_owned(),
            kind: EntryKind::File,
            stat: None,
        })
    }

    #[test]
    fn prefixes_match_by_icebergs_rules() {
        use Liveness::{Live, PrefixMismatch, Unreachable};
        let none = serde_json::json!({});
        let aliases = serde_json::json!({"equalSchemes": {"oss, cos": "s3"}, "equalAuthorities": {"old,b": "new"}});
        for (reference, spec, expected) in [
            ("s3a://b/t/f", &none, Live),
            ("S3://B/t/f", &none, Live),
            ("s3:/t/f", &none, Live),
            ("/t//f", &none, Live),
            ("s3://b/t/F", &none, Unreachable),
            ("s3://b/t_2/f", &none, Unreachable),
            ("s3://old/t/f", &none, PrefixMismatch),
            ("cos://b/t/f", &none, PrefixMismatch),
            ("cos://old/t/f", &aliases, Live),
            ("s3n://new/t/f", &aliases, Live),
            ("s3://other/t/f", &aliases, PrefixMismatch),
        ] {
            assert_eq!(
                liveness("s3://b/t", &[reference], "f", spec.clone()),
                expected,
                "{reference}"
            );
        }
    }

    #[test]
    fn one_exact_reference_outweighs_any_mismatch() {
        let references = ["s3://old/t/f", "s3://b/t/f", "gs://b/t/f"];
        assert_eq!(
            liveness("s3://b/t", &references, "f", serde_json::json!({})),
            Liveness::Live
        );
    }

    #[test]
    fn every_key_of_a_walk_is_live_however_many_there_are() {
        let root = Location::parse("s3://b/t").unwrap();
        for count in [
            1,
            KEYS_IN_A_ROW - 1,
            KEYS_IN_A_ROW,
            KEYS_IN_A_ROW + 1,
            3 * KEYS_IN_A_ROW + 7,
        ] {
            let mut live = LiveSet::new(&root, &DeleteOrphanFilesSpec::default());
            let mut insert = live.inserter();
            (0..count).for_each(|key| {
                insert(&root.join(&key.to_string()).as_ref(), Role::Head, 0).unwrap()
            });
            drop(insert);
            let hashes: Vec<_> = (0..=count).map(|key| live.hash(&key.to_string())).collect();
            assert_eq!(
                hashes.into_iter().position(|hash| !live.mark_listed(hash)),
                Some(count)
            );
        }
    }

    #[test]
    fn a_listed_key_is_normalised_too() {
        assert_eq!(
            liveness(
                "s3://b/t",
                &["s3://b/t/d//f"],
                "d//f",
                serde_json::json!({})
            ),
            Liveness::Live
        );
    }
}
