//! Encodes the manifest list of a new snapshot, and assigns its row ids.

use std::collections::BTreeMap;

use super::list_reader::ManifestContent;
use super::schemas::manifest_list_schema;
use super::statistics::{EntryStatistics, FieldSummary};
use crate::data::value::Value;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{Codec, Framing, Writer, encode};
use crate::iceberg::layout::PartitionSpec;
use crate::iceberg::manifest::DELETE_MANIFEST;
use crate::iceberg::new_snapshot::NewSnapshot;

/// What a new manifest list records about a manifest.
///
/// The length and the statistics come from the manifest itself, and not from an earlier list. Some
/// writers omit or misstate them, and row ids that were assigned by a wrong count would overlap.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    pub content: ManifestContent,
    /// It is `None` for a new manifest, which takes the number of each attempt's snapshot.
    pub sequence_number: Option<i64>,
    pub added_snapshot_id: i64,
    pub first_row_id: Option<i64>,
    pub statistics: EntryStatistics,
}

pub struct EncodedList {
    pub content: Vec<u8>,
    /// The number of row ids that the list assigns, if the snapshot has a `first-row-id`.
    pub added_rows: Option<i64>,
}

fn encode_summary(out: &mut Vec<u8>, summary: &FieldSummary) {
    encode::boolean(out, summary.contains_null);
    encode::optional(out, Some(summary.contains_nan), encode::boolean);
    for bound in [&summary.lower_bound, &summary.upper_bound] {
        let bytes = bound.as_ref().map(Value::to_bytes);
        encode::optional(out, bytes.as_deref(), encode::bytes);
    }
}

impl Manifest {
    /// Returns `None` if some engine would prune the manifest wrongly by its summaries, because no
    /// range of UUIDs holds the same values for all engines. Omitting only the bounds is no remedy,
    /// as that says that every value is null.
    fn summaries(&self, specs: &BTreeMap<i32, PartitionSpec>) -> Option<&[FieldSummary]> {
        let summaries = &self.statistics.partition_fields;
        for position in specs.get(&self.spec_id)?.uuid_positions() {
            let summary = summaries.get(position)?;
            if summary.lower_bound != summary.upper_bound {
                return None;
            }
        }
        Some(summaries)
    }

    fn encode(
        &self,
        out: &mut Vec<u8>,
        format_version: i32,
        specs: &BTreeMap<i32, PartitionSpec>,
        snapshot: &NewSnapshot,
    ) {
        let statistics = &self.statistics;
        encode::bytes(out, self.path.as_bytes());
        encode::integer(out, self.length);
        encode::integer(out, self.spec_id.into());
        if format_version >= 2 {
            let content = match self.content {
                ManifestContent::Data => 0,
                ManifestContent::Deletes => DELETE_MANIFEST,
            };
            let number = self
                .sequence_number
                .or(snapshot.sequence_number)
                .unwrap_or(0);
            encode::integer(out, content);
            encode::integer(out, number);
            encode::integer(out, statistics.min_sequence_number.unwrap_or(number));
        }
        encode::integer(out, self.added_snapshot_id);
        let counts = [statistics.added, statistics.existing, statistics.deleted];
        let files = counts.map(|count| count.files);
        for number in files.into_iter().chain(counts.map(|count| count.rows)) {
            if format_version == 1 {
                encode::optional(out, Some(number), encode::integer);
            } else {
                encode::integer(out, number);
            }
        }
        encode::optional(out, self.summaries(specs), |out, summaries| {
            encode::array(out, summaries, encode_summary)
        });
        // This is `key_metadata`. A list that names an encrypted manifest is refused on reading.
        encode::optional(out, None, encode::bytes);
        if format_version >= 3 {
            encode::optional(out, self.first_row_id, encode::integer);
        }
    }
}

/// Encodes the list of `snapshot`. `sync` is a random marker for the Avro file.
///
/// Each data manifest without row ids takes a range from the snapshot's `first-row-id`. The range
/// has room for its existing rows too, because files from before an upgrade have no ids yet.
pub fn encode_list(
    format_version: i32,
    specs: &BTreeMap<i32, PartitionSpec>,
    snapshot: &NewSnapshot,
    manifests: Vec<Manifest>,
    sync: [u8; 16],
) -> Result<EncodedList, FormatError> {
    let mut metadata = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        (
            "parent-snapshot-id",
            snapshot.parent_snapshot_id.to_string(),
        ),
        ("format-version", format_version.to_string()),
    ];
    if let Some(number) = snapshot.sequence_number {
        metadata.push(("sequence-number", number.to_string()));
    }
    if let Some(first) = snapshot.first_row_id {
        metadata.push(("first-row-id", first.to_string()));
    }
    let framing = Framing {
        codec: Codec::Deflate,
        level: None,
        sync,
    };
    let schema = manifest_list_schema(format_version).to_string();
    let mut writer = Writer::new(framing, framing.header(&schema, &metadata));
    let mut next_row_id = snapshot.first_row_id;
    let mut record = Vec::new();
    for mut manifest in manifests {
        if let (ManifestContent::Data, None, Some(first)) =
            (manifest.content, manifest.first_row_id, next_row_id)
        {
            manifest.first_row_id = Some(first);
            let next = first.checked_add(manifest.statistics.live().rows);
            next_row_id = Some(next.ok_or_else(|| FormatError::damaged("its row ids overflow"))?);
        }
        record.clear();
        manifest.encode(&mut record, format_version, specs, snapshot);
        writer.push(&record)?;
    }
    let row_ids = snapshot.first_row_id.zip(next_row_id);
    Ok(EncodedList {
        content: writer.finish()?,
        added_rows: row_ids.map(|(first, next)| next.saturating_sub(first)),
    })
}
