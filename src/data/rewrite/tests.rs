//! Tests of whole rewrites, whose results are read with the `parquet` crate alone.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Float64Array, ListArray, RecordBatch, StringArray};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaDataReader;

use super::*;
use crate::common::location::Location;
use crate::data::deletes::tests::{AMPLE, Folder, equality, longs, one_column, resources};
use crate::data::schema::{Field, Schema, Type};
use crate::data::sort::SortField;
use crate::data::transform::Transform;
use crate::data::value::Value;
use crate::storage::Store;

#[async_trait::async_trait]
impl Destination for Folder {
    async fn new_file(&self, _: &Partition) -> Result<(Location, Arc<dyn Store>), Error> {
        Ok((self.new_location(), self.store.clone()))
    }
}

fn rewriter(schema: &Schema) -> Rewriter {
    let write = WriteOptions {
        schema: Arc::new(schema.clone()),
        compression: Compression::UNCOMPRESSED,
        uses_version_2_pages: false,
        row_group_bytes: 500,
        page_bytes: 1 << 20,
        page_rows: 20_000,
        dictionary_bytes: 1 << 20,
        bloom_filter_max_bytes: 1 << 20,
        columns: BTreeMap::new(),
        footer_entries: Vec::new(),
    };
    Rewriter {
        write: Arc::new(write),
        name_mapping: None,
        order: RowOrder::Unsorted,
        verifies_content: false,
        progress: Arc::default(),
    }
}

fn group(files: &[SourceFile]) -> FileGroup {
    FileGroup {
        files: files.to_vec(),
        partitioning: Partitioning::Same(Vec::new()),
        target_file_bytes: 1 << 20,
    }
}

fn identity(schema: &Schema, id: i32) -> Term {
    Term {
        column: schema.column(id).unwrap(),
        transform: Transform::Identity,
    }
}

fn batches(file: &WrittenFile) -> impl Iterator<Item = RecordBatch> + use<> {
    let file = std::fs::File::open(file.location.path()).unwrap();
    let reader = ParquetRecordBatchReader::try_new(file, 1000).unwrap();
    reader.map(Result::unwrap)
}

fn ids(files: &[WrittenFile]) -> Vec<i64> {
    let mut ids = Vec::new();
    for batch in files.iter().flat_map(batches) {
        ids.extend(batch.column(0).as_primitive::<Int64Type>().values());
    }
    ids
}

/// The inputs have row groups of 100 rows, which is more than the writer puts into one.
fn has_copied_row_group(file: &WrittenFile) -> bool {
    let file = std::fs::File::open(file.location.path()).unwrap();
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap();
    footer
        .row_groups()
        .iter()
        .any(|group| group.num_rows() == 100)
}

#[tokio::test]
async fn the_live_rows_are_written_once_in_every_mode() {
    let folder = Arc::new(Folder::new().await);
    let mut schema = one_column(1, Type::Long);
    schema.fields.push(Field::optional(2, "name", Type::String));
    let mut files = Vec::new();
    for first in [0, 250, 500] {
        let names = (first..first + 250).map(|id| (id % 7).to_string());
        let mut columns = longs(first..first + 250);
        columns.push(Arc::new(StringArray::from_iter_values(names)));
        files.push(folder.data(&schema, columns));
    }
    let positions: Vec<_> = (90..210).map(|row| (files[0].path.clone(), row)).collect();
    files[0].deletes.push(folder.positions(&positions));
    let names = one_column(2, Type::String);
    let keys = folder.parquet(&names, vec![Arc::new(StringArray::from(vec!["3"]))]);
    files[2].deletes.push(equality(keys, &names, &[2]));
    let is_deleted = |id: &i64| (90..210).contains(id) || (*id >= 500 && id % 7 == 3);
    let live: Vec<i64> = (0..750).filter(|id| !is_deleted(id)).collect();

    let descending = RowOrder::Sorted(vec![SortField {
        term: identity(&schema, 1),
        is_descending: true,
        nulls_first: false,
    }]);
    for memory_bytes in [30_000, AMPLE] {
        for order in [RowOrder::Unsorted, descending.clone()] {
            for verifies_content in [false, true] {
                let rewriter = Rewriter {
                    order: order.clone(),
                    verifies_content,
                    ..rewriter(&schema)
                };
                let result =
                    rewriter.rewrite(group(&files), folder.clone(), resources(memory_bytes));
                let result = result.await.unwrap();
                let mut written = ids(&result.files);
                if order == descending {
                    written.reverse();
                } else if !verifies_content {
                    // A copied row group may come before rows that were read earlier.
                    written.sort_unstable();
                }
                assert_eq!(written, live);
                let may_copy = order == RowOrder::Unsorted && !verifies_content;
                assert_eq!(result.files.iter().any(has_copied_row_group), may_copy);
                assert_eq!(result.deleted_rows as usize, 750 - live.len());
                assert_eq!(rewriter.progress.finished_rows.get(), 750);
            }
        }
    }
}

#[tokio::test]
async fn no_file_is_written_if_every_row_is_deleted() {
    let folder = Arc::new(Folder::new().await);
    let schema = one_column(1, Type::Long);
    let mut file = folder.data(&schema, longs([1, 1]));
    let keys = folder.parquet(&schema, longs([1]));
    file.deletes.push(equality(keys, &schema, &[1]));
    let rewriter = rewriter(&schema);
    let result = rewriter.rewrite(group(&[file]), folder.clone(), resources(AMPLE));
    let result = result.await.unwrap();
    assert!(result.files.is_empty());
    assert_eq!(result.deleted_rows, 2);
}

#[tokio::test]
async fn computed_partitions_keep_nans_together_and_the_zeros_apart() {
    let folder = Arc::new(Folder::new().await);
    let schema = one_column(1, Type::Double);
    let values = [Some(-f64::NAN), Some(0.0), None, Some(-0.0), Some(f64::NAN)];
    let column: ArrayRef = Arc::new(Float64Array::from(values.to_vec()));
    let files = [(); 2].map(|()| folder.data(&schema, vec![column.clone()]));
    let group = FileGroup {
        partitioning: Partitioning::Computed(vec![None, Some(identity(&schema, 1))]),
        ..group(&files)
    };
    let rewriter = Rewriter {
        verifies_content: true,
        ..rewriter(&schema)
    };
    let result = rewriter.rewrite(group, folder.clone(), resources(AMPLE));
    let mut counts = Vec::new();
    for file in result.await.unwrap().files {
        for batch in batches(&file) {
            for value in batch.column(0).as_primitive::<Float64Type>() {
                assert_eq!(file.partition, [None, value.map(Value::Double)]);
            }
        }
        counts.push(file.record_count);
    }
    counts.sort_unstable();
    assert_eq!(counts, [2, 2, 2, 4]);
}

#[tokio::test]
async fn a_miscounted_or_repeated_input_fails_and_is_named() {
    let folder = Arc::new(Folder::new().await);
    let schema = one_column(1, Type::Long);
    let intact = folder.data(&schema, longs(0..5));
    let mut bad_files = vec![intact.clone()];
    for record_count in [4, 6, u64::MAX] {
        let mut file = folder.data(&schema, longs(0..5));
        Arc::make_mut(&mut file.file).record_count = record_count;
        bad_files.push(file);
    }
    let rewriter = rewriter(&schema);
    for bad in bad_files {
        let group = group(&[intact.clone(), bad.clone()]);
        let result = rewriter.rewrite(group, folder.clone(), resources(AMPLE));
        let error = result.await.err().unwrap();
        assert!(error.file().unwrap().is_same_location(&bad.file.location));
    }
}

#[tokio::test]
async fn rows_that_were_not_read_or_not_written_fail_the_counts() {
    let folder = Folder::new().await;
    let schema = one_column(1, Type::Long);
    let files = vec![folder.data(&schema, longs(0..5))];
    let rewriter = rewriter(&schema);
    let tally = Arc::new(Tally::new(&files, Arc::default()));
    let check = |record_count| {
        let file = WrittenFile {
            location: folder.new_location(),
            partition: Vec::new(),
            size_bytes: 1,
            record_count,
            split_offsets: Vec::new(),
            metrics: BTreeMap::new(),
        };
        tally.check_counts(&[file]).map_err(|error| error.kind)
    };
    assert_eq!(check(0), Err(ErrorKind::VerificationFailed));
    let deletes = Deletes::load(&files, &schema, None, resources(AMPLE)).await;
    let input = Input {
        files,
        deletes: deletes.unwrap(),
        write: rewriter.write.clone(),
        target_file_bytes: 1,
        may_copy: false,
        computes_checksum: false,
    };
    let pieces = input.read(
        rewriter.read_options(false),
        tally.clone(),
        resources(AMPLE),
    );
    assert_eq!(pieces.count().await, 1);
    assert_eq!(check(5), Ok(0));
    assert_eq!(check(4), Err(ErrorKind::VerificationFailed));
    assert_eq!(check(6), Err(ErrorKind::VerificationFailed));
}

#[test]
fn the_checksum_ignores_only_the_order_of_whole_rows() {
    type List = Option<Vec<Option<f64>>>;
    let of = |rows: Vec<(i64, List)>| {
        let ids = longs(rows.iter().map(|(id, _)| *id)).remove(0);
        let lists = rows.into_iter().map(|(_, list)| list);
        let lists = ListArray::from_iter_primitive::<Float64Type, _, _>(lists);
        let columns = [("id", ids), ("list", Arc::new(lists) as ArrayRef)];
        checksum::checksum(&RecordBatch::try_from_iter(columns).unwrap()).unwrap()
    };
    let mut lists: Vec<List> = vec![None, Some(vec![]), Some(vec![None])];
    for value in [0.0, -0.0, f64::NAN, -f64::NAN] {
        lists.push(Some(vec![Some(value)]));
    }
    let mut checksums = HashSet::new();
    for first in &lists {
        for second in &lists {
            let checksum = of(vec![(1, first.clone()), (2, second.clone())]);
            assert_eq!(checksum, of(vec![(2, second.clone()), (1, first.clone())]));
            assert!(checksums.insert(checksum));
        }
    }
    assert_ne!(of(vec![(1, None); 3]), of(vec![(1, None)]));
}

#[tokio::test]
async fn a_new_file_with_other_values_fails_verification() {
    let folder = Folder::new().await;
    let schema = Arc::new(one_column(1, Type::Long));
    let rows = RecordBatch::try_new(schema.to_arrow(), longs([1, 2])).unwrap();
    let expected = checksum::checksum(&rows).unwrap();
    for (values, outcome) in [
        ([2, 1], Ok(())),
        ([1, 3], Err(ErrorKind::VerificationFailed)),
    ] {
        let files = vec![folder.parquet(&schema, longs(values))];
        let verified = checksum::verify(files, schema.clone(), expected, resources(AMPLE));
        assert_eq!(verified.await.map_err(|error| error.kind), outcome);
    }
}

#[tokio::test]
async fn an_obstacle_is_found_in_the_footer_and_by_the_rewrite() {
    let folder = Arc::new(Folder::new().await);
    let schema = one_column(1, Type::Long);
    let strings: ArrayRef = Arc::new(StringArray::from(vec!["a"]));
    let files = [
        folder.data(&schema, longs([1])),
        folder.data(&one_column(1, Type::String), vec![strings]),
    ];
    let rewriter = rewriter(&schema);
    let obstacles = rewriter.find_obstacles(&files).await.unwrap();
    assert_eq!(obstacles[0], None);
    let result = rewriter.rewrite(group(&files), folder.clone(), resources(AMPLE));
    let error = result.await.err().unwrap();
    assert_eq!(error.kind, ErrorKind::NotRewritable(obstacles[1].unwrap()));
    assert!(
        error
            .file()
            .unwrap()
            .is_same_location(&files[1].file.location)
    );
}
