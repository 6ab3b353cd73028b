//! The log's paths are URIs, and are decoded exactly once. A store's keys are literal.

use std::borrow::Cow;

use delta_kernel::actions::deletion_vector::{DeletionVectorDescriptor, DeletionVectorStorageType};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::log::KERNEL_FOLDER;
use super::{Action, FileAction, damaged};
use crate::api::prefixes::Prefixes;
use crate::common::location::{Location, LocationRef, StoreId};
use crate::common::{Error, ErrorKind};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b':')
    .remove(b'=')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');
/// The length of a UUID in Z85.
const VECTOR_ID_BYTES: usize = 20;

/// A file that an action names.
pub struct Named {
    pub location: Location,
    pub is_absolute: bool,
    /// As the log records it, which it does not for a file of deletion vectors.
    pub size: Option<i64>,
}

fn unsupported(root: &Location, what: String) -> Error {
    Error::new(
        ErrorKind::UnsupportedTable,
        format!("The log of {root} has {what}. Leave this table to its engine."),
    )
}

fn resolve(root: &Location, uri: &str, size: Option<i64>) -> Result<Named, Error> {
    let decode = |text| {
        let not_text = |_| unsupported(root, format!("the path {uri:?}, which is not UTF-8"));
        percent_decode_str(text).decode_utf8().map_err(not_text)
    };
    let absolute = LocationRef::parse(uri);
    let location = match &absolute {
        None => root.join(&decode(uri)?),
        Some(LocationRef { scheme: "", .. }) => root.with_path(&decode(uri)?),
        Some(parsed) => parsed.to_location().with_path(&decode(&parsed.path)?),
    };
    Ok(Named {
        location,
        is_absolute: absolute.is_some(),
        size,
    })
}

/// `<prefix>/deletion_vector_<uuid>.bin`. The prefix is literal, so the kernel, which reads it as a URL, gets the rest.
fn relative_vector(root: &Location, text: &str) -> Option<Location> {
    let (prefix, id) = text.split_at_checked(text.len().checked_sub(VECTOR_ID_BYTES)?)?;
    let vector = DeletionVectorDescriptor::try_new(
        DeletionVectorStorageType::PersistedRelative,
        id,
        None,
        0,
        0,
    )
    .ok()?;
    let file = vector.absolute_path(KERNEL_FOLDER.as_ref()?).ok()??;
    Some(root.join(prefix).join(file.path_segments()?.next_back()?))
}

/// Identifies a data file. Readers compare the text of paths, but Spark takes `/x` for `file:/x`.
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
    pub(crate) fn data_file(&self, root: &Location) -> Result<Named, Error> {
        resolve(root, &self.path, self.size)
    }

    /// The data file, and then the file that holds its deletion vector, if one does.
    pub(crate) fn named(
        &self,
        root: &Location,
    ) -> Result<impl Iterator<Item = Named> + use<>, Error> {
        let vector = self.deletion_vector.as_ref();
        let vector = match vector.map(|vector| {
            (
                vector.storage_type.as_str(),
                vector.path_or_inline_dv.as_str(),
            )
        }) {
            None | Some(("i", _)) => None,
            Some(("p", uri)) => Some(resolve(root, uri, None)?),
            Some(("u", text)) => {
                let unreadable = || {
                    damaged(
                        &format_args!("the log of {root}"),
                        format!("{text:?} names no vector"),
                    )
                };
                let location = relative_vector(root, text).ok_or_else(unreadable)?;
                Some(Named {
                    location,
                    is_absolute: false,
                    size: None,
                })
            }
            Some((kind, _)) => {
                return Err(unsupported(
                    root,
                    format!("a deletion vector of the type {kind:?}"),
                ));
            }
        };
        Ok([self.data_file(root)?].into_iter().chain(vector))
    }

    pub(crate) fn path_key(&self) -> Cow<'_, str> {
        path_key(&self.path)
    }

    /// One data file can be live with one deletion vector, and a tombstone with another.
    pub(crate) fn key(&self) -> (String, Option<(String, Option<i64>)>) {
        let vector = self.deletion_vector.as_ref();
        let vector = vector.map(|vector| {
            (
                vector.storage_type.clone() + &vector.path_or_inline_dv,
                vector.offset,
            )
        });
        (self.path_key().into_owned(), vector)
    }
}

/// Where each file of a table goes in a copy. A relative path moves with the table, and stays as it is in the log.
#[derive(Clone)]
pub struct Mapping {
    pub source: Location,
    pub target: Location,
    pub prefixes: Prefixes,
    /// Those that the replica's log has been written with.
    pub earlier: Option<Prefixes>,
}

impl Mapping {
    pub fn target_of(&self, file: &Named) -> Result<Location, Error> {
        let (source, table) = (&file.location, &self.source);
        if !file.is_absolute {
            return table.contains(source).then(|| self.target.join(&source.path()[table.path().len()..])).ok_or_else(
                || {
                    Error::new(ErrorKind::PathOutsidePrefix, format!(
                    "The log of {table} names {source} by a relative path, which no prefix can move. Have the table's \
                     engine rewrite that file."
                ))
                },
            );
        }
        let map = |prefixes: &Prefixes| prefixes.map(&source.to_string());
        let target = map(&self.prefixes).ok_or_else(|| {
            Error::new(ErrorKind::PathOutsidePrefix, format!(
                "The log of {table} names {source}, which no prefix covers. Add a pair for it to prefixes."
            ))
        })?;
        // A tombstone finds its file by the text. If that changed, removed rows would stay.
        if let Some(earlier) = self
            .earlier
            .as_ref()
            .and_then(map)
            .filter(|earlier| *earlier != target)
        {
            return Err(Error::new(
                ErrorKind::InvalidPrefix,
                format!(
                    "The prefixes now make {source} into {target}, where the replica's log has {earlier}. Spell them as \
                 before, or copy to a new location."
                ),
            ));
        }
        Location::parse(&target).map_err(|error| Error::new(ErrorKind::InvalidPrefix, error))
    }

    fn map_uri(&self, uri: &mut String) -> Result<bool, Error> {
        let file = resolve(&self.source, uri, None)?;
        if file.is_absolute {
            let target = self.target_of(&file)?;
            let path = utf8_percent_encode(target.path(), ENCODED);
            *uri = match target.store_id() {
                StoreId::Local => format!("file://{path}"),
                _ => format!("{}://{}{path}", target.scheme(), target.authority()),
            };
        }
        Ok(file.is_absolute)
    }

    /// Says whether it held an absolute path.
    pub fn map_file(&self, file: &mut FileAction) -> Result<bool, Error> {
        let vector = file
            .deletion_vector
            .as_mut()
            .filter(|vector| vector.storage_type == "p");
        let has_moved = vector.map_or(Ok(false), |vector| {
            self.map_uri(&mut vector.path_or_inline_dv)
        })?;
        Ok(self.map_uri(&mut file.path)? || has_moved)
    }

    pub fn map_action(&self, action: &mut Action) -> Result<bool, Error> {
        action.files_mut().try_fold(false, |has_moved, file| {
            Ok(self.map_file(file)? || has_moved)
        })
    }

    /// A commit or a compacted log. Only the lines that hold an absolute path change.
    pub fn map_lines(&self, file: &Location, json: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut mapped, mut start) = (Vec::with_capacity(json.len()), 0);
        let mut actions = serde_json::Deserializer::from_slice(json).into_iter::<Action>();
        while let Some(action) = actions.next() {
            let (mut action, end) = (
                action.map_err(|error| damaged(file, error))?,
                actions.byte_offset(),
            );
            let line = &json[start..end];
            if self.map_action(&mut action)? {
                mapped.extend(&line[..line.len() - line.trim_ascii_start().len()]);
                mapped.extend(super::to_json_lines([&action])?.trim_ascii_end());
            } else {
                mapped.extend(line);
            }
            start = end;
        }
        mapped.extend(&json[start..]);
        Ok(mapped)
    }

    /// A version's checksum, which may list all of its files.
    pub fn map_checksum(&self, file: &Location, json: &[u8]) -> Result<Vec<u8>, Error> {
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Checksum {
            #[serde(rename = "allFiles")]
            all_files: Option<Vec<FileAction>>,
            #[serde(flatten)]
            other: serde_json::Map<String, serde_json::Value>,
        }
        let mut checksum: Checksum =
            serde_json::from_slice(json).map_err(|error| damaged(file, error))?;
        let mut has_moved = false;
        for add in checksum.all_files.iter_mut().flatten() {
            has_moved |= self.map_file(add)?;
        }
        if has_moved {
            serde_json::to_vec(&checksum).map_err(|error| damaged(file, error))
        } else {
            Ok(json.to_vec())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::PrefixPair;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    fn files_of(add: serde_json::Value) -> Vec<String> {
        let add: FileAction = serde_json::from_value(add).unwrap();
        add.named(&at("s3://b/t%20x"))
            .unwrap()
            .map(|file| file.location.to_string())
            .collect()
    }

    #[test]
    fn a_path_is_decoded_once_and_the_root_never() {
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
    fn a_vector_has_the_name_of_the_specifications_example() {
        let vector = json!({"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^"});
        assert_eq!(
            files_of(json!({"path": "f", "deletionVector": vector}))[1],
            "s3://b/t%20x/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
        );
    }

    #[test]
    fn only_lines_with_an_absolute_path_change_and_they_keep_what_we_do_not_know() {
        let prefixes = Prefixes::new(&[PrefixPair::new("s3://b", "/dr 1")]).unwrap();
        let mapping = Mapping {
            source: at("s3://b/t"),
            target: at("/dr 1/t"),
            prefixes,
            earlier: None,
        };
        let lines = |path| {
            format!(
                "{{\"later\": 1.50}}\r\n{{\"add\":{{\"path\":\"{path}\",\"x\":[1]}}}}\n{{ \"cdc\":{{\"path\":\"f\"}}}}\n"
            )
        };
        let mapped = mapping
            .map_lines(&at("/log"), lines("s3a://b/u/a%253A").as_bytes())
            .unwrap();
        assert_eq!(
            String::from_utf8(mapped).unwrap(),
            lines("file:///dr%201/u/a%253A")
        );
    }
}
