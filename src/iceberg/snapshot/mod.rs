//! Reads all files of a snapshot, and writes the manifests and the manifest list of a new one.
//!
//! `decoder` turns the records of a manifest into entries, and fills in what they inherit. An entry
//! borrows its column metrics, which are most of its bytes, in their encoded form. `encoder` writes
//! entries in the table's current format version, so an entry that is carried over to another
//! manifest has every inherited value spelled out.

mod decoder;
mod encoder;
mod entry;
mod entry_schema;
mod files;
mod list_reader;
mod list_writer;
mod live_file;
mod new_file;
mod partition;
mod replace;
mod schemas;
mod sorted;
mod statistics;
mod summary;
#[cfg(test)]
pub mod test_table;
#[cfg(test)]
mod tests;
mod writer;

pub use self::decoder::read_added_paths;
pub use self::encoder::{EncodedManifest, ManifestFormat, ManifestSettings};
pub use self::files::{LoadedManifests, SnapshotFiles};
pub use self::list_reader::{ListedManifest, ManifestContent, read_snapshot_manifests};
#[cfg(test)]
pub use self::live_file::DeleteDetails;
pub use self::live_file::{FileFormat, FileKey, LiveFile};
pub use self::new_file::NewDataFile;
pub use self::replace::FileReplacement;
pub use self::sorted::SortedEntries;
pub use self::writer::{ManifestReplacement, SnapshotWriter, branch_head};
#[cfg(feature = "fuzzing")]
pub use self::{decoder::ManifestDecoder, list_reader::decode_list};
