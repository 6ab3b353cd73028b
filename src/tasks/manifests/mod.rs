//! `rewriteManifests`: regroups the entries of a snapshot into manifests of a target size.

use async_trait::async_trait;

use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::task::RewriteManifestsSettings;
use crate::api::{RewriteManifestsResult, RewriteManifestsSpec};
use crate::common::Error;
use crate::iceberg::table::IcebergTable;

builder! {
    /// Regroups the entries of an Iceberg table's manifests by partition.
    pub struct RewriteManifests(RewriteManifestsSpec) -> RewriteManifestsResult = ManifestRewrite;
    /// Reports what would be rewritten. It writes nothing.
    pub fn dry_run;
    /// Writes the new files and commits them. It deletes none of the files that they replace.
    pub fn execute;
}

pub(super) struct ManifestRewrite {
    settings: RewriteManifestsSettings,
}

#[async_trait]
impl Task for ManifestRewrite {
    type Spec = RewriteManifestsSpec;
    type Table = IcebergTable;
    type Findings = ();
    type Plan<'a> = ();

    fn new(settings: RewriteManifestsSettings) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(&self, _: &IcebergTable, _: &ReadContext) -> Result<Checked<()>, Error> {
        todo!("manifests")
    }

    async fn plan<'a>(
        &'a self,
        _: IcebergTable,
        (): (),
        _: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        todo!("manifests")
    }

    async fn preview(
        &self,
        _: Self::Plan<'_>,
        _: &ReadContext,
        _: &mut Option<RewriteManifestsResult>,
    ) -> Result<(), Error> {
        todo!("manifests")
    }

    async fn apply(
        &self,
        _: Self::Plan<'_>,
        _: &WriteContext,
        _: &mut Option<RewriteManifestsResult>,
    ) -> Result<Step, Error> {
        todo!("manifests")
    }
}
