//! Reads position delete files, in Parquet and in Avro.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::bitmap::{Marker, RowBitmap};
use super::{
    AppliedDelete, AvroDecoder, DeleteContent, DeleteFile, SourceFile, concurrent_downloads,
    damaged,
};
use crate::common::{Error, ErrorKind, limits};
use crate::data::read::{InputFile, ReadOptions};
use crate::data::resources::{Resources, compute};
use crate::data::scan::process_batches;
use crate::data::schema::{Field, Schema, Type};
use crate::storage::transfer::read_range;

pub const FILE_PATH: i32 = 2_147_483_546;
pub const POS: i32 = 2_147_483_545;

/// Receives the path of a data file and some of its deleted positions.
type Visitor<'a> = &'a mut dyn FnMut(&str, &[i64]) -> Result<(), Error>;

/// Both columns are read as optional, so that a missing column and a null value are found alike.
pub fn read_options() -> Arc<ReadOptions> {
    let fields = vec![
        Field::optional(FILE_PATH, "file_path", Type::String),
        Field::optional(POS, "pos", Type::Long),
    ];
    Arc::new(ReadOptions {
        schema: Arc::new(Schema::iceberg(fields)),
        name_mapping: None,
        keeps_dictionaries: true,
    })
}

/// Finds the rows of a group that paths and positions name.
struct RowFinder {
    file_indexes: HashMap<String, usize>,
    bitmap: Arc<RowBitmap>,
}

impl RowFinder {
    /// Like other readers, this ignores a position beyond the file's last row. It also ignores a
    /// data file that the delete file names but does not apply to.
    fn mark(
        &self,
        applied: &AppliedDelete,
        path: &str,
        positions: &[i64],
        marker: &mut Marker<'_>,
    ) -> Result<(), Error> {
        let Some(&file_index) = self.file_indexes.get(path) else {
            return Ok(());
        };
        if !applied.targets.contains(file_index as u32) {
            return Ok(());
        }
        for &position in positions {
            let Ok(position) = u64::try_from(position) else {
                let file = &applied.delete.file.location;
                return Err(damaged(file, "it has a negative position"));
            };
            if let Some(number) = self.bitmap.row_number(file_index, position) {
                marker.mark(number)?;
            }
        }
        Ok(())
    }
}

/// Marks the rows that the position delete files among `deletes` remove. The paths of `files` must
/// be distinct.
pub async fn mark(
    files: &[SourceFile],
    deletes: &[AppliedDelete],
    bitmap: &Arc<RowBitmap>,
    resources: Resources,
) -> Result<(), Error> {
    let mut in_parquet = Vec::new();
    let mut in_avro = Vec::new();
    for applied in deletes {
        match applied.delete.content {
            DeleteContent::Positions => in_parquet.push(applied.clone()),
            DeleteContent::AvroPositions(decoder) => in_avro.push((applied.clone(), decoder)),
            DeleteContent::Vector { .. }
            | DeleteContent::InlineVector(_)
            | DeleteContent::Equality { .. } => {}
        }
    }
    if in_parquet.is_empty() && in_avro.is_empty() {
        return Ok(());
    }
    let mut file_indexes = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        file_indexes.insert(file.path.clone(), index);
    }
    let finder = Arc::new(RowFinder {
        file_indexes,
        bitmap: bitmap.clone(),
    });
    mark_from_parquet(in_parquet, finder.clone(), resources).await?;
    mark_from_avro(in_avro, finder, resources).await
}

async fn mark_from_parquet(
    deletes: Vec<AppliedDelete>,
    finder: Arc<RowFinder>,
    resources: Resources,
) -> Result<(), Error> {
    let inputs = deletes
        .iter()
        .map(|applied| applied.delete.file.clone())
        .collect();
    let batches = process_batches(inputs, read_options(), resources, move |rows| {
        let applied = &deletes[rows.file_index];
        let mut marker = finder.bitmap.marker();
        visit_batch(&applied.delete.file, &rows.batch, &mut |path, positions| {
            finder.mark(applied, path, positions, &mut marker)
        })?;
        marker.finish()
    });
    batches.try_collect().await
}

async fn mark_from_avro(
    deletes: Vec<(AppliedDelete, AvroDecoder)>,
    finder: Arc<RowFinder>,
    resources: Resources,
) -> Result<(), Error> {
    let largest_bytes = deletes
        .iter()
        .map(|(applied, _)| applied.delete.file.size_bytes)
        .max();
    let downloads = stream::iter(deletes).map(move |(applied, decoder)| {
        let finder = finder.clone();
        async move {
            let content = download(&applied.delete.file).await?;
            compute(move || {
                let file = &applied.delete.file;
                let mut marker = finder.bitmap.marker();
                visit_avro(file, decoder, &content, &mut |path, positions| {
                    finder.mark(&applied, path, positions, &mut marker)
                })?;
                marker.finish()
            })
            .await
        }
    });
    let concurrency = concurrent_downloads(largest_bytes.unwrap_or_default(), resources);
    let finished = downloads.buffered(concurrency).boxed();
    finished.try_collect().await
}

/// Returns the distinct paths of the data files that a position delete file names. Fails for any
/// other kind of delete file.
pub async fn named_paths(
    delete: &DeleteFile,
    resources: Resources,
) -> Result<BTreeSet<String>, Error> {
    fn add_to(paths: &mut BTreeSet<String>, path: &str) -> Result<(), Error> {
        if !paths.contains(path) {
            paths.insert(path.to_owned());
        }
        Ok(())
    }
    let file = delete.file.clone();
    match delete.content {
        DeleteContent::Positions => {
            let inputs = vec![file.clone()];
            let mut batches = process_batches(inputs, read_options(), resources, move |rows| {
                let mut paths = BTreeSet::new();
                visit_batch(&file, &rows.batch, &mut |path, _| add_to(&mut paths, path))?;
                Ok(paths)
            });
            let mut all_paths = BTreeSet::new();
            while let Some(paths) = batches.try_next().await? {
                all_paths.extend(paths);
            }
            Ok(all_paths)
        }
        DeleteContent::AvroPositions(decoder) => {
            let content = download(&file).await?;
            compute(move || {
                let mut paths = BTreeSet::new();
                visit_avro(&file, decoder, &content, &mut |path, _| {
                    add_to(&mut paths, path)
                })?;
                Ok(paths)
            })
            .await
        }
        DeleteContent::Vector { .. }
        | DeleteContent::InlineVector(_)
        | DeleteContent::Equality { .. } => Err(Error::new(
            ErrorKind::WorkerFailed,
            format!("{} is not a position delete file.", file.location),
        )),
    }
}

/// Calls `visit` once for each run of rows with the same path.
fn visit_batch(file: &InputFile, batch: &RecordBatch, visit: Visitor<'_>) -> Result<(), Error> {
    let incomplete = || damaged(&file.location, "a row lacks its file_path or its pos");
    let [paths, positions] = batch.columns() else {
        return Err(incomplete());
    };
    if paths.logical_null_count() > 0 || positions.logical_null_count() > 0 {
        return Err(incomplete());
    }
    let positions = positions.as_primitive_opt::<Int64Type>();
    let positions = positions.ok_or_else(incomplete)?.values();
    let mut start = 0;
    if let Some(dictionary) = paths.as_dictionary_opt::<Int32Type>() {
        let paths = dictionary.values().as_string_opt::<i32>();
        let paths = paths.ok_or_else(incomplete)?;
        for run in dictionary.keys().values().chunk_by(|a, b| a == b) {
            let end = start + run.len();
            visit(paths.value(run[0] as usize), &positions[start..end])?;
            start = end;
        }
        return Ok(());
    }
    let paths = paths.as_string_opt::<i32>().ok_or_else(incomplete)?;
    while start < paths.len() {
        let path = paths.value(start);
        let end = (start + 1..paths.len()).find(|row| paths.value(*row) != path);
        let end = end.unwrap_or(paths.len());
        visit(path, &positions[start..end])?;
        start = end;
    }
    Ok(())
}

async fn download(file: &InputFile) -> Result<Bytes, Error> {
    let size = file.size_bytes;
    limits::FILE_BYTES
        .check(size)
        .map_err(|limit| limit.to_error(&file.location).with_file(&file.location))?;
    read_range(file.store.as_ref(), &file.location, 0..size, size).await
}

fn visit_avro(
    file: &InputFile,
    decoder: AvroDecoder,
    content: &[u8],
    visit: Visitor<'_>,
) -> Result<(), Error> {
    let mut rows: u64 = 0;
    let mut outcome = Ok(());
    decoder(&file.location, content, &mut |path, position| {
        rows += 1;
        if outcome.is_ok() {
            outcome = visit(path, &[position]);
        }
    })?;
    outcome?;
    if rows != file.record_count {
        let expected = file.record_count;
        let problem = format!("it has {rows} rows, but the table records {expected}");
        return Err(damaged(&file.location, problem));
    }
    Ok(())
}
