//! Describes a Delta table's data files and deletion vectors to the code that reads their rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;

use super::partitions::text_of;
use super::setup::Setup;
use crate::common::Error;
use crate::common::location::{Location, LocationRef, StoreId};
use crate::data::deletes::{DeleteContent, DeleteFile, SourceFile, VECTOR_MAGIC};
use crate::data::read::{InputFile, Lineage};
use crate::data::schema::{Field, ROW_ID};
use crate::data::value::Value;
use crate::delta::columns::Columns;
use crate::delta::live_files::{LiveFile, VectorContent};
use crate::delta::write_options::stores_partition_columns;
use crate::storage::{Stores, footer};
use crate::tasks::compaction::source::{Described, is_accessible};

const CONCURRENT_REQUESTS: usize = 32;

const INACCESSIBLE: &str = "it or one of its delete files is in a store that the run cannot access";

/// Returns why a file cannot be rewritten exactly, if its `add` action shows a reason.
pub fn obstacle(setup: &Setup, file: &LiveFile) -> Option<&'static str> {
    let fields = setup.columns.partition_fields();
    let is_text_or_null = |field: &Field| {
        let value = file.partition_values.get(&field.name);
        value.is_none_or(|value| value.is_string() || value.is_null())
    };
    if file.is_disputed {
        Some("the log also removes it under another spelling of its path")
    } else if !fields.iter().all(is_text_or_null) {
        Some("one of its partition values is not a string")
    } else if setup
        .columns
        .has_unknown_partition_key(&file.partition_values)
    {
        Some("one of its partition values is not named after a partition column")
    } else if keeps_row_ids(setup) && lineage(file).is_none() {
        Some("it has no row ids, although row tracking is enabled")
    } else {
        constants(setup, file).err()
    }
}

fn keeps_row_ids(setup: &Setup) -> bool {
    let fields = &setup.rewriter.write.schema.fields;
    fields.iter().rev().take(2).any(|field| field.id == ROW_ID)
}

fn lineage(file: &LiveFile) -> Option<Lineage> {
    Some(Lineage {
        first_row_id: file.base_row_id?,
        data_sequence_number: file.default_row_commit_version?,
    })
}

/// Returns the values of the partition columns, if the new files must hold them.
fn constants(setup: &Setup, file: &LiveFile) -> Result<BTreeMap<i32, Option<Value>>, &'static str> {
    let snapshot = &setup.table.snapshot;
    let mut constants = BTreeMap::new();
    if stores_partition_columns(&snapshot.protocol, &snapshot.metadata) {
        for field in setup.columns.partition_fields() {
            let value =
                Columns::exact_partition_value(field, text_of(&file.partition_values, field))
                    .map_err(|_| "engines read one of its partition values differently")?;
            constants.insert(field.id, value);
        }
    }
    Ok(constants)
}

/// Returns whether a path has no empty segment, and no `.` or `..`. On an object store, `a//b` is
/// another object than `a/b`.
fn is_regular(uri: &str) -> bool {
    let decoded = percent_decode_str(uri).decode_utf8_lossy();
    let path = match LocationRef::parse(uri) {
        Some(_) => decoded
            .split_once("://")
            .map_or(&*decoded, |(_, rest)| rest),
        None => &decoded,
    };
    let mut segments = path.trim_start_matches('/').split('/');
    segments.all(|segment| !matches!(segment, "" | "." | ".."))
}

/// Describes each file. It looks up what the log lacks: the row count of a file without statistics,
/// and the size of a file of deletion vectors.
pub async fn describe(
    setup: &Setup,
    files: &[Arc<LiveFile>],
    stores: &Stores,
) -> Result<Vec<Described>, Error> {
    let lookups: Vec<_> = files
        .iter()
        .map(|file| describe_one(setup, file, stores).boxed())
        .collect();
    let described = stream::iter(lookups).buffered(CONCURRENT_REQUESTS).boxed();
    described.try_collect().await
}

async fn describe_one(setup: &Setup, file: &LiveFile, stores: &Stores) -> Result<Described, Error> {
    let root = &setup.table.root;
    let location = file.location(root)?;
    if !is_accessible(stores, root, &location) {
        return Ok(Err(INACCESSIBLE));
    }
    if !is_regular(&file.path) && location.store_id() != StoreId::Local {
        return Ok(Err("it or one of its delete files has an irregular path"));
    }
    let constants = match constants(setup, file) {
        Ok(constants) => constants,
        Err(reason) => return Ok(Err(reason)),
    };
    let record_count = match file.record_count {
        Some(count) => count,
        None => {
            let footer = footer::read(stores, &location, file.size_bytes).await?;
            footer.file_metadata().num_rows().cast_unsigned()
        }
    };
    let mut input = input_file(stores, location, file.size_bytes, record_count).await?;
    let cardinality = file.deleted_rows().unwrap_or(0);
    let vector = match file.vector_content(root)? {
        None => None,
        Some(VectorContent::Inline(bytes)) if !bytes.starts_with(&VECTOR_MAGIC) => {
            return Ok(Err(
                "its deletion vector has a format that Lakewarden does not know",
            ));
        }
        Some(VectorContent::Inline(bytes)) => Some(DeleteFile {
            file: Arc::new(InputFile {
                record_count: cardinality,
                ..input.clone()
            }),
            content: DeleteContent::InlineVector(bytes.into()),
        }),
        Some(VectorContent::Stored { file, .. }) if !is_accessible(stores, root, &file) => {
            return Ok(Err(INACCESSIBLE));
        }
        Some(VectorContent::Stored {
            file,
            offset,
            size_bytes,
        }) => {
            let size = stores.store_for(&file).await?.size(&file).await;
            let size = size.map_err(|error| error.to_read_error(&file))?;
            Some(DeleteFile {
                file: Arc::new(input_file(stores, file, size.cast_unsigned(), cardinality).await?),
                content: DeleteContent::Vector { offset, size_bytes },
            })
        }
    };
    input.constants = constants;
    input.lineage = lineage(file);
    Ok(Ok(SourceFile {
        // Two spellings of a path must not put the same file into a group twice.
        path: input.location.to_string(),
        file: Arc::new(input),
        data_sequence_number: 0,
        deletes: vector.into_iter().map(Arc::new).collect(),
        nan_counts: BTreeMap::new(),
    }))
}

async fn input_file(
    stores: &Stores,
    location: Location,
    size_bytes: u64,
    record_count: u64,
) -> Result<InputFile, Error> {
    Ok(InputFile {
        store: stores.store_for(&location).await?,
        location,
        size_bytes,
        record_count,
        constants: BTreeMap::new(),
        lineage: None,
    })
}
