//! Compresses entries into blocks, and assembles the blocks into manifests of a target size.

use std::sync::Arc;

use super::entry::{Entry, Status};
use super::list_reader::ManifestContent;
use super::partition::declared_types;
use super::schemas::manifest_schema;
use super::statistics::EntryStatistics;
use crate::common::{Error, ErrorKind, host};
use crate::data::schema::Type;
use crate::data::value::Partition;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{BLOCK_BYTES, BlockEncoder, Codec, Framing};
use crate::iceberg::layout::Layout;
use crate::iceberg::table::IcebergTable;

const TARGET_SIZE: &str = "commit.manifest.target-size-bytes";
const COMPRESSION_CODEC: &str = "write.manifest.compression-codec";
const COMPRESSION_LEVEL: &str = "write.manifest.compression-level";
const DEFAULT_TARGET_BYTES: u64 = 8 << 20;
/// Level 1 would be a fifth faster, but would make the manifests 15% larger than Spark's.
const DEFAULT_LEVEL: i32 = 3;
/// A block takes at most this fraction of a manifest, so a full manifest is over half full.
const MIN_BLOCKS_PER_MANIFEST: usize = 3;

/// The table properties that apply to new manifests.
#[derive(Clone, Copy)]
pub struct ManifestSettings {
    pub target_bytes: u64,
    framing: Framing,
}

impl ManifestSettings {
    pub fn of(table: &IcebergTable, layout: &Layout) -> Result<Self, Error> {
        let properties = &table.metadata.properties;
        let name = properties
            .get(COMPRESSION_CODEC)
            .map(|name| name.to_lowercase());
        let codec = match name.as_deref().map(str::trim) {
            None | Some("" | "gzip" | "deflate") => Codec::Deflate,
            Some("uncompressed" | "none" | "null") => Codec::Null,
            Some("snappy") => Codec::Snappy,
            Some("zstd" | "zstandard") => Codec::Zstandard,
            Some(other) => {
                let message = format!("The table's {COMPRESSION_CODEC} is {other}.");
                return Err(Error::new(ErrorKind::UnsupportedTable, message)
                    .with_hint("Set it to gzip, zstd, snappy or uncompressed."));
            }
        };
        let level = properties.get(COMPRESSION_LEVEL);
        let level = level.and_then(|level| level.trim().parse().ok());
        Ok(Self {
            target_bytes: layout
                .number_property(TARGET_SIZE)?
                .unwrap_or(DEFAULT_TARGET_BYTES),
            framing: Framing {
                codec,
                level: Some(level.unwrap_or(DEFAULT_LEVEL)),
                sync: host::unique_id().into_bytes(),
            },
        })
    }
}

/// Everything that the new manifests of one spec and one content type have in common.
pub struct ManifestFormat {
    format_version: i32,
    spec_id: i32,
    content: ManifestContent,
    pub partition_types: Vec<Type>,
    framing: Framing,
    header: Vec<u8>,
    /// The room for blocks in one manifest. Only a manifest with a single entry can exceed it. It is
    /// never less than the header, so that a tiny target size does not produce mostly headers.
    pub capacity_bytes: usize,
}

impl ManifestFormat {
    /// Returns `None` if the table's metadata does not determine the types of the spec's values.
    pub fn of_spec(
        layout: &Layout,
        settings: ManifestSettings,
        spec_id: i32,
        content: ManifestContent,
    ) -> Result<Option<Arc<Self>>, FormatError> {
        let spec = layout.specs.get(&spec_id);
        let types = spec.and_then(|spec| declared_types(spec).into_iter().collect());
        let format = types.map(|types| Self::new(layout, settings, spec_id, content, types));
        format.transpose()
    }

    pub(super) fn new(
        layout: &Layout,
        settings: ManifestSettings,
        spec_id: i32,
        content: ManifestContent,
        partition_types: Vec<Type>,
    ) -> Result<Arc<Self>, FormatError> {
        let spec = layout.specs.get(&spec_id).ok_or_else(|| {
            FormatError::damaged(format!("the partition spec {spec_id} is not in the table"))
        })?;
        let schema = manifest_schema(layout.format_version, spec, &partition_types)?;
        let content_name = match content {
            ManifestContent::Data => "data",
            ManifestContent::Deletes => "deletes",
        };
        let metadata = [
            ("schema", layout.schema_json.to_string()),
            ("schema-id", layout.schema_id.to_string()),
            ("partition-spec", spec.fields_json.to_string()),
            ("partition-spec-id", spec_id.to_string()),
            ("format-version", layout.format_version.to_string()),
            ("content", content_name.to_owned()),
        ];
        let header = settings.framing.header(&schema.to_string(), &metadata);
        let target_bytes = usize::try_from(settings.target_bytes).unwrap_or(usize::MAX);
        Ok(Arc::new(Self {
            format_version: layout.format_version,
            spec_id,
            content,
            partition_types,
            framing: settings.framing,
            capacity_bytes: target_bytes.saturating_sub(header.len()).max(header.len()),
            header,
        }))
    }

    pub fn header_bytes(&self) -> usize {
        self.header.len()
    }

    pub(super) fn encode(&self, entry: &Entry<'_>, out: &mut Vec<u8>) -> Result<(), FormatError> {
        entry.encode(out, self.format_version, &self.partition_types)
    }

    fn empty_statistics(&self) -> EntryStatistics {
        EntryStatistics::new(self.partition_types.len())
    }
}

/// A compressed Avro block.
pub struct Block {
    bytes: Vec<u8>,
    statistics: EntryStatistics,
}

/// An entry that is already encoded, with the values that a manifest's statistics need.
pub struct EncodedEntry<'a> {
    pub bytes: &'a [u8],
    pub status: Status,
    pub record_count: i64,
    pub data_sequence_number: i64,
    pub partition: &'a Partition,
}

pub struct BlockWriter<'f> {
    format: &'f ManifestFormat,
    encoder: BlockEncoder,
    /// The entries of the current block, and their statistics.
    records: Vec<u8>,
    statistics: EntryStatistics,
    entry_buffer: Vec<u8>,
    blocks: Vec<Block>,
}

impl<'f> BlockWriter<'f> {
    pub fn new(format: &'f ManifestFormat) -> Self {
        Self {
            format,
            encoder: BlockEncoder::new(format.framing),
            records: Vec::new(),
            statistics: format.empty_statistics(),
            entry_buffer: Vec::new(),
            blocks: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry<'_>) -> Result<(), FormatError> {
        let mut bytes = std::mem::take(&mut self.entry_buffer);
        bytes.clear();
        self.format.encode(entry, &mut bytes)?;
        self.push_encoded(&EncodedEntry {
            bytes: &bytes,
            status: entry.status,
            record_count: entry.record_count,
            data_sequence_number: entry.data_sequence_number,
            partition: entry.partition,
        })?;
        self.entry_buffer = bytes;
        Ok(())
    }

    pub fn push_encoded(&mut self, entry: &EncodedEntry<'_>) -> Result<(), FormatError> {
        let limit = BLOCK_BYTES.min(self.format.capacity_bytes / MIN_BLOCKS_PER_MANIFEST);
        if self.records.len() + entry.bytes.len() > limit {
            self.end_block()?;
        }
        self.records.extend_from_slice(entry.bytes);
        self.statistics.add(
            entry.status,
            entry.record_count,
            entry.data_sequence_number,
            entry.partition,
        );
        Ok(())
    }

    fn end_block(&mut self) -> Result<(), FormatError> {
        if self.records.is_empty() {
            return Ok(());
        }
        let statistics = std::mem::replace(&mut self.statistics, self.format.empty_statistics());
        let mut bytes = Vec::new();
        self.encoder
            .append(&mut bytes, statistics.entries(), &self.records)?;
        self.records.clear();
        bytes.shrink_to_fit();
        self.blocks.push(Block { bytes, statistics });
        Ok(())
    }

    pub fn into_blocks(mut self) -> Result<Vec<Block>, FormatError> {
        self.end_block()?;
        Ok(self.blocks)
    }

    pub fn into_manifests(self) -> Result<Vec<EncodedManifest>, FormatError> {
        let format = self.format;
        let mut assembler = ManifestAssembler::default();
        let mut manifests = assembler.push(format, self.into_blocks()?);
        manifests.extend(assembler.finish());
        Ok(manifests)
    }
}

/// A complete manifest that has not been stored.
pub struct EncodedManifest {
    pub(super) bytes: Vec<u8>,
    pub(super) spec_id: i32,
    pub(super) content: ManifestContent,
    pub(super) statistics: EntryStatistics,
}

#[derive(Default)]
pub struct ManifestAssembler {
    current: Option<EncodedManifest>,
}

impl ManifestAssembler {
    /// Appends the blocks in order, and returns the manifests that have become full.
    pub fn push(&mut self, format: &ManifestFormat, blocks: Vec<Block>) -> Vec<EncodedManifest> {
        let max_bytes = format.capacity_bytes.saturating_add(format.header.len());
        let mut full = Vec::new();
        for block in blocks {
            let lacks_room =
                |current: &mut EncodedManifest| current.bytes.len() + block.bytes.len() > max_bytes;
            full.extend(self.current.take_if(lacks_room));
            let current = self.current.get_or_insert_with(|| EncodedManifest {
                bytes: format.header.clone(),
                spec_id: format.spec_id,
                content: format.content,
                statistics: format.empty_statistics(),
            });
            current.bytes.extend_from_slice(&block.bytes);
            current.statistics.merge(&block.statistics);
        }
        full
    }

    /// Returns the last manifest, unless there were no blocks.
    pub fn finish(&mut self) -> Option<EncodedManifest> {
        self.current.take()
    }
}
