//! The trait that every task implements.

use async_trait::async_trait;

use super::context::{ReadContext, WriteContext};
use crate::api::task::Spec;
use crate::catalog::TableHandle;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::table::DeltaTable;
use crate::iceberg::table::IcebergTable;
use crate::table::Table;

/// The parsed options of the task `T`.
pub type Settings<T> = <<T as Task>::Spec as Spec>::Settings;

/// The result of the task `T`.
pub type Output<T> = <<T as Task>::Spec as Spec>::Output;

/// One kind of maintenance. Only the runner calls these methods, in the order in which they stand
/// here, and it does the common safety steps between them.
///
/// The methods that do work record it in `output`, which starts as `None`. A task fills it in as
/// soon as it has something to report, so that the result survives a later error.
#[async_trait]
pub trait Task: Sized + Send + Sync + 'static {
    type Spec: Spec;
    /// The form in which the runner loads the table for this task.
    type Table: Load;
    /// What [`check`](Self::check) finds out and [`plan`](Self::plan) needs.
    type Findings: Send;
    type Plan<'a>: Send;

    /// Creates the task, or refuses options that are valid one by one but cannot work together.
    fn new(settings: Settings<Self>) -> Result<Self, Error>;

    /// Refuses a table that the task cannot handle, and says where the task is going to write.
    ///
    /// These refusals take precedence over the runner's checks of the allowed locations and of
    /// unsettled commits, which follow.
    async fn check(
        &self,
        table: &Self::Table,
        context: &ReadContext,
    ) -> Result<Checked<Self::Findings>, Error>;

    /// Works out what to do. It must not change the table, and may be cancelled at any point.
    async fn plan<'a>(
        &'a self,
        table: Self::Table,
        findings: Self::Findings,
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error>;

    /// Reports what [`apply`](Self::apply) would do. A dry run calls this in its place.
    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<Output<Self>>,
    ) -> Result<(), Error>;

    /// Carries out the plan.
    ///
    /// If the task commits or deletes, the runner never cancels this method, because the outcome of
    /// a request in flight would be lost. The task then wraps its long reads in
    /// [`ReadContext::unless_stopped`]. It also repeats any check that may have become stale.
    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<Output<Self>>,
    ) -> Result<Step, Error>;

    /// Does one shard's part of a [`Step::FanOut`], in a pod of its own. It must not commit, and it
    /// must be safe to repeat, because Kubernetes retries a shard that fails. The runner does not
    /// cancel this method or [`finish`](Self::finish), so they must watch for a stop themselves.
    async fn work(
        &self,
        _plan: &str,
        _shard: usize,
        _context: &WriteContext,
        _output: &mut Option<Output<Self>>,
    ) -> Result<(), Error> {
        Err(has_no_shards(Self::Spec::NAME))
    }

    /// Completes a [`Step::FanOut`] after every shard has succeeded.
    async fn finish(
        &self,
        _plan: &str,
        _context: &WriteContext,
        _output: &mut Option<Output<Self>>,
    ) -> Result<(), Error> {
        Err(has_no_shards(Self::Spec::NAME))
    }
}

fn has_no_shards(task: &str) -> Error {
    Error::new(
        ErrorKind::WorkerFailed,
        format!("The task {task} cannot run in shards."),
    )
}

/// What [`Task::check`] returns if the table is acceptable.
#[derive(Default)]
pub struct Checked<F> {
    pub findings: F,
    /// The runner requires each of these to be within the Catalog's `allowedLocations`.
    pub written_locations: Vec<Location>,
}

/// What follows [`Task::apply`].
#[must_use]
pub enum Step {
    Done,
    /// Another writer has made the plan obsolete. The runner loads the table again, and repeats
    /// every step. The task must limit this by [`ReadContext::attempt`].
    PlanAgain,
    /// Shards are to go on with the work. This is allowed only if [`WriteContext::shards`] is set.
    FanOut {
        /// A short text by which [`Task::work`] and [`Task::finish`] find the stored plan.
        plan: String,
    },
}

/// A form in which the runner can load a table.
#[async_trait]
pub trait Load: Sized + Send + Sync {
    async fn load(handle: &TableHandle) -> Result<Self, Error>;

    /// Returns the table for the runner's checks.
    fn to_table(&self) -> Option<Table>;
}

#[async_trait]
impl Load for Table {
    async fn load(handle: &TableHandle) -> Result<Self, Error> {
        Table::load(handle).await
    }

    fn to_table(&self) -> Option<Table> {
        Some(self.clone())
    }
}

#[async_trait]
impl Load for IcebergTable {
    async fn load(handle: &TableHandle) -> Result<Self, Error> {
        handle.load_iceberg().await
    }

    fn to_table(&self) -> Option<Table> {
        Some(self.into())
    }
}

#[async_trait]
impl Load for DeltaTable {
    async fn load(handle: &TableHandle) -> Result<Self, Error> {
        handle.load_delta().await
    }

    fn to_table(&self) -> Option<Table> {
        Some(self.into())
    }
}

/// The task finds the table itself, because it must work when the table cannot be loaded, or must
/// read something else first.
///
/// The runner cannot check such a table. It therefore refuses to run the task if its effects say
/// that it deletes the table's files, or that it must not touch a replica.
pub struct NotLoaded;

#[async_trait]
impl Load for NotLoaded {
    async fn load(_handle: &TableHandle) -> Result<Self, Error> {
        Ok(Self)
    }

    fn to_table(&self) -> Option<Table> {
        None
    }
}
