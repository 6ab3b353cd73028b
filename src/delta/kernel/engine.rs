//! The kernel's `Engine`, for reading a log and nothing else. Its default one would bring all of Arrow into the binary.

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
use super::{Detail, Message, not_needed};
use crate::common::Error;
use crate::common::location::{Location, file_name};
use crate::delta::log::{KERNEL_FOLDER, SIDECAR_FOLDER};
use crate::delta::{Action, checkpoint, parse_actions};

const CONCURRENT_COMMITS: usize = 32;
/// A larger commit is fetched by itself.
const SMALL_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 1024;

#[derive(Clone)]
pub struct Files {
    pub folder: Location,
    pub detail: Detail,
    pub(super) messages: SyncSender<Message>,
    /// The kernel opens a checkpoint up to three times: for its footer, its sidecars and its actions.
    pub last_read: Arc<Mutex<Option<(Url, Bytes)>>>,
}

fn ours(failure: Error) -> KernelError {
    KernelError::GenericError {
        source: Box::new(failure),
    }
}

/// The kernel goes by the names of a checkpoint's top columns alone, and so do we.
pub fn columns<'a>(kinds: impl Iterator<Item = &'a str>) -> KernelResult<SchemaRef> {
    StructType::try_new(kinds.map(|kind| StructField::nullable(kind, DataType::STRING)))
        .map(Arc::new)
}

fn batches(mut actions: impl Iterator<Item = Result<Action, Error>> + Send + 'static) -> Batches {
    Box::new(std::iter::from_fn(move || {
        let rows = actions
            .by_ref()
            .take(BATCH_ROWS)
            .collect::<Result<Vec<_>, _>>()
            .map_err(ours);
        rows.map(|rows| (!rows.is_empty()).then(|| Box::new(Rows(rows)) as Box<dyn EngineData>))
            .transpose()
    }))
}

fn flatten(each: impl Iterator<Item = KernelResult<Batches>> + Send + 'static) -> Batches {
    Box::new(
        each.flat_map(|batches| batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))),
    )
}

impl Files {
    /// A sidecar lies in the table's own folder for them, whatever its path says.
    fn location_of(&self, file: &Url) -> Location {
        let name = percent_decode_str(file_name(file.path())).decode_utf8_lossy();
        let is_in_log = file.join(".").ok() == *KERNEL_FOLDER;
        if is_in_log {
            self.folder.join(&name)
        } else {
            self.folder.join(SIDECAR_FOLDER).join(&name)
        }
    }

    fn fetch(&self, files: &[FileMeta]) -> KernelResult<Vec<(Location, Bytes)>> {
        let locations: Vec<Location> = files
            .iter()
            .map(|file| self.location_of(&file.location))
            .collect();
        let (answer, answered) = sync_channel(1);
        self.messages
            .send(Message::Fetch(locations.clone(), answer))
            .map_err(|_| KernelError::Cancelled)?;
        Ok(locations
            .into_iter()
            .zip(answered.recv().map_err(|_| KernelError::Cancelled)?)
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
                self.fetch(std::slice::from_ref(file))?
                    .pop()
                    .ok_or(KernelError::Cancelled)?
                    .1
            }
        };
        *last = Some((file.location.clone(), content.clone()));
        checkpoint::Reader::open(self.location_of(&file.location), content).map_err(ours)
    }

    /// Within a commit too the later action wins, so it comes first.
    fn read_commits(&self, files: &[FileMeta]) -> KernelResult<Batches> {
        Ok(flatten(self.fetch(files)?.into_iter().map(
            |(file, json)| {
                let actions = parse_actions(&file, &json)
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(ours)?;
                Ok(batches(actions.into_iter().rev().map(Ok)))
            },
        )))
    }
}

impl Engine for Files {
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

impl JsonHandler for Files {
    fn read_json_files(
        &self,
        files: &[FileMeta],
        _: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<Batches> {
        let runs = files.chunk_by(|a, b| a.size.max(b.size) <= SMALL_BYTES);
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

impl ParquetHandler for Files {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<Batches> {
        let (engine, files) = (self.clone(), Vec::from(files));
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
            schema: columns(self.open_checkpoint(file)?.kinds())?,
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
        new_expression_evaluator(SchemaRef, ExpressionRef, DataType) -> Arc<dyn ExpressionEvaluator>;
        new_predicate_evaluator(SchemaRef, PredicateRef) -> Arc<dyn PredicateEvaluator>;
        create_many(SchemaRef, Vec<Vec<Scalar>>) -> Box<dyn EngineData>;
    }
}
