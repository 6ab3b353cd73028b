//! Parses and validates manifest files, and collects all of their problems.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_yaml::{Deserializer, Value};

use super::nesting::find_excessive_nesting;
use super::{Manifests, ObjectKey, Sourced};
use crate::api::names::{PAUSE_CONFIG_MAP, is_subdomain};
use crate::api::problems::Problems;
use crate::api::properties::{inline, name_without_value};
use crate::api::validate;
use crate::api::{
    API_VERSION, Catalog, MaintenancePolicy, MaintenanceRun, Policy, PolicyKind, Table, Task,
    known_properties, nulls, retention,
};

const MAX_FILE_BYTES: u64 = 32 << 20;
const OUR_KINDS: [&str; 5] = [
    "Catalog",
    "Table",
    "MaintenancePolicy",
    "ClusterMaintenancePolicy",
    "MaintenanceRun",
];
const NAMESPACE_SELECTOR: &str = "spec.namespaceSelector";

const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "-";
const DEFAULT_NAMESPACE: &str = "default";

/// A Kubernetes Secret. The unused fields are declared so that they are not reported as unknown.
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

/// The field that a ClusterMaintenancePolicy has beyond those of a MaintenancePolicy.
///
/// The two parts are parsed separately, because a flattened struct would hide unknown fields, and
/// would not keep the text of an unquoted number.
#[derive(Deserialize)]
struct ClusterFields {
    spec: ClusterSpecFields,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterSpecFields {
    #[serde(default, deserialize_with = "nulls::selector")]
    namespace_selector: Option<LabelSelector>,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: ObjectMeta,
}

#[derive(Default)]
struct Reader {
    manifests: Manifests,
    errors: Vec<String>,
    /// The canonical paths of the files and directories that have been read.
    visited: HashSet<PathBuf>,
    /// The source of each object, by kind and key. It is used to detect duplicate names.
    sources: BTreeMap<(String, ObjectKey), String>,
}

/// Returns the manifests, or one message for each problem.
pub fn read(paths: &[PathBuf]) -> Result<Manifests, Vec<String>> {
    let mut reader = Reader::default();
    for path in paths {
        reader.read_path(path);
    }
    if !reader.errors.is_empty() {
        return Err(reader.errors);
    }
    if reader.sources.is_empty() {
        let message = "no Lakewarden manifests were found. Specify a YAML file, or a directory \
                       that contains YAML files.";
        return Err(vec![message.to_owned()]);
    }
    Ok(reader.manifests)
}

fn warn_of_short_retention(source: &str, tasks: &[Task]) {
    for warning in retention::refusal_warnings(tasks, SystemTime::now()) {
        tracing::warn!("{source}: {warning}");
    }
}

/// Reads UTF-8 text, and fails if it is larger than [`MAX_FILE_BYTES`].
fn read_text(source: impl Read) -> std::io::Result<String> {
    let mut source = source.take(MAX_FILE_BYTES + 1);
    let text = std::io::read_to_string(&mut source);
    if source.limit() == 0 {
        return Err(std::io::Error::other(format!(
            "it is larger than {} MiB. Split it into several files.",
            MAX_FILE_BYTES >> 20
        )));
    }
    text
}

/// Returns a parser error's message without the value that it quotes, which may be a credential.
/// The field and the line number are kept.
fn describe_without_values(error: &serde_yaml::Error) -> String {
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

/// Returns true for subdirectories and for YAML and JSON files, unless they are hidden.
fn should_read_entry(path: &Path) -> bool {
    let is_hidden = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_manifest = path.extension().is_some_and(|extension| {
        MANIFEST_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    });
    !is_hidden && (is_manifest || path.is_dir())
}

impl Reader {
    fn read_path(&mut self, path: &Path) {
        let name = if path == Path::new(STANDARD_INPUT) {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        };
        if let Err(error) = self.try_read_path(path, &name) {
            self.errors.push(format!("{name}: {error}"));
        }
    }

    fn try_read_path(&mut self, path: &Path, name: &str) -> std::io::Result<()> {
        // Symbolic links can lead to the same file twice, or form a cycle.
        let canonical_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if !self.visited.insert(canonical_path) {
            return Ok(());
        }
        if path == Path::new(STANDARD_INPUT) {
            self.read_documents(&read_text(std::io::stdin())?, name);
        } else if path.is_dir() {
            let mut children = path
                .read_dir()?
                .map(|entry| Ok(entry?.path()))
                .collect::<std::io::Result<Vec<_>>>()?;
            children.sort();
            for child in children {
                if should_read_entry(&child) {
                    self.read_path(&child);
                }
            }
        } else {
            self.read_documents(&read_text(std::fs::File::open(path)?)?, name);
        }
        Ok(())
    }

    /// Reads all YAML documents in a text.
    ///
    /// Each document is parsed twice: first to find its kind, and then into the type of that kind.
    /// Parsing the text again, instead of converting the first result, gives errors with line
    /// numbers. It also keeps the exact text of an unquoted `1.10` or `true` in a string field.
    fn read_documents(&mut self, text: &str, file: &str) {
        let text = text.trim_start_matches('\u{feff}');
        if let Some(line) = find_excessive_nesting(text) {
            let problem = "the YAML is nested too deeply. Check its brackets";
            self.errors.push(format!("{file}: line {line}: {problem}"));
            return;
        }
        let documents = || Deserializer::from_str(text);
        for (untyped, copies) in documents().zip(documents().zip(documents())) {
            match Value::deserialize(untyped) {
                Ok(Value::Null) => {}
                Ok(value) => self.read_document(&value, copies, file),
                // The parser cannot continue with the next document after a syntax error.
                Err(error) => {
                    self.errors
                        .push(format!("{file}: {}", describe_without_values(&error)));
                    return;
                }
            }
        }
    }

    fn read_document(
        &mut self,
        value: &Value,
        (document, copy): (Deserializer<'_>, Deserializer<'_>),
        file: &str,
    ) {
        let (Some(version), Some(kind)) = (value["apiVersion"].as_str(), value["kind"].as_str())
        else {
            self.errors
                .push(format!("{file}: a document has no apiVersion or no kind"));
            return;
        };
        let source = format!(
            "{file}: {kind} {}",
            value["metadata"]["name"]
                .as_str()
                .unwrap_or("without a name")
        );
        match (version, kind) {
            (API_VERSION, "Catalog") => self.read_catalog(document, source),
            (API_VERSION, "Table") => self.read_table(document, source),
            (API_VERSION, "MaintenancePolicy") => self.read_policy(document, source),
            (API_VERSION, "ClusterMaintenancePolicy") => {
                self.read_cluster_policy(document, copy, source)
            }
            (API_VERSION, "MaintenanceRun") => self.read_run(document, source),
            ("v1", "Namespace") => self.read_namespace(document, &source),
            ("v1", "Secret") => self.read_secret(document, &source),
            ("v1", "ConfigMap") if value["metadata"]["name"] == PAUSE_CONFIG_MAP => {
                self.manifests.is_paused = true
            }
            ("v1", "ConfigMap") => self.read_config_map(value),
            ("v1", "List") => {
                for item in value["items"].as_sequence().into_iter().flatten() {
                    self.read_documents(
                        &serde_yaml::to_string(item).unwrap_or_default(),
                        &format!("{file} (an item of a List)"),
                    );
                }
            }
            // A kind with one of our names is taken for a mistake only if it has no other API
            // group, because other projects also have kinds such as Table.
            _ if version.contains("lakewarden")
                || (OUR_KINDS.contains(&kind) && !version.contains('.')) =>
            {
                let kinds = OUR_KINDS.join(", ");
                self.errors.push(format!(
                    "{source}: {version} {kind} is unknown. Use the apiVersion {API_VERSION} and \
                     one of the kinds {kinds}."
                ));
            }
            _ => tracing::info!("{source}: skipped, because it is not one of Lakewarden's kinds"),
        }
    }

    fn read_catalog(&mut self, document: Deserializer<'_>, source: String) {
        let check = |catalog: &Catalog| validate::catalog(&catalog.spec);
        let Some((key, catalog)) = self.parse_resource(document, source, check) else {
            return;
        };
        let spec = &catalog.object.spec;
        let unknown_properties = spec
            .properties
            .keys()
            .filter_map(|key| known_properties::warning(key));
        for warning in unknown_properties.chain(inline::warning(spec)) {
            tracing::warn!("{}: {warning}", catalog.source);
        }
        self.manifests.catalogs.insert(key, catalog);
    }

    fn read_table(&mut self, document: Deserializer<'_>, source: String) {
        let check = |table: &Table| validate::table(&table.spec);
        if let Some((key, table)) = self.parse_resource(document, source, check) {
            self.manifests.tables.insert(key, table);
        }
    }

    fn read_policy(&mut self, document: Deserializer<'_>, source: String) {
        let check = |policy: &MaintenancePolicy| validate::policy(&policy.into());
        if let Some((_, Sourced { source, object })) = self.parse_resource(document, source, check)
        {
            self.add_policy(Policy::from(&object), source);
        }
    }

    fn read_cluster_policy(
        &mut self,
        document: Deserializer<'_>,
        copy: Deserializer<'_>,
        source: String,
    ) {
        let shared = self.deserialize(document, &source, |field| field != NAMESPACE_SELECTOR);
        let is_in_selector = |field: &str| field.starts_with(&format!("{NAMESPACE_SELECTOR}."));
        let own = self.deserialize(copy, &source, is_in_selector);
        let (shared, own): (MaintenancePolicy, ClusterFields) = match (shared, own) {
            (Ok(shared), Ok(own)) => (shared, own),
            (Err(error), _) | (_, Err(error)) => {
                self.errors.push(format!("{source}: {error}"));
                return;
            }
        };
        let mut policy = Policy {
            kind: PolicyKind::ClusterMaintenancePolicy,
            namespace_selector: own.spec.namespace_selector,
            ..Policy::from(&shared)
        };
        // As on a cluster, a namespace in the manifest has no effect.
        policy.metadata.namespace = None;
        for problem in validate::policy(&policy).0 {
            self.errors.push(format!("{source}: {problem}"));
        }
        let key = self.register_name("ClusterMaintenancePolicy", &mut policy.metadata, &source);
        policy.metadata.namespace = None;
        if key.is_some() {
            self.add_policy(policy, source);
        }
    }

    fn add_policy(&mut self, object: Policy, source: String) {
        warn_of_short_retention(&source, &object.spec.tasks);
        self.manifests.policies.push(Sourced { source, object });
    }

    fn read_namespace(&mut self, document: Deserializer<'_>, source: &str) {
        match Namespace::deserialize(document) {
            Ok(Namespace { metadata }) => {
                let name = metadata.name.unwrap_or_default();
                let labels = metadata.labels.unwrap_or_default();
                self.manifests.namespace_labels.insert(name, labels);
            }
            Err(error) => self.errors.push(format!("{source}: {error}")),
        }
    }

    fn read_run(&mut self, document: Deserializer<'_>, source: String) {
        let check = |run: &MaintenanceRun| validate::run(&run.spec);
        if let Some((_, run)) = self.parse_resource(document, source, check) {
            warn_of_short_retention(&run.source, &run.object.spec.tasks);
            self.manifests.runs.push(run);
        }
    }

    fn read_config_map(&mut self, config_map: &Value) {
        let metadata = &config_map["metadata"];
        let key = ObjectKey {
            namespace: metadata["namespace"]
                .as_str()
                .unwrap_or(DEFAULT_NAMESPACE)
                .to_owned(),
            name: metadata["name"].as_str().unwrap_or_default().to_owned(),
        };
        self.manifests
            .config_maps
            .insert(key, config_map["data"].clone());
    }

    /// Deserialises a document, and records an error for each unknown field that `is_checked`.
    fn deserialize<T: DeserializeOwned>(
        &mut self,
        document: Deserializer<'_>,
        source: &str,
        is_checked: impl Fn(&str) -> bool,
    ) -> Result<T, serde_yaml::Error> {
        serde_ignored::deserialize(document, |path| {
            let field = path.to_string().replace(".?", "").replace("?.", "");
            if !matches!(field.as_str(), "apiVersion" | "kind") && is_checked(&field) {
                let field = name_without_value(&field);
                self.errors.push(format!(
                    "{source}: {field}: unknown field. Check its spelling and its indentation."
                ));
            }
        })
    }

    /// Fills in the default namespace and any generated name, and returns the object's key.
    ///
    /// Records an error and returns `None` if the name is invalid or already taken.
    fn register_name(
        &mut self,
        kind: &str,
        metadata: &mut ObjectMeta,
        source: &str,
    ) -> Option<ObjectKey> {
        metadata
            .namespace
            .get_or_insert_with(|| DEFAULT_NAMESPACE.to_owned());
        if metadata.name.is_none()
            && let Some(prefix) = &metadata.generate_name
        {
            metadata.name = Some(format!("{prefix}{}", self.sources.len()));
        }
        let name = metadata.name.as_deref().unwrap_or_default();
        let key = ObjectKey::in_namespace_of(metadata, name);
        let earlier_source = self
            .sources
            .insert((kind.to_owned(), key.clone()), source.to_owned());
        let problem = if !is_subdomain(name) {
            "the name must consist of lower-case letters, digits, '-' and '.'".to_owned()
        } else if let Some(earlier_source) = earlier_source {
            format!("the name is already taken by {earlier_source}")
        } else {
            return Some(key);
        };
        self.errors
            .push(format!("{source}: metadata.name: {problem}"));
        None
    }

    /// Parses one of Lakewarden's resources, and records the problems that `check` finds in it.
    ///
    /// Returns `None` if the resource cannot be parsed, or if its name cannot be used.
    fn parse_resource<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &mut self,
        document: Deserializer<'_>,
        source: String,
        check: fn(&K) -> Problems,
    ) -> Option<(ObjectKey, Sourced<K>)> {
        let kind = K::kind(&());
        let mut object: K = match self.deserialize(document, &source, |_| true) {
            Ok(object) => object,
            Err(error) => {
                // The values in a Catalog may be credentials.
                let problem = if kind == "Catalog" {
                    describe_without_values(&error)
                } else {
                    error.to_string()
                };
                self.errors.push(format!("{source}: {problem}"));
                return None;
            }
        };
        for problem in &check(&object).0 {
            self.errors.push(format!("{source}: {problem}"));
        }
        let key = self.register_name(&kind, object.meta_mut(), &source)?;
        Some((key, Sourced { source, object }))
    }

    /// Reads a Secret. It does not report the parser's own messages, because they quote values.
    fn read_secret(&mut self, document: Deserializer<'_>, source: &str) {
        let mut secret: Secret = match self.deserialize(document, source, |_| true) {
            Ok(secret) => secret,
            Err(error) => {
                let line = error.location().map_or(0, |location| location.line());
                self.errors.push(format!(
                    "{source}: line {line}: a Secret must have metadata, and its data and \
                     stringData must be maps of strings"
                ));
                return;
            }
        };
        let mut values = BTreeMap::new();
        for (key, encoded) in secret.data.unwrap_or_default() {
            match BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
                Ok(bytes) => {
                    values.insert(key, String::from_utf8_lossy(&bytes).into_owned());
                }
                Err(_) => {
                    let key = name_without_value(&key);
                    self.errors.push(format!(
                        "{source}: data.{key}: the value is not base64. Put plain text in \
                         stringData."
                    ))
                }
            }
        }
        values.extend(secret.string_data.unwrap_or_default());
        if let Some(key) = self.register_name("Secret", &mut secret.metadata, source) {
            self.manifests.secrets.insert(key, values);
        }
    }
}
