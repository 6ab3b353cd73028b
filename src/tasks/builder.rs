//! Declares the public builders, with which a library's caller runs one task.

/// Declares a builder with `new`, `dry_run` and `execute`, which runs a task through the runner.
///
/// The builder has the fields `context` and `spec`, so that a task can add further methods.
macro_rules! builder {
    (
        $(#[$doc:meta])*
        pub struct $name:ident($spec:ty) -> $result:ty = $task:ty;
        $(#[$dry_run_doc:meta])*
        pub fn dry_run;
        $(#[$execute_doc:meta])*
        pub fn execute;
    ) => {
        $(#[$doc])*
        #[must_use]
        pub struct $name {
            context: $crate::tasks::context::RunContext,
            spec: $spec,
        }

        impl $name {
            /// Prepares a real run on `table`.
            pub fn new(table: &$crate::catalog::TableHandle, spec: $spec) -> Self {
                Self {
                    context: $crate::tasks::context::RunContext::standalone(table),
                    spec,
                }
            }

            $(#[$dry_run_doc])*
            pub fn dry_run(mut self, dry_run: bool) -> Self {
                self.context.dry_run = dry_run;
                self
            }

            $(#[$execute_doc])*
            pub async fn execute(self) -> Result<$result, $crate::tasks::TaskError<$result>> {
                let outcome = $crate::tasks::runner::run::<$task>(&self.spec, &self.context).await;
                outcome.result
            }
        }
    };
}

pub(super) use builder;
