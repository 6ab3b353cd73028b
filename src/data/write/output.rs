//! The task that appends finished row groups to files, and uploads those.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::copy::copy_row_group;
use super::copyable::CopyableRowGroup;
use super::encoder::EncodedRowGroup;
use super::errors::{encoding_error, internal_error};
use super::footer::{Chunk, Footer, MAGIC};
use super::layout::Layout;
use super::metrics::FieldMetrics;
use super::options::WriteOptions;
use super::page_store::StoredPage;
use super::upload::Upload;
use crate::common::location::Location;
use crate::common::{Error, host};
use crate::data::resources::{Resources, compute};
use crate::data::value::Partition;
use crate::storage::Store;

/// Pages are loaded from scratch space in steps of about this size.
const LOAD_BYTES: usize = 1 << 20;

/// Chooses where the new files go.
#[async_trait::async_trait]
pub trait Destination: Send + Sync {
    /// Returns a location that has never been used. The implementation remembers it, so that its
    /// owner can delete the file if the rewrite fails.
    async fn new_file(&self, partition: &Partition) -> Result<(Location, Arc<dyn Store>), Error>;
}

/// A complete file in its store.
#[derive(Clone, Debug)]
pub struct WrittenFile {
    pub location: Location,
    pub partition: Partition,
    pub size_bytes: u64,
    pub record_count: u64,
    /// The offset at which each row group starts.
    pub split_offsets: Vec<i64>,
    /// By field id, as each column's [`MetricsMode`] asks.
    pub metrics: BTreeMap<i32, FieldMetrics>,
}

pub enum Command {
    Append(EncodedRowGroup),
    Copy(CopyableRowGroup),
    /// Completes the current file, if there is one.
    EndFile,
}

/// Describes the files of one partition.
pub struct Files {
    pub options: Arc<WriteOptions>,
    pub layout: Arc<Layout>,
    pub destination: Arc<dyn Destination>,
    pub partition: Partition,
    pub target_file_bytes: u64,
    pub resources: Resources,
}

/// The handle of the task. Dropping it abandons the current file.
pub struct Output {
    commands: mpsc::Sender<Command>,
    /// It is `None` once its failure has been returned.
    task: Option<AbortOnDropHandle<Result<Vec<WrittenFile>, Error>>>,
}

impl Output {
    pub fn start(files: Files) -> Self {
        let (commands, receiver) = mpsc::channel(1);
        Self {
            commands,
            task: Some(host::spawn(files.write(receiver))),
        }
    }

    /// Waits until the task has started the previous command. Fails if an earlier command failed.
    pub async fn send(&mut self, command: Command) -> Result<(), Error> {
        if self.commands.send(command).await.is_ok() {
            return Ok(());
        }
        if let Some(task) = self.task.take() {
            task.await??;
        }
        Err(stopped_error())
    }

    pub async fn finish(mut self) -> Result<Vec<WrittenFile>, Error> {
        self.send(Command::EndFile).await?;
        drop(self.commands);
        let task = self.task.ok_or_else(stopped_error)?;
        task.await?
    }
}

fn stopped_error() -> Error {
    internal_error("The writer was used after it had failed.")
}

impl Files {
    async fn write(self, mut commands: mpsc::Receiver<Command>) -> Result<Vec<WrittenFile>, Error> {
        let mut written = Vec::new();
        let mut current = None;
        while let Some(command) = commands.recv().await {
            match command {
                Command::Append(row_group) => {
                    let mut file = self.continue_or_start(current).await?;
                    file.write_pages(row_group.pages).await?;
                    file.end_row_group(row_group.rows, row_group.chunks).await?;
                    current = Some(file);
                }
                Command::Copy(row_group) => {
                    let mut file = self.continue_or_start(current).await?;
                    let memory_bytes = self.resources.memory_bytes;
                    let chunks =
                        copy_row_group(&row_group, &self.layout, &mut file.upload, memory_bytes)
                            .await?;
                    file.end_row_group(row_group.rows, chunks).await?;
                    current = Some(file);
                }
                Command::EndFile => {
                    if let Some(file) = current.take() {
                        written.push(self.complete(file).await?);
                    }
                }
            }
        }
        Ok(written)
    }

    async fn continue_or_start(&self, current: Option<OutputFile>) -> Result<OutputFile, Error> {
        if let Some(file) = current {
            return Ok(file);
        }
        let (location, store) = self.destination.new_file(&self.partition).await?;
        let memory_bytes = self.resources.memory_bytes;
        let mut upload = Upload::new(location, store, self.target_file_bytes, memory_bytes);
        upload.write(Bytes::from_static(MAGIC)).await?;
        Ok(OutputFile {
            upload,
            footer: Footer::new(self.layout.clone()),
        })
    }

    async fn complete(&self, file: OutputFile) -> Result<WrittenFile, Error> {
        let OutputFile {
            mut upload,
            mut footer,
        } = file;
        let record_count = footer.rows;
        let split_offsets = footer.split_offsets();
        let metrics = footer.take_metrics();
        let options = self.options.clone();
        let encode = move || (footer.encode(&options.footer_entries)).map_err(encoding_error);
        upload.write(compute(encode).await?.into()).await?;
        let written = WrittenFile {
            location: upload.location.clone(),
            partition: self.partition.clone(),
            size_bytes: upload.length,
            record_count,
            split_offsets,
            metrics,
        };
        upload.finish().await?;
        Ok(written)
    }
}

struct OutputFile {
    upload: Upload,
    footer: Footer,
}

impl OutputFile {
    async fn write_pages(&mut self, pages: Vec<StoredPage>) -> Result<(), Error> {
        let mut pages = pages.into_iter();
        while pages.len() > 0 {
            let mut step = Vec::new();
            let mut step_bytes = 0;
            while step_bytes < LOAD_BYTES
                && let Some(page) = pages.next()
            {
                step_bytes += page.header.stored_bytes();
                step.push(page);
            }
            let load = move || step.into_iter().map(StoredPage::load).collect();
            let loaded: Vec<Bytes> = compute(load).await?;
            for page in loaded {
                self.upload.write(page).await?;
            }
        }
        Ok(())
    }

    async fn end_row_group(&mut self, rows: usize, chunks: Vec<Chunk>) -> Result<(), Error> {
        let bloom_filters = self.footer.add_row_group(rows, chunks);
        for filter in bloom_filters.map_err(encoding_error)? {
            self.upload.write(filter).await?;
        }
        if self.upload.length != self.footer.length {
            return Err(internal_error(
                "A row group does not have the size that its metadata records.",
            ));
        }
        Ok(())
    }
}
