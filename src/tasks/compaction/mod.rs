//! `rewriteDataFiles`: compacts a table's data files.

mod iceberg;

use async_trait::async_trait;

use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::task::RewriteDataFilesSettings;
use crate::api::{RewriteDataFilesResult, RewriteDataFilesSpec};
use crate::common::Error;
use crate::iceberg::table::IcebergTable;

builder! {
    /// Compacts the data files of an Iceberg table, and applies their deletes.
    pub struct RewriteDataFiles(RewriteDataFilesSpec) -> RewriteDataFilesResult = Compaction;
    /// Reports what would be rewritten. It writes nothing.
    pub fn dry_run;
    /// Writes the new files and commits them. It deletes none of the files that they replace.
    pub fn execute;
}

pub(super) struct Compaction {
    settings: RewriteDataFilesSettings,
}

#[async_trait]
impl Task for Compaction {
    type Spec = RewriteDataFilesSpec;
    type Table = IcebergTable;
    type Findings = ();
    type Plan<'a> = ();

    fn new(settings: RewriteDataFilesSettings) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(&self, _: &IcebergTable, _: &ReadContext) -> Result<Checked<()>, Error> {
        todo!("task")
    }

    async fn plan<'a>(
        &'a self,
        _: IcebergTable,
        (): (),
        _: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        todo!("task")
    }

    async fn preview(
        &self,
        _: Self::Plan<'_>,
        _: &ReadContext,
        _: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        todo!("task")
    }

    async fn apply(
        &self,
        _: Self::Plan<'_>,
        _: &WriteContext,
        _: &mut Option<RewriteDataFilesResult>,
    ) -> Result<Step, Error> {
        todo!("task")
    }
}
