//! Finds the groups whose inputs have other columns under a new name mapping.
//!
//! Java extends the mapping whenever a column is added or renamed. That rarely matters, but a new
//! name can reveal a column of an imported file, which the outputs do not have.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::conflicts::Conflict;
use super::{Group, StartingPoint};
use crate::common::{Error, ErrorKind};
use crate::data::read::{InputFile, OpenFile, ReadOptions, is_mapped_alike};
use crate::data::schema::NameMapping;
use crate::storage::Stores;
use crate::tasks::compaction::iceberg::inputs::Inputs;

const CONCURRENT_FOOTERS: usize = 16;

/// Reads the footers of the groups' inputs, and returns a verdict for each group.
pub async fn check_mapping(
    groups: &[Group],
    start: &StartingPoint,
    current: Option<&NameMapping>,
    stores: &Stores,
) -> Result<Vec<Result<(), Conflict>>, Error> {
    let options = Arc::new(ReadOptions {
        schema: Arc::default(),
        name_mapping: start.layout.name_mapping()?.map(Arc::new),
        keeps_dictionaries: false,
    });
    let mut inputs = Inputs::new(&start.table, &start.layout, stores);
    let mut files = Vec::new();
    for (position, group) in groups.iter().enumerate() {
        for input in &group.inputs {
            files.push((position, inputs.source_file(input, &[]).await?.file));
        }
    }
    let open = |(position, file): (usize, Arc<InputFile>)| {
        let options = options.clone();
        async move { (position, OpenFile::open(file, options).await) }
    };
    let mut footers = stream::iter(files)
        .map(open)
        .buffered(CONCURRENT_FOOTERS)
        .boxed();
    let mut verdicts = vec![Ok(()); groups.len()];
    while let Some((position, opened)) = footers.next().await {
        let is_alike = match opened {
            Ok(file) => {
                let schema = file.metadata.file_metadata().schema_descr();
                is_mapped_alike(schema, options.name_mapping.as_deref(), current)
            }
            Err(error) if matches!(error.kind, ErrorKind::NotRewritable(_)) => false,
            Err(error) => return Err(error),
        };
        if !is_alike {
            verdicts[position] = Err("the new name mapping gives an input other columns");
        }
    }
    Ok(verdicts)
}
