//! Tests of footers, damage, batch sizes and downloads.

use std::io::Read;
use std::sync::Arc;

use arrow_schema::DataType;
use futures::{StreamExt, TryStreamExt};
use parquet::basic::Compression;
use parquet::file::metadata::{
    KeyValue, ParquetMetaDataReader, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::fixture::{
    RESOURCES, TestFile, bytes, encode, list, numbers, optional, options, show_rows,
};
use crate::common::ErrorKind;
use crate::data::read::fetch::{Fetched, download};
use crate::data::read::{OpenFile, ReadOptions, footer, open_files};
use crate::data::resources::Resources;
use crate::data::schema::{Field, Type};

fn three_ints() -> Vec<u8> {
    let row_groups = [vec![numbers(&[1, 2, 3])]];
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    encode("required int32 a = 1;", &row_groups, properties.build()).0
}

/// Returns the file with another footer, in which `edit` has changed the only row group.
fn edit_footer(content: &[u8], edit: impl Fn(RowGroupMetaData) -> RowGroupMetaData) -> Vec<u8> {
    let range = footer::locate(content, content.len() as u64).unwrap();
    let (data, footer) = content.split_at(range.start as usize);
    let metadata = ParquetMetaDataReader::decode_metadata(footer).unwrap();
    let row_group = edit(metadata.row_group(0).clone());
    let metadata = metadata.into_builder().set_row_groups(vec![row_group]);
    let mut edited = data.to_vec();
    let metadata = metadata.build();
    let writer = ParquetMetaDataWriter::new(&mut edited, &metadata);
    writer.finish().unwrap();
    edited
}

async fn assert_damaged(file: &TestFile) {
    let schema = [optional(1, Type::Int)];
    let error = file.batches(options(&schema)).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ReadFailed, "{error}");
    assert_eq!(error.file().unwrap().name(), "input.parquet");
    assert!(error.to_string().contains("input.parquet"), "{error}");
}

#[tokio::test]
async fn a_file_that_contradicts_the_table_or_its_own_footer_is_damaged() {
    let content = three_ints();
    assert_damaged(&TestFile::with_content(&content, 4).await).await;
    assert_damaged(&TestFile::with_content(&[], 0).await).await;
    assert_damaged(&TestFile::with_content(&content[..content.len() - 1], 3).await).await;
    let mut file = TestFile::with_content(&content, 3).await;
    file.input.size_bytes -= 1;
    assert_damaged(&file).await;
    for rows in [2, 4] {
        let edited = edit_footer(&content, |row_group| {
            row_group.into_builder().set_num_rows(rows).build().unwrap()
        });
        assert_damaged(&TestFile::with_content(&edited, rows as u64).await).await;
    }
}

#[tokio::test]
async fn no_changed_byte_causes_a_panic_or_changes_the_row_count() {
    let content = three_ints();
    for position in 0..content.len() {
        let mut changed = content.clone();
        changed[position] ^= 0x15;
        let file = TestFile::with_content(&changed, 3).await;
        match file.batches(options(&[optional(1, Type::Int)])).await {
            Ok(batches) => assert_eq!(show_rows(&batches).len(), 3),
            Err(error) => assert_eq!(error.file().unwrap().name(), "input.parquet"),
        }
    }
}

#[tokio::test]
async fn encrypted_files_and_lzo_are_refused_and_a_zero_dictionary_offset_is_ignored() {
    let content = three_ints();
    let encrypted = [&content[..content.len() - 4], b"PARE"].concat();
    let range = footer::locate(&content, content.len() as u64).unwrap();
    let signed_length = ((range.end - range.start) as u32 + 28).to_le_bytes();
    let unsigned = &content[..range.end as usize];
    let signed = [unsigned, &[7; 28], &signed_length, b"PAR1"].concat();
    let with_chunk = |compression, dictionary_offset| {
        edit_footer(&content, |mut row_group| {
            let chunk = row_group.column(0).clone().into_builder();
            let chunk = chunk.set_compression(compression);
            let chunk = chunk.set_dictionary_page_offset(dictionary_offset);
            row_group.columns_mut()[0] = chunk.build().unwrap();
            row_group
        })
    };
    let lzo = with_chunk(Compression::LZO, None);
    let cases = [
        (encrypted, "it is encrypted"),
        (signed, "it is encrypted"),
        (lzo, "it is compressed with LZO"),
        (with_chunk(Compression::UNCOMPRESSED, Some(0)), "1 | 2 | 3"),
    ];
    for (content, expected) in cases {
        let file = TestFile::with_content(&content, 3).await;
        assert_eq!(file.show(&[optional(1, Type::Int)]).await, expected);
    }
}

#[tokio::test]
async fn the_legacy_calendar_matters_only_for_dates_and_timestamps() {
    let key = KeyValue::new("org.apache.spark.legacyDateTime".to_owned(), String::new());
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![key]));
    let fields = "required int32 a = 1; required int32 d (DATE) = 2;";
    let row_groups = [vec![numbers(&[1]), numbers(&[2])]];
    let (content, rows) = encode(fields, &row_groups, properties.build());
    let file = TestFile::with_content(&content, rows).await;
    assert_eq!(file.show(&[optional(1, Type::Int)]).await, "1");
    let refused = file.show(&[optional(2, Type::Date)]).await;
    assert!(refused.contains("legacy calendar"), "{refused}");
}

#[tokio::test]
async fn a_dictionary_is_kept_only_if_every_page_uses_it() {
    let distinct: Vec<String> = (0..100).map(|number| format!("text{number}")).collect();
    let properties = WriterProperties::builder()
        .set_write_batch_size(10)
        .set_dictionary_page_size_limit(200);
    let row_groups = [
        vec![bytes(&["a", "a"]).defined(&[1, 0, 1])],
        vec![bytes(&distinct).defined(&[1; 100])],
        vec![bytes::<&str>(&[]).defined(&[0])],
    ];
    let fields = "optional binary a (UTF8) = 1;";
    let (content, rows) = encode(fields, &row_groups, properties.build());
    let file = TestFile::with_content(&content, rows).await;
    let options = ReadOptions {
        keeps_dictionaries: true,
        ..options(&[optional(1, Type::String)])
    };
    let batches = file.batches(options).await.unwrap();
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    assert_eq!(batches[0].column(0).data_type(), &dictionary);
    assert_eq!(batches[1].column(0).data_type(), &DataType::Utf8);
    let expected = format!("a null a {} null", distinct.join(" "));
    assert_eq!(show_rows(&batches).join(" "), expected);
}

#[tokio::test]
async fn long_strings_in_a_dictionary_give_small_batches() {
    let strings = vec!["x".repeat(100_000); 60];
    for statistics in [EnabledStatistics::None, EnabledStatistics::Chunk] {
        let properties = WriterProperties::builder().set_statistics_enabled(statistics);
        let row_groups = [vec![bytes(&strings)]];
        let (content, rows) = encode("required binary a = 1;", &row_groups, properties.build());
        let content = edit_footer(&content, |mut row_group| {
            if statistics == EnabledStatistics::None {
                let chunk = row_group.column(0).clone().into_builder();
                let chunk = chunk.set_unencoded_byte_array_data_bytes(None);
                row_group.columns_mut()[0] = chunk.build().unwrap();
            }
            row_group
        });
        let file = TestFile::with_content(&content, rows).await;
        let schema = [optional(1, Type::Binary)];
        let batches = file.batches(options(&schema)).await.unwrap();
        let sizes: Vec<_> = batches.iter().map(|batch| batch.num_rows()).collect();
        assert_eq!(sizes, [20, 20, 20]);
    }
}

#[tokio::test]
async fn files_are_opened_in_order_although_the_caller_holds_them_all() {
    let file = TestFile::with_content(&three_ints(), 3).await;
    let input = Arc::new(file.input.clone());
    let mut inputs = vec![input; 40];
    Arc::make_mut(&mut inputs[5]).record_count = 4;
    let options = Arc::new(options(&[optional(1, Type::Int)]));
    for memory_bytes in [0, 1000, 1 << 20] {
        let resources = Resources {
            memory_bytes,
            ..RESOURCES
        };
        let files = open_files(inputs.clone(), options.clone(), resources);
        let files: Vec<_> = files.collect().await;
        assert_eq!(files.len(), inputs.len());
        for (position, file) in files.iter().enumerate() {
            assert_eq!(file.is_err(), position == 5);
        }
    }
}

#[tokio::test]
async fn chunks_outside_the_tail_are_read_in_place() {
    let values: Vec<i64> = (0..40_000).collect();
    let row_groups = [vec![numbers(&values)], vec![numbers(&[-1])]];
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let (content, rows) = encode("required int64 a = 1;", &row_groups, properties.build());
    let file = TestFile::with_content(&content, rows).await;
    let options = Arc::new(options(&[optional(1, Type::Long)]));
    let opened = OpenFile::open(Arc::new(file.input.clone()), options).await;
    let opened = Arc::new(opened.unwrap());
    assert_eq!(opened.first_position(1), 40_000);
    assert_eq!(opened.bytes(3..900).await.unwrap(), content[3..900]);
    let batches = opened.read_row_group(0, RESOURCES);
    let batches: Vec<_> = batches.try_collect().await.unwrap();
    assert_eq!(batches.len(), 2);
    let mut actual = Vec::new();
    for batch in &batches {
        actual.extend_from_slice(batch.column(0).to_data().buffer::<i64>(0));
    }
    assert_eq!(actual, values);
}

#[tokio::test]
async fn downloads_give_the_same_bytes_in_memory_and_in_scratch_space() {
    let mut block = vec![0; 9973];
    StdRng::seed_from_u64(1).fill_bytes(&mut block);
    let content = block.repeat(700);
    let file = TestFile::with_content(&content, 0).await;
    let input = Arc::new(file.input.clone());
    let ranges = vec![6_000_000..6_000_100, 10..5_000_000, 5_000_010..5_000_020];
    for memory_bytes in [0, 8 << 20] {
        let fetched = download(&input, ranges.clone(), memory_bytes)
            .await
            .unwrap();
        assert_eq!(matches!(fetched, Fetched::Disk(_)), memory_bytes == 0);
        for range in &ranges {
            let expected = &content[range.start as usize..range.end as usize];
            assert!(fetched.get_bytes(range.start, expected.len()).unwrap() == expected);
            let mut streamed = vec![0; expected.len()];
            let mut reader = fetched.get_read(range.start).unwrap();
            reader.read_exact(&mut streamed).unwrap();
            assert!(streamed == expected);
        }
    }
}

#[tokio::test]
async fn a_dictionary_that_claims_too_many_values_is_damaged() {
    let values: Vec<i64> = (0..64).collect();
    let row_groups = [vec![numbers(&values)]];
    let (mut content, rows) = encode("required int32 a = 1;", &row_groups, Default::default());
    // These bytes start the dictionary's header, and say that it has 64 values.
    let count = [0x4c, 0x15, 0x80, 0x01];
    let position = content.windows(4).position(|bytes| bytes == count).unwrap();
    content[position + 3] = 0x7f;
    assert_damaged(&TestFile::with_content(&content, rows).await).await;
}

/// Returns a file of 70 columns, whose first is a list, in three row groups of several pages.
async fn wide_file() -> (TestFile, Vec<Field>) {
    let mut fields = "required group l (LIST) = 100 { repeated int64 array = 101; }".to_owned();
    let mut schema = vec![optional(100, list(optional(101, Type::Long)))];
    let pairs = numbers(&[1, 2, 3, 4, 5, 6, 7, 8]).defined(&[1; 8]);
    let mut chunks = vec![pairs.repeated(&[0, 1].repeat(4))];
    for id in 1..70 {
        fields += &format!(" required int64 c{id} = {id};");
        schema.push(optional(id, Type::Long));
        chunks.push(numbers(
            &[0, 100, 200, 300].map(|start| start + i64::from(id)),
        ));
    }
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_write_batch_size(1)
        .set_data_page_row_count_limit(2);
    let (content, rows) = encode(&fields, &vec![chunks; 3], properties.build());
    (TestFile::with_content(&content, rows).await, schema)
}

#[tokio::test]
async fn a_wide_file_keeps_all_its_pages_although_each_gets_a_new_reader() {
    let (file, schema) = wide_file().await;
    let batches = file.batches(options(&schema)).await.unwrap();
    let expected = (0..12).map(|row| {
        let row = row % 4;
        let values: Vec<_> = (1..70).map(|id| (100 * row + id).to_string()).collect();
        format!("[{} {}] {}", 2 * row + 1, 2 * row + 2, values.join(" "))
    });
    assert_eq!(show_rows(&batches), expected.collect::<Vec<_>>());
}
