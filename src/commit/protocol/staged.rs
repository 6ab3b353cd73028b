//! Creates the file of a new version with put-if-absent, from a copy in the state location.
//!
//! The copy lets a later run send exactly the same bytes again.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::catalog::request::{CatalogResponse, parse_request_location};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, digest};
use crate::storage::{StoreError, Stores, WriteMode};

/// A file that is to be created at `location` as a copy of `staged`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagedFile {
    pub location: String,
    pub staged: String,
    pub sha256: String,
}

impl StagedFile {
    /// Describes the file. The caller must write `content` to `staged`.
    pub fn new(location: &Location, content: &[u8], staged: &Location) -> Self {
        Self {
            location: location.to_string(),
            staged: staged.to_string(),
            sha256: digest::sha256(content),
        }
    }

    /// Creates the file if it is absent. The response is never an acceptance or a conflict.
    ///
    /// A file that was created may still not be part of the table, because another writer's version
    /// of that number may have existed and been cleaned up. A file that already exists may come
    /// from an earlier copy of this request.
    ///
    /// Without a `content`, the staged copy is read.
    pub async fn create(&self, content: Option<Bytes>, stores: &Stores) -> CatalogResponse {
        let prepared = async {
            let location = parse_request_location(&self.location)?;
            let content = match content {
                Some(content) => content,
                None => self.read_staged_copy(stores).await?,
            };
            let store = stores.store_for(&location).await?;
            Ok::<_, Error>((store, location, content))
        };
        let (store, location, content) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => return CatalogResponse::not_sent(error),
        };
        let file = &self.location;
        let error = match store.put(&location, content, WriteMode::IfAbsentOnce).await {
            Ok(true) => return CatalogResponse::Inconclusive(format!("{file} was created").into()),
            Ok(false) => {
                let explanation = format!("{file} exists, or is being written");
                return CatalogResponse::Inconclusive(explanation.into());
            }
            Err(error) => error,
        };
        let response = match error {
            StoreError::NotSent(_) => CatalogResponse::NotSent,
            StoreError::Denied(_) => CatalogResponse::Rejected,
            _ => CatalogResponse::Inconclusive,
        };
        let explanation = Error::new(ErrorKind::WriteFailed, format!("Cannot create {file}."));
        response(explanation.with_source(error).into())
    }

    async fn read_staged_copy(&self, stores: &Stores) -> Result<Bytes, Error> {
        let content = stores.read(&parse_request_location(&self.staged)?).await?;
        if digest::sha256(&content) != self.sha256 {
            return Err(Error::new(
                ErrorKind::ReadFailed,
                format!("{} has changed since it was staged.", self.staged),
            ));
        }
        Ok(content)
    }
}
