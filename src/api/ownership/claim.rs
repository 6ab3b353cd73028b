//! The `TableClaimSet` resource, and the claims in it. A claim says where one table keeps or
//! references files.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Discovery, LocalRef, TableFormat, TableSpec, is_default, nulls};
use crate::common::{Failure, digest};

/// The format version of [`TableClaimSetSpec`] and of the command line's cache of claims.
pub const FORMAT_VERSION: i32 = 1;

/// The number of hexadecimal digits in a claim's key.
const KEY_LENGTH: usize = 16;

/// Narrows the set of tables that are checked for files that they share with a maintained table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct OwnershipCheck {
    /// If this is set, a table that has no Table resource is checked only if its identifier matches
    /// one of these globs.
    #[serde(
        default,
        deserialize_with = "nulls::as_empty",
        skip_serializing_if = "is_default"
    )]
    #[schemars(length(min = 1))]
    pub include: Option<Vec<String>>,
    /// A table that has no Table resource is not checked if its identifier matches one of these
    /// globs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
}

impl OwnershipCheck {
    /// Converts the globs to a [`Discovery`], which is what listing a catalog takes.
    pub(crate) fn as_discovery(&self) -> Discovery {
        Discovery {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            ..Default::default()
        }
    }
}

/// What the surveys know about the files that the Catalog's tables use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct OwnershipStatus {
    /// The number of tables that have a claim, which records where a table's files are.
    pub tables: i64,
    /// The number of tables that could not be read completely.
    pub unreadable_table_count: i64,
    /// The first ten tables that could not be read completely, each with the cause.
    #[serde(skip_serializing_if = "is_default")]
    pub unreadable_tables: Vec<String>,
    /// The first ten namespaces that could not be listed, each with the cause.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted_namespaces: Vec<String>,
    /// This is set if the last survey ran out of time. The next survey continues at the table with
    /// this key.
    #[serde(skip_serializing_if = "is_default")]
    pub resume_at: Option<String>,
}

/// One shard of the claims of a Catalog's tables.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "lakewarden.io",
    version = "v1alpha1",
    kind = "TableClaimSet",
    namespaced,
    derive = "PartialEq",
    doc = "A TableClaimSet records where some of a Catalog's tables store and reference files. \
           Only the operator writes this resource.",
    printcolumn(
        name = "Catalog",
        type_ = "string",
        json_path = ".spec.catalogRef.name"
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct TableClaimSetSpec {
    /// The version of this format.
    pub format_version: i32,
    /// The Catalog whose survey computed the claims.
    pub catalog_ref: LocalRef,
    /// The claims, in the order of their keys.
    pub claims: Vec<Claim>,
}

/// The places in which one table stores or references files. Each place is a URL in its canonical
/// form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Claim {
    /// A hash of the name and the format. It is unique within the Catalog.
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    /// The table's identifier, or the location by which a Table declares it.
    pub name: String,
    /// Whether the name is a location.
    #[serde(skip_serializing_if = "is_default")]
    pub by_location: bool,
    /// The table's format.
    #[serde(skip_serializing_if = "is_default")]
    pub format: TableFormat,
    /// A hash that is the same for every name and Catalog that leads to this catalog entry or
    /// directory.
    #[serde(skip_serializing_if = "is_default")]
    pub entry: String,
    /// The table's location. It is absent if nothing about the table could be read.
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<String>,
    /// The directories in which the table's properties tell writers to put new files.
    #[serde(skip_serializing_if = "is_default")]
    pub write_paths: Vec<String>,
    /// Up to 16 prefixes that cover the referenced files which are outside the folders that the
    /// table's writers use.
    #[serde(skip_serializing_if = "is_default")]
    pub prefixes: Vec<String>,
    /// The metadata file that the catalog named at the last survey. It is absent for a table that
    /// is a directory.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_location: Option<String>,
    /// The version that was last read completely. It is absent if no version ever was.
    #[serde(skip_serializing_if = "is_default")]
    pub cursor: Option<String>,
    /// When the prefixes were last computed from all of the table's metadata, in seconds since
    /// 1970.
    #[serde(skip_serializing_if = "is_default")]
    pub computed_at: i64,
    /// Why the last survey could not read the table completely.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// Whether that error is temporary, and may clear without anyone's action.
    #[serde(skip_serializing_if = "is_default")]
    pub retryable: bool,
}

impl Claim {
    /// Returns a claim that has only the key, the name and the format of the table.
    pub fn empty(table: &TableSpec) -> Self {
        let name = table
            .identifier
            .clone()
            .or(table.location.clone())
            .unwrap_or_default();
        let by_location = table.identifier.is_none();
        let kind = format!("{:?} {by_location}", table.format);
        let key = digest::sha256_of_parts(&[&name, &kind])[..KEY_LENGTH].to_owned();
        Self {
            key,
            name,
            by_location,
            format: table.format,
            ..Default::default()
        }
    }

    /// Returns a spec that finds the table in its own Catalog. Its `catalogRef` is a placeholder.
    pub fn spec(&self) -> TableSpec {
        let mut spec = TableSpec {
            catalog_ref: LocalRef {
                name: "own".to_owned(),
            },
            format: self.format,
            ..Default::default()
        };
        if self.by_location {
            spec.location = Some(self.name.clone());
        } else {
            spec.identifier = Some(self.name.clone());
        }
        spec
    }

    /// Returns true if the last survey could not read the table, but a later one may succeed.
    /// Until then the table might reference any file, because an earlier claim does not cover what
    /// the table has imported since.
    pub fn blocks_deletion(&self) -> bool {
        self.retryable
    }

    /// Returns true if this claim stays as it is when its Catalog cannot be surveyed.
    pub(crate) fn is_unaffected_by(&self, failure: &Failure) -> bool {
        self.cursor.is_some() && !self.retryable && !failure.is_retryable
    }
}
