//! The table update of the Iceberg REST protocol.
//!
//! The request carries requirements and updates, and the server writes the metadata file. The
//! commit is recognised by the marker that it sets as a table property.
//!
//! The requirements cannot assert the whole base. So the request can still land after other
//! commits, and it can land twice. A request that adds a snapshot cannot land twice, because it
//! moves the branch that it asserts.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::evidence::{Evidence, Search, TableLookup};
use super::{CommitProtocol, NewRequest, Request, RequestContext, Resend};
use crate::api::commit::CommitState;
use crate::catalog::history::read_version;
use crate::catalog::request::{CatalogResponse, CommitApi, Protocol, UpdateCatalog};
use crate::catalog::{CatalogEntry, TableHandle};
use crate::common::identifier::Identifier;
use crate::common::{Error, digest};
use crate::iceberg::change::requirements_hold;
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::new_snapshot::adds_stale_snapshot;
use crate::iceberg::table::IcebergTable;

/// An operation's rule for when a later run may send its REST update again.
///
/// That run does not have the operation. So the intent stores a digest of the metadata that the
/// rule depends on, and the request is sent again only while that digest is unchanged.
#[derive(Clone, Copy)]
pub enum ResendRule {
    /// A new tag or a longer retention satisfies every requirement that REST can express, but may
    /// protect a snapshot that the request removes.
    WhileRefsAndRetentionAreUnchanged,
    /// The request adds a snapshot. It asserts the head of its branch and the current schema, but
    /// cannot assert the format version or the name mapping under which its files were written. It
    /// also repeats the retention of its branch, and so would undo a later change to that.
    WhileSchemasAreUnchanged,
}

impl ResendRule {
    /// The intent does not name its rule, so no two rules may produce the same digest.
    const ALL: [Self; 2] = [
        Self::WhileRefsAndRetentionAreUnchanged,
        Self::WhileSchemasAreUnchanged,
    ];

    fn digest(self, metadata: &TableMetadata) -> String {
        match self {
            Self::WhileSchemasAreUnchanged => {
                let mut retention = Vec::new();
                for (name, head) in metadata.refs() {
                    let limits = [
                        head.min_snapshots_to_keep,
                        head.max_snapshot_age_ms,
                        head.max_ref_age_ms,
                    ];
                    if !head.is_tag() {
                        retention.push((name, limits));
                    }
                }
                // A schema or a spec never changes once it has an id.
                let premises = json!([
                    "schemas",
                    metadata.format_version,
                    metadata.current_schema_id,
                    metadata.last_column_id,
                    metadata.default_spec_id,
                    metadata.properties.get("schema.name-mapping.default"),
                    retention,
                ]);
                digest::sha256_of_parts(&[&premises.to_string()])
            }
            Self::WhileRefsAndRetentionAreUnchanged => {
                let retention: Vec<_> = metadata
                    .properties
                    .iter()
                    .filter(|(key, _)| key.starts_with("history.") || key.starts_with("gc."))
                    .collect();
                digest::sha256_of_parts(&[&json!([metadata.refs(), retention]).to_string()])
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestUpdate {
    table: String,
    body: Value,
    /// The digest of the base under the operation's [`ResendRule`].
    #[serde(rename = "premises")]
    resend_digest: String,
    /// When the request was built.
    made_ms: i64,
}

impl RestUpdate {
    pub fn new(
        table: &Identifier,
        body: Value,
        resend_rule: ResendRule,
        base: &TableMetadata,
        made_ms: i64,
    ) -> Self {
        Self {
            table: table.to_string(),
            body,
            resend_digest: resend_rule.digest(base),
            made_ms,
        }
    }

    pub fn into_new_request<'a>(
        self,
        catalog: &'a dyn UpdateCatalog,
        table: &'a Identifier,
        stop: &'a CancellationToken,
    ) -> NewRequest<'a> {
        let request = Request::RestUpdate(self.clone());
        let send = async move { self.send(catalog, table).await };
        NewRequest::cancellable(request, stop, send)
    }

    async fn send(&self, catalog: &dyn UpdateCatalog, table: &Identifier) -> CatalogResponse {
        let seed = Request::RestUpdate(self.clone()).idempotency_seed(self.made_ms);
        catalog.update(table, &self.body, &seed).await
    }

    fn may_be_resent_to(&self, current: &TableMetadata) -> bool {
        ResendRule::ALL
            .iter()
            .any(|rule| rule.digest(current) == self.resend_digest)
    }
}

/// Searches for the attempt's marker. A later commit may have replaced that property, so every
/// version since the base is read.
async fn search_for_marker(
    context: &RequestContext<'_>,
    table: &IcebergTable,
) -> Result<Search, Error> {
    if context.has_marker(&table.metadata) {
        return Ok(Search::Found);
    }
    let history = context.history_since_base(table).await?;
    let mut has_gap = !history.is_complete;
    for entry in history.versions.iter().rev() {
        match read_version(&entry.metadata_file, table, context.stores()).await? {
            Some(version) if context.has_marker(&version) => return Ok(Search::Found),
            Some(_) => {}
            None => has_gap = true,
        }
    }
    Ok(Search::NotFound { has_gap })
}

#[async_trait]
impl CommitProtocol for RestUpdate {
    fn was_made_for(&self, table: &TableHandle) -> bool {
        table.protocol() == Protocol::Update && table.name() == self.table
    }

    fn new_file(&self) -> Option<&str> {
        None
    }

    async fn inspect(&self, context: &RequestContext<'_>) -> Result<Evidence, Error> {
        let table = match context.look_up_table().await? {
            TableLookup::Found(table) => table,
            TableLookup::Decided(state) => return Ok(state.into()),
        };
        let has_gap = match search_for_marker(context, &table).await? {
            Search::Found => return Ok(CommitState::Succeeded.into()),
            Search::NotFound { has_gap } => has_gap,
        };
        if requirements_hold(&self.body, &table.metadata) {
            let state = CommitState::Open;
            return Ok(Evidence { state, has_gap });
        }
        Ok(Evidence::cannot_land(has_gap))
    }

    /// A commit to another branch satisfies every requirement, but takes the sequence number and
    /// the row ids of our snapshot. Recent Java servers report that as a conflict, and older ones
    /// as a bad request.
    async fn is_stale(&self, context: &RequestContext<'_>) -> bool {
        if context.snapshot.is_none() {
            return false;
        }
        let current = context.table.load_iceberg().await;
        current.is_ok_and(|current| adds_stale_snapshot(&self.body, &current.metadata))
    }

    /// A branch can be set back to the snapshot that the request asserts.
    fn can_become_valid_again(&self) -> bool {
        true
    }

    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error> {
        let current = context.check_table_before_resend().await?;
        if current.is_some_and(|current| self.may_be_resent_to(&current.metadata))
            && let Some(CatalogEntry { identifier, api }) = context.table.catalog_entry()
            && let CommitApi::Update(catalog) = api
        {
            return Ok(Resend::Sent(self.send(catalog, identifier).await));
        }
        Ok(Resend::Unsafe)
    }
}
