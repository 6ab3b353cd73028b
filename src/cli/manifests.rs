//! Reads the manifests that a cluster would take, and finds all that is wrong with them at once.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_yaml::{Deserializer, Value};

use super::Exit;
use crate::api::names::{PAUSE_CONFIG_MAP, is_subdomain};
use crate::api::problems::Problems;
use crate::api::properties::{inline, name_without_value};
use crate::api::validate;
use crate::api::{
    API_VERSION, Catalog, MaintenancePolicy, MaintenanceRun, Table, Task, known_properties,
    retention,
};

const MAX_FILE_BYTES: u64 = 32 << 20;
const OUR_KINDS: [&str; 4] = ["Catalog", "Table", "MaintenancePolicy", "MaintenanceRun"];

/// A namespace and a name.
pub type Key = (String, String);

pub fn key(namespace_of: &ObjectMeta, name: &str) -> Key {
    (
        namespace_of.namespace.clone().unwrap_or_default(),
        name.to_owned(),
    )
}

pub struct Sourced<T> {
    /// The file, kind and name, for messages.
    pub source: String,
    pub object: T,
}

#[derive(Default)]
pub struct Manifests {
    pub catalogs: BTreeMap<Key, Sourced<Catalog>>,
    pub tables: BTreeMap<Key, Sourced<Table>>,
    pub secrets: BTreeMap<Key, BTreeMap<String, String>>,
    /// The `data` of each.
    pub config_maps: BTreeMap<Key, Value>,
    pub policies: Vec<Sourced<MaintenancePolicy>>,
    pub runs: Vec<Sourced<MaintenanceRun>>,
    pub is_paused: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "type")]
    _type: Option<String>,
    #[serde(rename = "immutable")]
    _immutable: Option<bool>,
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, String>>,
    string_data: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
struct Reader {
    manifests: Manifests,
    errors: Vec<String>,
    visited: HashSet<PathBuf>,
    names: BTreeMap<(String, Key), String>,
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Exit> {
        let mut reader = Reader::default();
        paths.iter().for_each(|path| reader.read_path(path));
        if reader.errors.is_empty() && reader.names.is_empty() {
            reader.errors.push(
                "found no Lakewarden manifests: name a YAML file, or a directory that holds some"
                    .to_owned(),
            );
        }
        if reader.errors.is_empty() {
            Ok(reader.manifests)
        } else {
            Err(Exit::Invalid(reader.errors))
        }
    }
}

fn warn_of_short_retention(source: &str, tasks: &[Task]) {
    for warning in retention::refusal_warnings(tasks, SystemTime::now()) {
        tracing::warn!("{source}: {warning}");
    }
}

fn read_text(source: impl Read) -> std::io::Result<String> {
    let mut source = source.take(MAX_FILE_BYTES + 1);
    let text = std::io::read_to_string(&mut source);
    if source.limit() == 0 {
        return Err(std::io::Error::other(format!(
            "it is larger than {} MiB: split it",
            MAX_FILE_BYTES >> 20
        )));
    }
    text
}

/// A parser's error without the value that it quotes, which may be a credential. The field and the
/// line are kept.
fn without_values(error: &serde_yaml::Error) -> String {
    let text = error.to_string();
    let start = ["invalid type", "invalid value"]
        .iter()
        .filter_map(|words| Some(text.find(words)? + words.len()))
        .min();
    match (start, text.rfind(", expected ")) {
        (Some(start), Some(end)) if start <= end => format!("{}{}", &text[..start], &text[end..]),
        _ => text,
    }
}

impl Reader {
    fn read_path(&mut self, path: &Path) {
        let name = if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        };
        if let Err(error) = self.try_read_path(path, &name) {
            self.errors.push(format!("{name}: {error}"));
        }
    }

    fn try_read_path(&mut self, path: &Path, name: &str) -> std::io::Result<()> {
        // Links can lead to one file twice, or in a circle.
        if !self
            .visited
            .insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
        {
            return Ok(());
        }
        if path == Path::new("-") {
            self.read_documents(&read_text(std::io::stdin())?, name);
        } else if path.is_dir() {
            let mut children = path
                .read_dir()?
                .map(|entry| Ok(entry?.path()))
                .collect::<std::io::Result<Vec<_>>>()?;
            children.sort();
            for child in children {
                let is_hidden = child
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                let is_manifest = child.extension().is_some_and(|found| {
                    ["yaml", "yml", "json"]
                        .iter()
                        .any(|known| found.eq_ignore_ascii_case(known))
                });
                if !is_hidden && (is_manifest || child.is_dir()) {
                    self.read_path(&child);
                }
            }
        } else {
            self.read_documents(&read_text(std::fs::File::open(path)?)?, name);
        }
        Ok(())
    }

    /// Each document is parsed twice: for its kind, and then into its type. The second parse keeps
    /// line numbers, and the exact text of an unquoted `1.10` or `true` where a string is wanted.
    fn read_documents(&mut self, text: &str, file: &str) {
        let text = text.trim_start_matches('\u{feff}');
        for (untyped, document) in Deserializer::from_str(text).zip(Deserializer::from_str(text)) {
            match Value::deserialize(untyped) {
                Ok(Value::Null) => {}
                Ok(value) => self.read_document(&value, document, file),
                // The parser cannot go on after an error.
                Err(error) => {
                    return self
                        .errors
                        .push(format!("{file}: {}", without_values(&error)));
                }
            }
        }
    }

    fn read_document(&mut self, value: &Value, document: Deserializer<'_>, file: &str) {
        let (Some(version), Some(kind)) = (value["apiVersion"].as_str(), value["kind"].as_str())
        else {
            return self
                .errors
                .push(format!("{file}: a document lacks apiVersion or kind"));
        };
        let source = format!(
            "{file}: {kind} {}",
            value["metadata"]["name"]
                .as_str()
                .unwrap_or("without a name")
        );
        match (version, kind) {
            (API_VERSION, "Catalog") => {
                if let Some((key, catalog)) =
                    self.resource(document, source, |c: &Catalog| validate::catalog(&c.spec))
                {
                    let unknown = catalog
                        .object
                        .spec
                        .properties
                        .keys()
                        .filter_map(|key| known_properties::warning(key));
                    for advice in unknown.chain(inline::warning(&catalog.object.spec)) {
                        tracing::warn!("{}: {advice}", catalog.source);
                    }
                    self.manifests.catalogs.insert(key, catalog);
                }
            }
            (API_VERSION, "Table") => {
                let table = self.resource(document, source, |table: &Table| {
                    validate::table(&table.spec)
                });
                self.manifests.tables.extend(table);
            }
            (API_VERSION, "MaintenancePolicy") => {
                let policy = self.resource(document, source, validate::policy);
                if let Some((_, policy)) = &policy {
                    warn_of_short_retention(&policy.source, &policy.object.spec.tasks);
                }
                self.manifests
                    .policies
                    .extend(policy.map(|(_, policy)| policy));
            }
            (API_VERSION, "MaintenanceRun") => {
                let run = self.resource(document, source, |run: &MaintenanceRun| {
                    validate::run(&run.spec)
                });
                if let Some((_, run)) = &run {
                    warn_of_short_retention(&run.source, &run.object.spec.tasks);
                }
                self.manifests.runs.extend(run.map(|(_, run)| run));
            }
            ("v1", "Secret") => self.secret(document, &source),
            ("v1", "ConfigMap") if value["metadata"]["name"] == PAUSE_CONFIG_MAP => {
                self.manifests.is_paused = true
            }
            ("v1", "ConfigMap") => {
                let [namespace, name] =
                    ["namespace", "name"].map(|field| value["metadata"][field].as_str());
                let key = (
                    namespace.unwrap_or("default").to_owned(),
                    name.unwrap_or_default().to_owned(),
                );
                self.manifests
                    .config_maps
                    .insert(key, value["data"].clone());
            }
            ("v1", "List") => {
                for item in value["items"].as_sequence().into_iter().flatten() {
                    self.read_documents(
                        &serde_yaml::to_string(item).unwrap_or_default(),
                        &format!("{file} (an item of a List)"),
                    );
                }
            }
            // Other projects have kinds with our names, but under a group of their own.
            _ if version.contains("lakewarden")
                || (OUR_KINDS.contains(&kind) && !version.contains('.')) =>
            {
                let kinds = OUR_KINDS.join(", ");
                self.errors.push(format!(
                    "{source}: {version} {kind} is unknown: use apiVersion {API_VERSION} and one \
                     of {kinds}"
                ));
            }
            _ => tracing::info!("{source}: skipped, as it is not one of Lakewarden's kinds"),
        }
    }

    fn typed<T: DeserializeOwned>(
        &mut self,
        document: Deserializer<'_>,
        source: &str,
    ) -> Result<T, serde_yaml::Error> {
        serde_ignored::deserialize(document, |path| {
            let field = path.to_string().replace(".?", "").replace("?.", "");
            if !matches!(field.as_str(), "apiVersion" | "kind") {
                let field = name_without_value(&field);
                self.errors.push(format!(
                    "{source}: {field}: unknown field; check its spelling and its indentation"
                ));
            }
        })
    }

    fn claim_name(&mut self, kind: &str, metadata: &mut ObjectMeta, source: &str) -> Option<Key> {
        metadata
            .namespace
            .get_or_insert_with(|| "default".to_owned());
        if let (None, Some(prefix)) = (&metadata.name, &metadata.generate_name) {
            metadata.name = Some(format!("{prefix}{}", self.names.len()));
        }
        let key = key(metadata, metadata.name.as_deref().unwrap_or_default());
        let problem = match self
            .names
            .insert((kind.to_owned(), key.clone()), source.to_owned())
        {
            _ if !is_subdomain(&key.1) => {
                "give a name of lower-case letters, digits, - and .".to_owned()
            }
            Some(first) => format!("it is already taken by {first}"),
            None => return Some(key),
        };
        self.errors
            .push(format!("{source}: metadata.name: {problem}"));
        None
    }

    fn resource<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
        document: Deserializer<'_>,
        source: String,
        check: fn(&K) -> Problems,
    ) -> Option<(Key, Sourced<K>)> {
        let describe = |error: serde_yaml::Error| {
            if K::kind(&()) == "Catalog" {
                without_values(&error)
            } else {
                error.to_string()
            }
        };
        let parsed = self.typed(document, &source).map_err(describe);
        let mut object: K = parsed
            .map_err(|problem| self.errors.push(format!("{source}: {problem}")))
            .ok()?;
        self.errors.extend(
            check(&object)
                .0
                .iter()
                .map(|problem| format!("{source}: {problem}")),
        );
        Some((
            self.claim_name(&K::kind(&()), object.meta_mut(), &source)?,
            Sourced { source, object },
        ))
    }

    /// No message here quotes a value, as the parser's own would.
    fn secret(&mut self, document: Deserializer<'_>, source: &str) {
        let mut secret: Secret = match self.typed(document, source) {
            Ok(secret) => secret,
            Err(error) => {
                let line = error.location().map_or(0, |place| place.line());
                return self.errors.push(format!(
                    "{source}: line {line}: a Secret has metadata, and maps of text in data or \
                     stringData"
                ));
            }
        };
        let mut values = BTreeMap::new();
        for (key, encoded) in secret.data.unwrap_or_default() {
            match BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
                Ok(bytes) => _ = values.insert(key, String::from_utf8_lossy(&bytes).into_owned()),
                Err(_) => {
                    let key = name_without_value(&key);
                    self.errors.push(format!(
                        "{source}: data.{key}: it is not base64; plain text goes in stringData"
                    ))
                }
            }
        }
        values.extend(secret.string_data.unwrap_or_default());
        if let Some(key) = self.claim_name("Secret", &mut secret.metadata, source) {
            self.manifests.secrets.insert(key, values);
        }
    }
}
