//! Tests of where files and row groups end, and of the limits on memory.

use super::*;

#[tokio::test]
async fn files_end_near_the_target_while_the_compression_changes() {
    for target in [1 << 10, 40 << 10, 1_100 << 10] {
        let value_bytes = (target as usize / 200).max(24);
        let rows_per_batch = target as i64 / value_bytes as i64 / 2;
        let folder = Folder::new();
        let mut writer = folder.writer(&Arc::new(blob_options()), target);
        let mut rows = 0;
        for zeros in [0, 0, 5, 5, 5, 0, 0, 0, 1] {
            let ids = rows..rows + rows_per_batch;
            let batch = blob_rows(ids, value_bytes, zeros * value_bytes);
            writer.write(batch).await.unwrap();
            rows += rows_per_batch;
        }
        let files = writer.finish().await.unwrap();
        assert!(files.len() > 3);
        assert_sizes(&files, target);
        assert!(ids_in(&files).into_iter().eq(0..rows));
    }
}

#[tokio::test]
async fn a_row_that_exceeds_the_target_gets_a_file_of_its_own() {
    let folder = Folder::new();
    let mut writer = folder.writer(&Arc::new(blob_options()), 1 << 10);
    writer.write(blob_rows(0..2, 10, 0)).await.unwrap();
    writer.write(blob_rows(2..3, 5_000, 0)).await.unwrap();
    writer.write(blob_rows(3..5, 10, 0)).await.unwrap();
    let files = writer.finish().await.unwrap();
    assert!(files.iter().map(|file| file.record_count).eq([2, 1, 2]));
    assert!(ids_in(&files).into_iter().eq(0..5));
}

#[tokio::test]
async fn there_is_no_file_without_rows() {
    let folder = Folder::new();
    let mut writer = folder.writer(&Arc::new(blob_options()), LARGE_TARGET);
    writer.write(blob_rows(0..0, 1, 0)).await.unwrap();
    assert!(writer.finish().await.unwrap().is_empty());
    assert_eq!(folder.file_count.load(Ordering::Relaxed), 0);
}

/// Returns a writer whose memory is a third of a row group, after writing two and a half of those.
async fn write_with_little_memory(folder: &Arc<Folder>) -> (PartitionWriter, Vec<RecordBatch>) {
    let mut options = blob_options();
    options.compression = Compression::UNCOMPRESSED;
    options.row_group_bytes = 6 << 20;
    options.columns.get_mut(&2).unwrap().may_use_dictionary = false;
    let resources = Resources {
        threads: 2,
        memory_bytes: 2 << 20,
    };
    let options = Arc::new(options);
    let writer = PartitionWriter::new(options, folder.clone(), Vec::new(), LARGE_TARGET, resources);
    let mut writer = writer.unwrap();
    let blobs = blob_rows(0..15, 16 << 10, 0);
    let mut batches = Vec::new();
    for start in (0..960).step_by(15) {
        let ids = Arc::new(Int64Array::from_iter_values(start..start + 15));
        let batch = batch_of(&blob_options(), vec![ids, blobs.column(1).clone()]);
        writer.write(batch.clone()).await.unwrap();
        batches.push(batch);
    }
    (writer, batches)
}

#[tokio::test]
async fn row_groups_larger_than_the_memory_are_uploaded_in_parts() {
    let folder = Folder::new();
    let (writer, batches) = write_with_little_memory(&folder).await;
    let files = writer.finish().await.unwrap();
    let footer = footer_of(&files[0]);
    let tenths = |group: usize| (footer.row_group(group).compressed_size() * 10) >> 20;
    assert_eq!([tenths(0), tenths(1)], [60, 60]);
    let expected = arrow_select::concat::concat_batches(&batches[0].schema(), &batches).unwrap();
    assert!(read(&files)[0].columns() == expected.columns());
}

#[tokio::test]
async fn an_abandoned_writer_leaves_nothing_behind() {
    let folder = Folder::new();
    let (writer, _) = write_with_little_memory(&folder).await;
    let is_empty = || folder.directory.path().read_dir().unwrap().count() == 0;
    let until_empty_is = async |expected| {
        while is_empty() != expected {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let abandon = async {
        until_empty_is(false).await;
        drop(writer);
        until_empty_is(true).await;
    };
    let limit = std::time::Duration::from_secs(30);
    assert!(tokio::time::timeout(limit, abandon).await.is_ok());
}
