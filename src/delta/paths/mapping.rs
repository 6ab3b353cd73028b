//! Maps the paths in a Delta log from a source table to its replica.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ResolvedFile, resolve};
use crate::api::prefixes::Prefixes;
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::delta::{Action, FileAction, damaged, to_json_lines};

/// The characters that are percent-encoded in a path that is written to the log.
const ENCODED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b':')
    .remove(b'=')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');

fn to_uri(file: &Location) -> String {
    let path = utf8_percent_encode(file.path(), ENCODED_CHARACTERS);
    match file.store_id() {
        StoreId::Local => format!("file://{path}"),
        _ => format!("{}://{}{path}", file.scheme(), file.authority()),
    }
}

/// Says where a copy puts each file of a table.
///
/// A relative path stays unchanged in the log, and its file is copied into the target's directory.
/// An absolute path is mapped by the prefixes.
#[derive(Clone)]
pub struct PathMapping {
    pub source: Location,
    pub target: Location,
    pub prefixes: Prefixes,
    /// The prefixes with which earlier copies wrote the replica's log.
    pub earlier_prefixes: Option<Prefixes>,
}

impl PathMapping {
    /// Returns the location of the file's copy.
    pub fn target_of(&self, file: &ResolvedFile) -> Result<Location, Error> {
        if file.is_absolute {
            self.target_of_absolute(&file.location)
        } else {
            self.target_of_relative(&file.location)
        }
    }

    fn target_of_relative(&self, file: &Location) -> Result<Location, Error> {
        let table = &self.source;
        if !table.contains(file) {
            return Err(Error::new(
                ErrorKind::PathOutsidePrefix,
                format!(
                    "The log of {table} references {file} by a relative path that leaves the \
                     table's directory. No prefix can map such a path."
                ),
            )
            .with_hint("Use the table's engine to rewrite that file."));
        }
        Ok(self.target.join(&file.path()[table.path().len()..]))
    }

    fn target_of_absolute(&self, file: &Location) -> Result<Location, Error> {
        let table = &self.source;
        let map = |prefixes: &Prefixes| prefixes.map(&file.to_string());
        let target = map(&self.prefixes).ok_or_else(|| {
            Error::new(
                ErrorKind::PathOutsidePrefix,
                format!(
                    "The log of {table} references {file}, which is not under any source prefix."
                ),
            )
            .with_hint("Add a pair for that path to prefixes.")
        })?;
        // Readers match a `remove` to its `add` by the text of the path. If that text changed
        // between two copies, the removed rows would stay in the replica.
        if let Some(earlier) = self.earlier_prefixes.as_ref().and_then(map)
            && earlier != target
        {
            return Err(Error::new(
                ErrorKind::InvalidPrefix,
                format!(
                    "The prefixes map {file} to {target}, but the replica's log has {earlier}."
                ),
            )
            .with_hint("Write the prefixes exactly as before, or copy to a new location."));
        }
        Location::parse(&target).map_err(|problem| Error::new(ErrorKind::InvalidPrefix, problem))
    }

    /// Maps the URI if it is absolute, and returns true in that case.
    fn map_uri(&self, uri: &mut String) -> Result<bool, Error> {
        let file = resolve(&self.source, uri, None)?;
        if file.is_absolute {
            *uri = to_uri(&self.target_of(&file)?);
        }
        Ok(file.is_absolute)
    }

    /// Returns true if a copy would write the paths of this file of the target exactly as they are.
    ///
    /// Readers match a `remove` to its `add` by the text of the path, so a copy can continue a log
    /// only if that holds for all of its live files.
    pub fn writes_same_paths(&self, file: &FileAction) -> Result<bool, Error> {
        let vector = file.deletion_vector.as_ref();
        let vector = vector.filter(|vector| vector.has_absolute_path());
        let vector_uri = vector.map(|vector| &vector.path_or_inline_dv);
        for uri in vector_uri.into_iter().chain([&file.path]) {
            let resolved = resolve(&self.target, uri, None)?;
            let location = &resolved.location;
            let is_written_so = |target: &Location| {
                target.contains(location)
                    && *uri == to_uri(&target.join(&location.path()[target.path().len()..]))
            };
            let mut pairs = self.prefixes.pairs().iter();
            if resolved.is_absolute && !pairs.any(|pair| is_written_so(&pair.target)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Maps the paths of a data file and its deletion vector. Returns true if either was absolute.
    fn map_file(&self, file: &mut FileAction) -> Result<bool, Error> {
        let mut was_mapped = false;
        if let Some(vector) = &mut file.deletion_vector
            && vector.has_absolute_path()
        {
            was_mapped |= self.map_uri(&mut vector.path_or_inline_dv)?;
        }
        was_mapped |= self.map_uri(&mut file.path)?;
        Ok(was_mapped)
    }

    /// Maps the absolute paths in an action. Returns true if it had any.
    pub fn map_action(&self, action: &mut Action) -> Result<bool, Error> {
        let mut was_mapped = false;
        for file in action.files_mut() {
            was_mapped |= self.map_file(file)?;
        }
        Ok(was_mapped)
    }

    /// Maps a commit or a log compaction file. Lines without an absolute path, and the whitespace
    /// between lines, are copied byte for byte.
    pub fn map_lines(&self, file: &Location, json: &[u8]) -> Result<Vec<u8>, Error> {
        let mut mapped = Vec::with_capacity(json.len());
        let mut start = 0;
        let mut actions = serde_json::Deserializer::from_slice(json).into_iter::<Action>();
        while let Some(action) = actions.next() {
            let mut action = action.map_err(|error| damaged(file, error))?;
            let end = actions.byte_offset();
            let line = &json[start..end];
            if self.map_action(&mut action)? {
                let leading_whitespace = &line[..line.len() - line.trim_ascii_start().len()];
                mapped.extend(leading_whitespace);
                mapped.extend(to_json_lines([&action])?.trim_ascii_end());
            } else {
                mapped.extend(line);
            }
            start = end;
        }
        mapped.extend(&json[start..]);
        Ok(mapped)
    }

    /// Maps a version's checksum file, which may list all live files in `allFiles`.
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
        let mut was_mapped = false;
        for add in checksum.all_files.iter_mut().flatten() {
            was_mapped |= self.map_file(add)?;
        }
        if was_mapped {
            serde_json::to_vec(&checksum).map_err(|error| damaged(file, error))
        } else {
            Ok(json.to_vec())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::PrefixPair;

    #[test]
    fn only_lines_with_an_absolute_path_change_and_unknown_fields_are_kept() {
        let location = |text| Location::parse(text).unwrap();
        let mapping = PathMapping {
            source: location("s3://b/t"),
            target: location("/dr 1/t"),
            prefixes: Prefixes::new(&[PrefixPair::new("s3://b", "/dr 1")]).unwrap(),
            earlier_prefixes: None,
        };
        let lines = |path| {
            format!(
                "{{\"later\": 1.50}}\r\n\
                 {{\"add\":{{\"path\":\"{path}\",\"x\":[1]}}}}\n\
                 {{ \"cdc\":{{\"path\":\"f\"}}}}\n"
            )
        };
        let mapped = mapping
            .map_lines(&location("/log"), lines("s3a://b/u/a%253A").as_bytes())
            .unwrap();
        assert_eq!(
            String::from_utf8(mapped).unwrap(),
            lines("file:///dr%201/u/a%253A")
        );
    }
}
