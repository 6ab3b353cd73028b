//! Liquid clustering, by which a table names the columns that its files should be clustered on.

use futures::TryStreamExt;
use serde::Deserialize;

use super::segment::read_actions;
use super::table::DeltaTable;
use super::{ActionProjection, damaged};
use crate::common::Error;
use crate::storage::Stores;

const DOMAIN: &str = "delta.clustering";

/// The `clusteringProvider` of the files that Lakewarden has clustered.
pub const OWN_PROVIDER: &str = "lakewarden";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    clustering_columns: Vec<ColumnPath>,
}

/// Spark writes each column as a list of names, and the protocol's example has a single name.
#[derive(Deserialize)]
#[serde(untagged)]
enum ColumnPath {
    Nested(Vec<String>),
    TopLevel(String),
}

impl DeltaTable {
    /// Returns the physical path of each clustering column. There are none unless the table has
    /// liquid clustering.
    pub async fn clustering_columns(&self, stores: &Stores) -> Result<Vec<Vec<String>>, Error> {
        if !self.snapshot.protocol.has_writer_feature("clustering") {
            return Ok(Vec::new());
        }
        let projection = ActionProjection::WithoutFiles;
        let mut batches =
            read_actions(stores, &self.log, self.snapshot.version, projection).await?;
        while let Some((actions, _)) = batches.try_next().await? {
            let mut domains = actions
                .into_iter()
                .filter_map(|action| action.domain_metadata);
            let Some(domain) = domains.find(|domain| domain.domain == DOMAIN) else {
                continue;
            };
            if domain.removed {
                break;
            }
            let configuration: Configuration = serde_json::from_str(&domain.configuration)
                .map_err(|error| damaged(&format_args!("the domain {DOMAIN}"), error))?;
            let paths = configuration
                .clustering_columns
                .into_iter()
                .map(|path| match path {
                    ColumnPath::Nested(names) => names,
                    ColumnPath::TopLevel(name) => vec![name],
                });
            return Ok(paths.collect());
        }
        Ok(Vec::new())
    }
}
