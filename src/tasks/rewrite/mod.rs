//! `rewriteTablePath`: stages the files that hold paths, and lists all that has to be copied.

mod staging;

use futures::FutureExt;

use self::staging::Staging;
use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::prefixes::Prefixes;
use crate::api::{RewriteTablePathResult, RewriteTablePathSpec, TableFormat, validate};
use crate::catalog::TableHandle;
use crate::common::location::file_name;
use crate::common::{Error, ErrorKind};
use crate::iceberg::absolute;
use crate::iceberg::metadata::{file_of, json_of};
use crate::iceberg::raw_object::RawObject;
use crate::iceberg::reader::Reader;
use crate::iceberg::rewrite::metadata::rewrite_metadata;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::replica::relocation::{Destination, Moved, Relocation, end_version};
use crate::storage::holdings::Holdings;
use crate::table::{Findings, ReferencedFiles};

/// Prepares a copy of a table for other prefixes. It copies and registers nothing: [`CopyTable`](super::CopyTable) does.
///
/// ```no_run
/// # use lakewarden::{api::{PrefixPair, RewriteTablePathSpec}, catalog::TableHandle, tasks::RewriteTablePath};
/// # async fn example(table: TableHandle) -> Result<(), Box<dyn std::error::Error>> {
/// let mut spec = RewriteTablePathSpec::default();
/// spec.prefixes = vec![PrefixPair::new("s3://lake", "s3://lake-dr")];
/// let result = RewriteTablePath::new(&table, spec).execute().await?;
/// println!("copy what {:?} lists, and register {:?}", result.file_list_location, result.latest_version);
/// # Ok(()) }
/// ```
#[must_use]
pub struct RewriteTablePath {
    pub(crate) context: TaskContext,
    pub(crate) spec: RewriteTablePathSpec,
}

impl RewriteTablePath {
    /// A real run.
    pub fn new(table: &TableHandle, spec: RewriteTablePathSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Counts the files, and writes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// The file list is written last, and only if every file on it exists.
    pub async fn execute(
        self,
    ) -> Result<RewriteTablePathResult, TaskError<RewriteTablePathResult>> {
        self.context
            .conclude(self.context.unless_stopped(self.stage().boxed()).await)
    }

    async fn stage(&self) -> Progressed<RewriteTablePathResult> {
        validate::rewrite_table_path("rewriteTablePath", &self.spec).into_result()?;
        let (context, stores) = (&self.context, self.context.table.connection.stores());
        if context.table.format == TableFormat::Delta {
            let skipped = Some("It is a Delta table, which copyTable moves.".to_owned());
            return Ok((
                RewriteTablePathResult {
                    skipped,
                    ..Default::default()
                },
                None,
            ));
        }
        let (prefixes, table) = (
            Prefixes::new(&self.spec.prefixes)?,
            context.table.load_iceberg().await?,
        );
        let end = end_version(&table, self.spec.end_version.as_deref(), stores).await?;
        let (start, versions) = self.range(&table, &end.table)?;
        let at_start = match start {
            Some(start) => {
                let start = Version::read(
                    &absolute(start, &table.metadata_location)?.to_location(),
                    stores,
                )
                .await?
                .table;
                // What has expired since is missing here, and whatever still needs its files lists them again.
                ReferencedFiles::of_iceberg(&start, stores, &context.progress).await?
            }
            None => ReferencedFiles::default(),
        };
        let staging = Staging::new(
            &context.table.connection,
            &table,
            &self.spec,
            &prefixes,
            at_start,
        )
        .await?;

        let mut staged = Vec::new();
        for file in &versions {
            staged.extend(
                self.rewritten_version(file, &end.table, &prefixes)
                    .await?
                    .map(|(file, _)| file),
            );
        }
        let reader = Reader::new(stores);
        let mut plan =
            Relocation::plan(&end.table, &prefixes, &reader, &staging, &context.progress).await?;
        self.check_sources(&mut plan, &table).await?;
        let staged_files = plan.rewritten_tally.files + staged.len() as i64;
        let mut result = RewriteTablePathResult {
            latest_version: Some(end.table.metadata_location.name().to_owned()),
            listed_files: plan.plain_tally.files + staged_files,
            staged_files,
            ..Default::default()
        };
        if context.dry_run {
            return Ok((result, None));
        }

        plan.write(&prefixes, &reader, &staging).await?;
        // Each is read again, since together they can be too large to keep.
        let mut written = Vec::new();
        for file in &staged {
            if let Some((file, content)) = self
                .rewritten_version(&file.source, &end.table, &prefixes)
                .await?
            {
                staging.put(&file, content.into()).await?;
                written.push(file);
            }
        }
        result.file_list_location =
            Some(staging.write_list(&mut plan, &written).await?.to_string());
        result.staging_location = Some(staging.location.to_string());
        Ok((result, None))
    }

    /// The start version, and the metadata files after it up to the end.
    fn range<'t>(
        &self,
        table: &'t IcebergTable,
        end: &'t IcebergTable,
    ) -> Result<(Option<&'t str>, Vec<&'t str>), Error> {
        let Some(start) = &self.spec.start_version else {
            return Ok((None, end.versions()));
        };
        let (versions, end) = (table.versions(), end.metadata_location.name());
        let (first, last) = (
            table.find_version("startVersion", start)?,
            table.find_version("endVersion", end)?,
        );
        if first > last {
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!(
                    "startVersion: {} comes after the end version, {end}. Swap them.",
                    file_name(start)
                ),
            ));
        }
        Ok((Some(versions[first]), versions[first + 1..=last].to_vec()))
    }

    /// `None` for an older version that is gone, as a healthy table's may be.
    async fn rewritten_version(
        &self,
        file: &str,
        end: &IcebergTable,
        prefixes: &Prefixes,
    ) -> Result<Option<(Moved, Vec<u8>)>, Error> {
        let (file, stores) = (
            Moved::new(prefixes, file, &end.metadata_location)?,
            self.context.table.connection.stores(),
        );
        let location = file.from()?;
        let old = match location.same_place(&end.metadata_location) {
            true => Some(stores.read(&location).await?),
            false => stores.read_if_present(&location).await?,
        };
        let rewrite = |old: bytes::Bytes| {
            let mut fields = RawObject::parse(&json_of(location.name(), &old)?)?;
            rewrite_metadata(&mut fields, prefixes)?;
            file_of(location.name(), fields.to_json()?)
        };
        Ok(old
            .map(rewrite)
            .transpose()
            .map_err(|error| error.in_file(&location))?
            .map(|new| (file, new)))
    }

    async fn check_sources(
        &self,
        plan: &mut Relocation,
        table: &IcebergTable,
    ) -> Result<(), Error> {
        let (stores, count) = (
            self.context.table.connection.stores(),
            plan.plain_tally.files,
        );
        let holdings = &Holdings::of(
            stores,
            &table.location,
            count as usize,
            &self.context.progress,
        )
        .await?;
        let mut findings = Findings::default();
        findings.checked_files = count;
        for batch in plan.plain.batches(4096)? {
            let batch = batch?;
            let files = batch
                .iter()
                .map(|plain| plain.file.from())
                .collect::<Result<Vec<_>, _>>()?;
            for (plain, size) in batch.iter().zip(holdings.sizes(&files).await?) {
                findings.compare(&plain.file.source, size, plain.size);
            }
        }
        findings
            .failure("Restore them at the source, or pick a later endVersion.")
            .map_or(Ok(()), Err)
    }
}
