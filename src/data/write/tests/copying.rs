//! Tests of copying row groups without decoding them.

use arrow_array::{BooleanArray, Float64Array};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::*;
use crate::data::read::{InputFile, OpenFile, ReadOptions};

async fn open_input(file: &WrittenFile, options: &WriteOptions) -> Arc<OpenFile> {
    let stores = Stores::new(Default::default());
    let input = InputFile {
        store: stores.store_for(&file.location).await.unwrap(),
        location: file.location.clone(),
        size_bytes: file.size_bytes,
        record_count: file.record_count,
        constants: BTreeMap::new(),
        lineage: None,
    };
    let options = ReadOptions {
        schema: options.schema.clone(),
        name_mapping: None,
        keeps_dictionaries: false,
    };
    let file = OpenFile::open(Arc::new(input), Arc::new(options)).await;
    Arc::new(file.unwrap())
}

fn copyable(
    input: &Arc<OpenFile>,
    options: &WriteOptions,
    target: u64,
) -> Option<CopyableRowGroup> {
    CopyableRowGroup::new(input, 0, &BTreeMap::new(), options, target)
}

fn paged_options() -> WriteOptions {
    let mut options = blob_options();
    options.page_rows = 100;
    options.columns.get_mut(&1).unwrap().bloom_filter = Some(BloomFilter {
        false_positive_probability: 0.01,
        distinct_values: None,
    });
    options
}

#[tokio::test]
async fn a_copy_of_a_whole_file_is_identical_even_if_pages_span_downloads() {
    let folder = Folder::new();
    let rows = blob_rows(0..1_500, 60, 0);
    let large_rows = blob_rows(0..12_000, 200, 0);
    for rows in [rows, large_rows] {
        let mut options = paged_options();
        options.columns.get_mut(&2).unwrap().metrics = MetricsMode::Truncate(16);
        let options = Arc::new(options);
        let mut writer = folder.writer(&options, LARGE_TARGET);
        writer.write(rows).await.unwrap();
        let original = writer.finish().await.unwrap().remove(0);
        let input = open_input(&original, &options).await;
        let mut writer = folder.writer(&options, original.size_bytes);
        let row_group = copyable(&input, &options, original.size_bytes);
        writer.copy(row_group.unwrap()).await.unwrap();
        let copy = writer.finish().await.unwrap().remove(0);
        assert_eq!(copy.metrics, original.metrics);
        let content = |file: &WrittenFile| std::fs::read(file.location.path()).unwrap();
        assert!(content(&copy) == content(&original));
    }
}

#[tokio::test]
async fn copied_and_encoded_rows_fill_files_of_the_target_size() {
    let folder = Folder::new();
    let options = Arc::new(blob_options());
    let target = 20_000;
    let mut writer = folder.writer(&options, target);
    let mut rows = 0;
    // Two of the row groups of 125 rows would exceed the target, and one is too small for a file.
    for count in [180, 125, 125, 100, 100, 190] {
        let batch = blob_rows(rows..rows + count, 100, 0);
        let input = folder.write_one(blob_options(), &batch).await;
        let input = open_input(&input, &options).await;
        writer
            .copy(copyable(&input, &options, target).unwrap())
            .await
            .unwrap();
        rows += count;
        writer
            .write(blob_rows(rows..rows + 10, 100, 0))
            .await
            .unwrap();
        rows += 10;
    }
    let files = writer.finish().await.unwrap();
    assert_sizes(&files, target);
    let mut ids = ids_in(&files);
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..rows));
}

#[tokio::test]
async fn a_row_group_is_only_copied_if_it_suits_the_table() {
    let folder = Folder::new();
    let file = folder
        .write_one(blob_options(), &blob_rows(0..200, 100, 0))
        .await;
    let input = open_input(&file, &blob_options()).await;
    let target = file.size_bytes;
    assert!(copyable(&input, &blob_options(), target).is_some());
    assert!(copyable(&input, &blob_options(), target * 3).is_none());
    assert!(copyable(&input, &blob_options(), target / 2).is_none());
    assert!(copyable(&input, &paged_options(), target).is_none());
    let is_copyable_after = |change: fn(&mut Vec<Field>)| {
        let mut fields = blob_options().schema.fields.clone();
        change(&mut fields);
        copyable(&input, &options_for(fields), target).is_some()
    };
    assert!(is_copyable_after(
        |fields| fields[0].name = "renamed".to_owned()
    ));
    assert!(!is_copyable_after(|fields| fields[0].id = 3));
    assert!(!is_copyable_after(|fields| fields[0].is_required = true));
    assert!(!is_copyable_after(
        |fields| fields[0].field_type = Type::Time
    ));
    assert!(!is_copyable_after(|fields| fields.reverse()));
    let mut snappy = blob_options();
    snappy.compression = Compression::SNAPPY;
    assert!(copyable(&input, &snappy, target).is_none());
}

#[tokio::test]
async fn another_writers_row_group_needs_trusted_statistics_and_portable_encodings() {
    let folder = Folder::new();
    let mut options = options_for(vec![
        Field::optional(1, "flag", Type::Boolean),
        Field::optional(2, "number", Type::Double),
    ]);
    options.compression = Compression::UNCOMPRESSED;
    options.row_group_bytes = 1;
    for (created_by, version, number, is_copyable) in [
        (
            "parquet-mr version 1.15.2 (build a)",
            WriterVersion::PARQUET_1_0,
            1.0,
            true,
        ),
        (
            "parquet-mr version 1.15.2 (build a)",
            WriterVersion::PARQUET_2_0,
            1.0,
            false,
        ),
        (
            "parquet-mr version 1.15.2 (build a)",
            WriterVersion::PARQUET_1_0,
            f64::NAN,
            true,
        ),
        (
            "parquet-mr version 1.8.1 (build a)",
            WriterVersion::PARQUET_1_0,
            1.0,
            false,
        ),
        ("something else", WriterVersion::PARQUET_1_0, 1.0, false),
    ] {
        let flags = Arc::new(BooleanArray::from(vec![true, false]));
        let numbers = Arc::new(Float64Array::from(vec![number, 2.0]));
        let rows = batch_of(&options, vec![flags, numbers]);
        let properties = WriterProperties::builder()
            .set_created_by(created_by.to_owned())
            .set_writer_version(version);
        let writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build()));
        let mut writer = writer.unwrap();
        writer.write(&rows).unwrap();
        let bytes = writer.into_inner().unwrap();
        let mut file = folder
            .write_one(options_for(options.schema.fields.clone()), &rows)
            .await;
        file.size_bytes = bytes.len() as u64;
        std::fs::write(file.location.path(), bytes).unwrap();
        let input = open_input(&file, &options).await;
        let row_group = copyable(&input, &options, LARGE_TARGET);
        assert_eq!(row_group.is_some(), is_copyable, "{created_by} {version:?}");
        if let Some(row_group) = row_group {
            let options = Arc::new(options_for(options.schema.fields.clone()));
            let mut writer = folder.writer(&options, LARGE_TARGET);
            writer.copy(row_group).await.unwrap();
            let copies = writer.finish().await.unwrap();
            assert_eq!(show_rows(&read(&copies)), show_rows(&[rows]));
            let copied = &copies[0].metrics[&2];
            assert_eq!(copied.lower_bound, file.metrics[&2].lower_bound);
            assert_eq!(copied.nan_count, file.metrics[&2].nan_count);
        }
    }
}

#[tokio::test]
async fn a_damaged_page_fails_the_copy_and_names_the_input() {
    let folder = Folder::new();
    let options = Arc::new(paged_options());
    let file = folder
        .write_one(paged_options(), &blob_rows(0..300, 100, 0))
        .await;
    let intact = std::fs::read(file.location.path()).unwrap();
    let (start, length) = footer_of(&file).row_group(0).column(1).byte_range();
    // These are in a page's type, in its compressed size, and in the body of the last page.
    for position in [start + 1, start + 7, start + length - 1] {
        let mut damaged = intact.clone();
        damaged[position as usize] ^= 0x10;
        std::fs::write(file.location.path(), damaged).unwrap();
        let input = open_input(&file, &options).await;
        let outputs = Folder::new();
        let mut writer = outputs.writer(&options, file.size_bytes * 3 / 2);
        let row_group = copyable(&input, &options, file.size_bytes).unwrap();
        writer.copy(row_group).await.unwrap();
        let error = writer.finish().await.unwrap_err();
        assert_eq!(error.file().unwrap().path(), file.location.path());
        assert_eq!(outputs.directory.path().read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_copied_bound_of_zero_keeps_its_sign_or_the_row_group_is_decoded() {
    let folder = Folder::new();
    let mut options = options_for(vec![Field::optional(1, "number", Type::Double)]);
    options.compression = Compression::UNCOMPRESSED;
    let rows = batch_of(&options, vec![Arc::new(Float64Array::from(vec![0.0, 2.0]))]);
    let options = Arc::new(options);
    let mut writer = folder.writer(&options, LARGE_TARGET);
    writer.write(rows.clone()).await.unwrap();
    let mut file = writer.finish().await.unwrap().remove(0);
    // Our own footer has the lower bound -0.
    let input = open_input(&file, &options).await;
    let target = 2 * input.metadata.row_group(0).compressed_size() as u64;
    assert!(copyable(&input, &options, target).is_none());

    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    let bytes = writer.into_inner().unwrap();
    file.size_bytes = bytes.len() as u64;
    std::fs::write(file.location.path(), bytes).unwrap();
    let input = open_input(&file, &options).await;
    let target = 2 * input.metadata.row_group(0).compressed_size() as u64;
    let mut writer = folder.writer(&options, LARGE_TARGET);
    writer
        .copy(copyable(&input, &options, target).unwrap())
        .await
        .unwrap();
    let copy = writer.finish().await.unwrap().remove(0);
    assert_eq!(copy.metrics[&1].lower_bound, Some(Value::Double(0.0)));
    let footer = footer_of(&copy);
    let lower = footer
        .row_group(0)
        .column(0)
        .statistics()
        .unwrap()
        .min_bytes_opt();
    assert_eq!(lower.unwrap(), (-0.0_f64).to_le_bytes());
}
