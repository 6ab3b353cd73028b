//! Describes an Iceberg table's data files and delete files to the code that reads their rows.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::common::Error;
use crate::common::location::{Location, StoreId};
use crate::data::deletes::{DeleteContent, DeleteFile};
use crate::data::not_rewritable;
use crate::data::read::{InputFile, Lineage};
use crate::data::rewrite::SourceFile;
use crate::data::schema::Schema;
use crate::data::transform::Transform;
use crate::iceberg::entries::FileContent;
use crate::iceberg::layout::Layout;
use crate::iceberg::snapshot::{FileFormat, FileKey, LiveFile};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::{FormatError, avro_position_deletes, parse_absolute};
use crate::storage::Stores;
use crate::tasks::compaction::source::is_accessible;

/// Converts the live files of one snapshot. Each delete file is converted once, and then shared.
pub struct Inputs<'a> {
    table: &'a IcebergTable,
    layout: &'a Layout,
    stores: &'a Stores,
    /// The key includes the sequence number, because a snapshot may list a delete file twice.
    deletes: HashMap<(FileKey, i64), Arc<DeleteFile>>,
    key_schemas: HashMap<Vec<i32>, Arc<Schema>>,
}

/// Returns why a data file with these delete files cannot be rewritten, if their manifest entries
/// show a reason.
pub fn obstacle(file: &LiveFile, deletes: &[Arc<LiveFile>]) -> Option<&'static str> {
    match file.format {
        _ if file.is_encrypted => Some("it is encrypted"),
        _ if !file.is_removable => Some("its manifest has a field that Lakewarden does not know"),
        FileFormat::Parquet => deletes.iter().find_map(|delete| delete_obstacle(delete)),
        FileFormat::Orc => Some("it is an ORC file"),
        FileFormat::Avro => Some("it is an Avro file"),
        FileFormat::Puffin | FileFormat::Other => Some("it has an unknown file format"),
    }
}

fn delete_obstacle(delete: &LiveFile) -> Option<&'static str> {
    let is_equality = delete.content == FileContent::EqualityDeletes;
    match delete.format {
        _ if delete.is_encrypted => Some("an encrypted delete file applies to it"),
        // The specification requires that a deletion vector is removed together with its file.
        FileFormat::Puffin if !delete.is_removable => {
            Some("the manifest of its deletion vector has a field that Lakewarden does not know")
        }
        FileFormat::Parquet => None,
        FileFormat::Avro | FileFormat::Puffin if !is_equality => None,
        FileFormat::Avro => Some("an equality delete file in Avro applies to it"),
        FileFormat::Orc => Some("a delete file in ORC applies to it"),
        FileFormat::Puffin | FileFormat::Other => {
            Some("a delete file of an unknown format applies to it")
        }
    }
}

impl<'a> Inputs<'a> {
    pub fn new(table: &'a IcebergTable, layout: &'a Layout, stores: &'a Stores) -> Self {
        Self {
            table,
            layout,
            stores,
            deletes: HashMap::new(),
            key_schemas: HashMap::new(),
        }
    }

    /// Describes a data file and the delete files that apply to it. It reads no file.
    ///
    /// Fails with `NotRewritable`, and names the data file, if one of them cannot be read exactly.
    pub async fn source_file(
        &mut self,
        file: &LiveFile,
        deletes: &[Arc<LiveFile>],
    ) -> Result<SourceFile, Error> {
        let location = parse_absolute(&file.path, &self.table.metadata_location)?.to_location();
        if let Some(reason) = obstacle(file, deletes) {
            return Err(not_rewritable(&location, reason));
        }
        let mut input = self.input_file(file, &location).await?;
        let spec = self.layout.spec(file.spec_id)?;
        for (field, value) in spec.fields.iter().zip(file.partition.iter()) {
            if field.transform == Some(Transform::Identity)
                && let Some(source_id) = field.source_id
            {
                input.constants.insert(source_id, value.clone());
            }
        }
        input.lineage = file.first_row_id.map(|first_row_id| Lineage {
            first_row_id,
            data_sequence_number: file.data_sequence_number,
        });
        let mut delete_files = Vec::with_capacity(deletes.len());
        for delete in deletes {
            delete_files.push(self.delete_file(delete, &location).await?);
        }
        Ok(SourceFile {
            file: Arc::new(input),
            path: file.path.clone(),
            data_sequence_number: file.data_sequence_number,
            deletes: delete_files,
            nan_counts: file.nan_counts.iter().copied().collect(),
        })
    }

    /// Describes a delete file that is read without a data file.
    pub async fn lone_delete_file(&mut self, delete: &LiveFile) -> Result<Arc<DeleteFile>, Error> {
        let location = parse_absolute(&delete.path, &self.table.metadata_location)?.to_location();
        self.delete_file(delete, &location).await
    }

    /// An error of the kind `NotRewritable` names `subject`.
    async fn delete_file(
        &mut self,
        delete: &LiveFile,
        subject: &Location,
    ) -> Result<Arc<DeleteFile>, Error> {
        let key = (delete.key(), delete.data_sequence_number);
        if let Some(known) = self.deletes.get(&key) {
            return Ok(known.clone());
        }
        if let Some(reason) = delete_obstacle(delete) {
            return Err(not_rewritable(subject, reason));
        }
        let file = self.input_file(delete, subject).await?;
        let details = delete.delete.as_deref();
        let content = if delete.content == FileContent::EqualityDeletes {
            let key_ids = details.map_or_else(Vec::new, |details| details.equality_ids.clone());
            DeleteContent::Equality {
                key_schema: self.key_schema(&key_ids, subject)?,
                key_ids,
                sequence_number: delete.data_sequence_number,
            }
        } else if delete.format == FileFormat::Puffin {
            let range =
                details.and_then(|details| details.content_offset.zip(details.content_size_bytes));
            let Some((offset, size_bytes)) = range else {
                let problem = "the manifest does not give the offset and size of a deletion vector";
                return Err(FormatError::damaged(problem).in_file(&file.location));
            };
            DeleteContent::Vector { offset, size_bytes }
        } else if delete.format == FileFormat::Avro {
            DeleteContent::AvroPositions(avro_position_deletes::decode)
        } else {
            DeleteContent::Positions
        };
        let file = Arc::new(file);
        let delete_file = Arc::new(DeleteFile { file, content });
        self.deletes.insert(key, delete_file.clone());
        Ok(delete_file)
    }

    fn key_schema(&mut self, ids: &[i32], subject: &Location) -> Result<Arc<Schema>, Error> {
        if let Some(known) = self.key_schemas.get(ids) {
            return Ok(known.clone());
        }
        // A key without fields would match every row.
        if ids.is_empty() {
            let reason = "an equality delete file without key fields applies to it";
            return Err(not_rewritable(subject, reason));
        }
        let Some(schema) = self.layout.key_schema(ids)? else {
            let reason = "an equality delete file applies to it whose key is in no schema";
            return Err(not_rewritable(subject, reason));
        };
        let schema = Arc::new(schema);
        self.key_schemas.insert(ids.to_vec(), schema.clone());
        Ok(schema)
    }

    /// A manifest can contain any path. One without a scheme in a table on S3 does not mean the
    /// worker's own disk, and on an object store `a//b` is another object than `a/b`.
    async fn input_file(&self, file: &LiveFile, subject: &Location) -> Result<InputFile, Error> {
        let parsed = parse_absolute(&file.path, &self.table.metadata_location)?;
        let is_normal = matches!(parsed.path, Cow::Borrowed(_));
        let location = parsed.to_location();
        if !is_accessible(self.stores, &self.table.location, &location) {
            let reason = "it or one of its delete files is in a store that the run cannot access";
            return Err(not_rewritable(subject, reason));
        }
        if !is_normal && location.store_id() != StoreId::Local {
            let reason = "it or one of its delete files has an irregular path";
            return Err(not_rewritable(subject, reason));
        }
        Ok(InputFile {
            store: self.stores.store_for(&location).await?,
            location,
            size_bytes: file.size_bytes,
            record_count: file.record_count,
            constants: BTreeMap::new(),
            lineage: None,
        })
    }
}
