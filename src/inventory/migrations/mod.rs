//! The schema's versions. A released migration never changes, and a later one only adds.

use super::statement::Dialect;
use super::unit::Field;
use super::{Shape, Transaction};
use crate::common::{Failure, Reason};

const MIGRATIONS: [&str; 1] = [include_str!("1_units.sql")];

impl Transaction {
    async fn number(&mut self, query: &'static str) -> Result<i64, Failure> {
        let cell = self
            .select(&[Shape::Integer], |sql| sql.push(query))
            .await?
            .into_iter()
            .flatten()
            .next();
        Ok(Option::<i64>::from_value(cell.flatten()).unwrap_or(0))
    }

    /// 0 for an empty database. Refuses a version from the future.
    pub(super) async fn schema_version(&mut self) -> Result<usize, Failure> {
        let count_ledgers = match self.dialect() {
            Dialect::Sqlite => "count(*) FROM sqlite_master WHERE name = 'inventory_migrations'",
            Dialect::Postgres => {
                "count(*) FROM pg_tables WHERE tablename = 'inventory_migrations' \
                 AND schemaname = ANY(current_schemas(false))"
            }
        };
        if self.number(count_ledgers).await? == 0 {
            return Ok(0);
        }
        let version = self
            .number("max(version) FROM inventory_migrations")
            .await?;
        usize::try_from(version).ok().filter(|known| *known <= MIGRATIONS.len()).ok_or_else(|| {
            Failure::new(Reason::InvalidSpec, format!(
                "The inventory at {} has the schema version {version}, and this Lakewarden knows up to {}. Upgrade it.",
                self.address(),
                MIGRATIONS.len()
            ))
        })
    }

    pub(super) async fn is_migrated(&mut self) -> Result<bool, Failure> {
        Ok(self.schema_version().await? == MIGRATIONS.len())
    }

    pub(super) async fn migrate(mut self) -> Result<(), Failure> {
        // Text then sorts and compares by its bytes in both.
        let text = if self.dialect() == Dialect::Postgres {
            r#" TEXT COLLATE "C""#
        } else {
            " TEXT"
        };
        for (script, version) in MIGRATIONS
            .into_iter()
            .zip(1_i64..)
            .skip(self.schema_version().await?)
        {
            self.run_script(script.replace(" TEXT", text)).await?;
            self.run("INSERT INTO inventory_migrations VALUES (", |sql| {
                sql.value(version.into()).push(")")
            })
            .await?;
        }
        self.end().await
    }
}
