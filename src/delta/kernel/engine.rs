//! An implementation of the kernel's `Engine` that can only read a log. The kernel's default engine
//! drops fields that a row id backfill must carry over, and needs the whole `arrow` crate.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use delta_kernel::expressions::Scalar;
use delta_kernel::schema::{DataType, SchemaRef, StructField, StructType};
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, ExpressionEvaluator, ExpressionRef,
    FileDataReadResultIterator as Batches, FileMeta, FileSlice, FilteredEngineData, JsonHandler,
    KernelError, KernelResult, KernelResultIterator, KernelResultIteratorStatic, ParquetFooter,
    ParquetHandler, PredicateEvaluator, PredicateRef, StorageHandler,
};
use percent_encoding::percent_decode_str;
use url::Url;

use super::rows::Rows;
use super::{ActionProjection, Message, not_needed};
use crate::common::Error;
use crate::common::location::{Location, file_name};
use crate::delta::log::{KERNEL_LOG_URL, SIDECAR_FOLDER};
use crate::delta::{Action, checkpoint, parse_actions};

const CONCURRENT_COMMITS: usize = 32;
/// Commits up to this size are fetched concurrently. A larger one is fetched alone.
const SMALL_COMMIT_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 1024;

#[derive(Clone)]
pub struct LogEngine {
    pub folder: Location,
    pub detail: ActionProjection,
    pub(super) messages: SyncSender<Message>,
    /// The latest checkpoint file. It is cached because the kernel opens a checkpoint up to three
    /// times: for its footer, its sidecars and its actions.
    pub last_read: Arc<Mutex<Option<(Url, Bytes)>>>,
}

fn to_kernel_error(error: Error) -> KernelError {
    KernelError::GenericError {
        source: Box::new(error),
    }
}

/// Returns a schema with one column for each kind of action. The types are placeholders, because
/// both the kernel and this engine use only the names.
pub fn schema_of_kinds<'a>(kinds: impl Iterator<Item = &'a str>) -> KernelResult<SchemaRef> {
    StructType::try_new(kinds.map(|kind| StructField::nullable(kind, DataType::STRING)))
        .map(Arc::new)
}

fn batches(mut actions: impl Iterator<Item = Result<Action, Error>> + Send + 'static) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let rows: Result<Vec<_>, _> = actions.by_ref().take(BATCH_ROWS).collect();
        match rows {
            Ok(rows) if rows.is_empty() => None,
            Ok(rows) => Some(Ok(Box::new(Rows(rows)) as Box<dyn EngineData>)),
            Err(error) => Some(Err(to_kernel_error(error))),
        }
    }))
}

fn flatten(groups: impl Iterator<Item = KernelResult<Batches>> + Send + 'static) -> Batches {
    Box::new(
        groups
            .flat_map(|batches| batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))),
    )
}

impl LogEngine {
    /// Maps a URL of the kernel to a location. A sidecar is always read from the table's own
    /// `_sidecars` folder, whatever directory its path names.
    fn location_of(&self, file: &Url) -> Location {
        let name = percent_decode_str(file_name(file.path())).decode_utf8_lossy();
        let is_in_log = file.join(".").ok() == *KERNEL_LOG_URL;
        if is_in_log {
            self.folder.join(&name)
        } else {
            self.folder.join(SIDECAR_FOLDER).join(&name)
        }
    }

    /// Asks the async side to read these files, and blocks until it has.
    fn fetch(&self, files: &[FileMeta]) -> KernelResult<Vec<(Location, Bytes)>> {
        let locations: Vec<Location> = files
            .iter()
            .map(|file| self.location_of(&file.location))
            .collect();
        let (sender, receiver) = sync_channel(1);
        self.messages
            .send(Message::Fetch(locations.clone(), sender))
            .map_err(|_| KernelError::Cancelled)?;
        Ok(locations
            .into_iter()
            .zip(receiver.recv().map_err(|_| KernelError::Cancelled)?)
            .collect())
    }

    fn open_checkpoint(&self, file: &FileMeta) -> KernelResult<checkpoint::Reader> {
        let mut last = self
            .last_read
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let content = match last.take().filter(|(url, _)| *url == file.location) {
            Some((_, content)) => content,
            None => {
                let mut fetched = self.fetch(std::slice::from_ref(file))?;
                let (_location, content) = fetched.pop().ok_or(KernelError::Cancelled)?;
                content
            }
        };
        *last = Some((file.location.clone(), content.clone()));
        checkpoint::Reader::open(self.location_of(&file.location), content).map_err(to_kernel_error)
    }

    /// Returns the actions of each commit in reverse order. A replay uses the first action that it
    /// sees for a file, and within a commit the later action must win.
    fn read_commits(&self, files: &[FileMeta]) -> KernelResult<Batches> {
        Ok(flatten(self.fetch(files)?.into_iter().map(
            |(file, json)| {
                let actions = parse_actions(&file, &json)
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(to_kernel_error)?;
                Ok(batches(actions.into_iter().rev().map(Ok)))
            },
        )))
    }
}

impl Engine for LogEngine {
    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(Unused)
    }

    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(Unused)
    }
}

impl JsonHandler for LogEngine {
    fn read_json_files(
        &self,
        files: &[FileMeta],
        _: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<Batches> {
        let runs = files.chunk_by(|a, b| a.size.max(b.size) <= SMALL_COMMIT_BYTES);
        let groups: Vec<_> = runs
            .flat_map(|run| run.chunks(CONCURRENT_COMMITS))
            .map(<[_]>::to_vec)
            .collect();
        let engine = self.clone();
        Ok(flatten(
            groups
                .into_iter()
                .map(move |group| engine.read_commits(&group)),
        ))
    }

    fn parse_json(
        &self,
        _: Box<dyn EngineData>,
        _: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        not_needed()
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: KernelResultIterator<'_, FilteredEngineData>,
        _: bool,
    ) -> KernelResult<u64> {
        not_needed()
    }
}

impl ParquetHandler for LogEngine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<Batches> {
        let engine = self.clone();
        let files = Vec::from(files);
        Ok(flatten(files.into_iter().map(move |file| {
            Ok(batches(
                engine
                    .open_checkpoint(&file)?
                    .actions(|kind| schema.contains(kind), engine.detail),
            ))
        })))
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        Ok(ParquetFooter {
            schema: schema_of_kinds(self.open_checkpoint(file)?.kinds())?,
        })
    }

    fn write_parquet_file(&self, _: Url, _: Batches) -> KernelResult<u64> {
        not_needed()
    }
}

struct Unused;

/// Implements methods of [`Unused`] that the kernel does not call while it reads a segment.
macro_rules! unused {
    ($($name:ident($($argument:ty),*) -> $output:ty;)*) => {
        $(fn $name(&self, $(_: $argument),*) -> KernelResult<$output> { not_needed() })*
    };
}

impl StorageHandler for Unused {
    unused! {
        list_from(&Url) -> KernelResultIteratorStatic<FileMeta>;
        read_files(Vec<FileSlice>) -> KernelResultIteratorStatic<Bytes>;
        copy_atomic(&Url, &Url) -> ();
        put(&Url, Bytes, bool) -> ();
        head(&Url) -> FileMeta;
        delete(&Url) -> ();
    }
}

impl EvaluationHandler for Unused {
    unused! {
        new_expression_evaluator(SchemaRef, ExpressionRef, DataType)
            -> Arc<dyn ExpressionEvaluator>;
        new_predicate_evaluator(SchemaRef, PredicateRef) -> Arc<dyn PredicateEvaluator>;
        create_many(SchemaRef, Vec<Vec<Scalar>>) -> Box<dyn EngineData>;
    }
}
