//! Decodes the actions in one file of a checkpoint, or in a sidecar.

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use serde::Deserialize;
use serde::de::value::{Error as CellError, MapDeserializer};

use super::cell::Cell;
use super::parsed::statistics_to_json;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::read::raw::RawFile;
use crate::data::resources::{compute, run_ahead};
use crate::delta::{Action, ActionProjection, damaged, parse_actions};
use crate::storage::Store;

/// Streams the actions of a JSON or Parquet file in batches, in no particular order.
/// `expected_bytes` is the size in a listing or in a `sidecar` action.
pub fn read_file(
    store: Arc<dyn Store>,
    file: Location,
    expected_bytes: u64,
    projection: ActionProjection,
) -> BoxStream<'static, Result<Vec<Action>, Error>> {
    if file.name().ends_with(".json") {
        return stream::once(read_json(store, file)).boxed();
    }
    let is_wanted = move |column: &[String]| projection.includes(column);
    let opening = async move {
        let opened = RawFile::open(store, file.clone(), expected_bytes, is_wanted).await;
        let opened = opened.map_err(|error| match error.kind {
            ErrorKind::NotRewritable(reason) => damaged(&file, reason),
            _ => error,
        })?;
        let batches = opened.read(move |batch| {
            to_actions(&batch, projection).map_err(|error| damaged(&file, error))
        });
        Ok(run_ahead(batches, 2))
    };
    opening.try_flatten_stream().boxed()
}

async fn read_json(store: Arc<dyn Store>, file: Location) -> Result<Vec<Action>, Error> {
    let json = store.read(&file).await;
    let json = json.map_err(|error| error.to_read_error(&file))?;
    compute(move || parse_actions(&file, &json).collect()).await
}

/// Returns one action for each value of a top-level column that is not null.
fn to_actions(batch: &RecordBatch, projection: ActionProjection) -> Result<Vec<Action>, CellError> {
    let mut actions = Vec::new();
    for (kind, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        if array.logical_null_count() == array.len() {
            continue;
        }
        let cells = (0..array.len()).map(|row| Cell::at(array, row));
        for cell in cells.filter(|cell| !cell.is_null()) {
            let line = MapDeserializer::new([(kind.name().as_str(), cell)].into_iter());
            let mut action = Action::deserialize(line)?;
            if let ActionProjection::AllStatistics { has_timestamp_ntz } = projection
                && let Some(add) = action.add.as_mut().filter(|add| add.stats.is_none())
            {
                let parsed = cell.members().find(|(name, _)| *name == "stats_parsed");
                add.stats = parsed
                    .and_then(|(_, statistics)| statistics_to_json(statistics, has_timestamp_ntz));
            }
            actions.push(action);
        }
    }
    Ok(actions)
}
