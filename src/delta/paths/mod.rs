//! Resolves the paths in a Delta log to locations.
//!
//! A path in the log is a URI, and is percent-decoded exactly once. The table's own location and
//! the keys of a store are literal, and are never decoded.

mod mapping;

use std::borrow::Cow;

use delta_kernel::actions::deletion_vector::{DeletionVectorDescriptor, DeletionVectorStorageType};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub use self::mapping::PathMapping;
use super::action::DeletionVector;
use super::log::KERNEL_LOG_URL;
use super::{FileAction, damaged};
use crate::common::location::{Location, LocationRef, relative_path};
use crate::common::{Error, ErrorKind};
/// The length of a UUID in Z85.
const VECTOR_ID_BYTES: usize = 20;

/// The path of a data file, and the type, the path and the offset of its deletion vector.
pub type LogicalFileId<'a> = (Cow<'a, str>, Option<(&'a str, &'a str, Option<i64>)>);

/// A file that an action references.
pub struct ResolvedFile {
    pub location: Location,
    /// Whether the log references the file by an absolute path.
    pub is_absolute: bool,
    /// The size that the log records. It records none for a file of deletion vectors.
    pub size: Option<i64>,
}

fn unsupported(root: &Location, what: String) -> Error {
    Error::new(
        ErrorKind::UnsupportedTable,
        format!("The log of {root} has {what}."),
    )
    .with_hint("Maintain this table with its own engine.")
}

pub(super) fn resolve(
    root: &Location,
    uri: &str,
    size: Option<i64>,
) -> Result<ResolvedFile, Error> {
    let decode = |text| {
        let not_utf8 = |_| unsupported(root, format!("the path {uri:?}, which is not UTF-8"));
        percent_decode_str(text).decode_utf8().map_err(not_utf8)
    };
    let absolute = LocationRef::parse(uri);
    let location = match &absolute {
        None => root.join(&decode(uri)?),
        Some(LocationRef { scheme: "", .. }) => root.with_path(&decode(uri)?),
        Some(parsed) => parsed.to_location().with_path(&decode(&parsed.path)?),
    };
    Ok(ResolvedFile {
        location,
        is_absolute: absolute.is_some(),
        size,
    })
}

/// Returns the path by which the log references a file below the table's root.
pub(crate) fn relative_uri(root: &Location, file: &Location) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'=')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    let path = relative_path(root.path(), file.path()).unwrap_or_default();
    utf8_percent_encode(path, ENCODED).to_string()
}

/// Returns `<root>/<prefix>/deletion_vector_<uuid>.bin` for a `pathOrInlineDv` that consists of a
/// prefix and an encoded UUID. The prefix is literal, and the kernel would treat it as part of a
/// URL, so the kernel is given only the UUID.
fn relative_vector_location(root: &Location, text: &str) -> Option<Location> {
    let (prefix, id) = text.split_at_checked(text.len().checked_sub(VECTOR_ID_BYTES)?)?;
    let vector = DeletionVectorDescriptor::try_new(
        DeletionVectorStorageType::PersistedRelative,
        id,
        None,
        0,
        0,
    )
    .ok()?;
    let file = vector.absolute_path(KERNEL_LOG_URL.as_ref()?).ok()??;
    Some(root.join(prefix).join(file.path_segments()?.next_back()?))
}

/// Returns the file that holds a deletion vector, or `None` if the vector is inline.
pub(super) fn resolve_vector(
    root: &Location,
    vector: &DeletionVector,
) -> Result<Option<ResolvedFile>, Error> {
    let text = vector.path_or_inline_dv.as_str();
    match vector.storage_type.as_str() {
        DeletionVector::INLINE => Ok(None),
        DeletionVector::ABSOLUTE_PATH => resolve(root, text, None).map(Some),
        DeletionVector::RELATIVE_PATH => {
            let location = relative_vector_location(root, text).ok_or_else(|| {
                damaged(
                    &format_args!("the log of {root}"),
                    format!("{text:?} is not a valid path of a deletion vector"),
                )
            })?;
            Ok(Some(ResolvedFile {
                location,
                is_absolute: false,
                size: None,
            }))
        }
        unknown => Err(unsupported(
            root,
            format!("a deletion vector of the type {unknown:?}"),
        )),
    }
}

/// Returns the text by which two paths are compared. Readers compare paths as text, except that
/// Spark treats `/x` and `file:/x` as equal.
pub(super) fn path_key(uri: &str) -> Cow<'_, str> {
    match LocationRef::parse(uri) {
        Some(LocationRef {
            scheme: "" | "file",
            authority: "",
            path,
        }) => path,
        _ => Cow::Borrowed(uri),
    }
}

impl FileAction {
    pub(crate) fn data_file(&self, root: &Location) -> Result<ResolvedFile, Error> {
        resolve(root, &self.path, self.size)
    }

    /// Returns the data file, and then the file of its deletion vector if that is not inline.
    pub(crate) fn referenced_files(
        &self,
        root: &Location,
    ) -> Result<impl Iterator<Item = ResolvedFile> + use<>, Error> {
        let vector = match &self.deletion_vector {
            Some(vector) => resolve_vector(root, vector)?,
            None => None,
        };
        Ok([self.data_file(root)?].into_iter().chain(vector))
    }

    pub(crate) fn path_key(&self) -> Cow<'_, str> {
        path_key(&self.path)
    }

    /// Returns what identifies a logical file in the protocol. The same data file can be live with
    /// one deletion vector, and have a tombstone with another.
    pub(crate) fn logical_file_id(&self) -> LogicalFileId<'_> {
        let vector = self.deletion_vector.as_ref().map(|vector| {
            let storage_type = vector.storage_type.as_str();
            (
                storage_type,
                vector.path_or_inline_dv.as_str(),
                vector.offset,
            )
        });
        (self.path_key(), vector)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn files_of(add: serde_json::Value) -> Vec<String> {
        let add: FileAction = serde_json::from_value(add).unwrap();
        add.referenced_files(&Location::parse("s3://b/t%20x").unwrap())
            .unwrap()
            .map(|file| file.location.to_string())
            .collect()
    }

    #[test]
    fn a_path_is_decoded_once_and_the_root_is_not_decoded() {
        for (uri, expected) in [
            ("ts=12%253A30%20a+b/f", "s3://b/t%20x/ts=12%3A30 a+b/f"),
            ("s3a://c/a%2520/f", "s3a://c/a%20/f"),
            ("/elsewhere/f", "s3://b/elsewhere/f"),
            ("s3%3A/f", "s3://b/t%20x/s3:/f"),
        ] {
            assert_eq!(files_of(json!({"path": uri})), [expected]);
        }
    }

    #[test]
    fn a_relative_vector_resolves_as_in_the_protocols_example() {
        let vector = json!({"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^"});
        assert_eq!(
            files_of(json!({"path": "f", "deletionVector": vector}))[1],
            "s3://b/t%20x/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
        );
    }
}
