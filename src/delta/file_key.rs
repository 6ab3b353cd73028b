//! A short key for a logical file, with which the parts of a log are compared.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::FileAction;
use super::action::DeletionVector;
use super::paths::path_key;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A hash of a data file's path and its deletion vector, which together identify a logical file.
/// The path is decoded first, because some writers encode it differently in a checkpoint than in a
/// commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "AddedFile")]
pub(super) struct FileKey([u8; 8]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AddedFile {
    #[serde(default)]
    path: String,
    deletion_vector: Option<DeletionVector>,
}

impl FileKey {
    fn new(path: &str, vector: Option<&DeletionVector>) -> Self {
        let path = path_key(path);
        let decoded = percent_decode_str(&path).decode_utf8_lossy();
        let vector = vector.map(|vector| {
            (
                &vector.storage_type,
                &vector.path_or_inline_dv,
                vector.offset,
            )
        });
        Self(HASHER.hash_one((decoded, vector)).to_ne_bytes())
    }

    pub fn of(file: &FileAction) -> Self {
        Self::new(&file.path, file.deletion_vector.as_ref())
    }
}

impl From<AddedFile> for FileKey {
    fn from(file: AddedFile) -> Self {
        Self::new(&file.path, file.deletion_vector.as_ref())
    }
}
