//! Creates and migrates the inventory's schema.
//!
//! A migration must never change once it has been released, and a later one may only add to the
//! schema.

use super::statement::Dialect;
use super::unit::ColumnValue;
use super::{ColumnType, Transaction};
use crate::common::{Failure, Reason};

/// The script at index `n` migrates the schema from version `n` to version `n + 1`.
const MIGRATIONS: [&str; 1] = [include_str!("1_units.sql")];

impl Transaction {
    /// Runs `SELECT <query>`, which must return one integer. A null is returned as 0.
    async fn select_integer(&mut self, query: &'static str) -> Result<i64, Failure> {
        let rows = self
            .select(&[ColumnType::Integer], |sql| sql.push(query))
            .await?;
        let first_value = rows.into_iter().flatten().next().flatten();
        Ok(Option::<i64>::from_value(first_value).unwrap_or(0))
    }

    /// Returns the number of migrations that have been applied, which is 0 for an empty database.
    /// Fails if a newer version of Lakewarden has migrated the schema further.
    pub(super) async fn schema_version(&mut self) -> Result<usize, Failure> {
        let count_migration_tables = match self.dialect() {
            Dialect::Sqlite => "count(*) FROM sqlite_master WHERE name = 'inventory_migrations'",
            Dialect::Postgres => {
                "count(*) FROM pg_tables WHERE tablename = 'inventory_migrations' \
                 AND schemaname = ANY(current_schemas(false))"
            }
        };
        if self.select_integer(count_migration_tables).await? == 0 {
            return Ok(0);
        }
        let version = self
            .select_integer("max(version) FROM inventory_migrations")
            .await?;
        if let Ok(version) = usize::try_from(version)
            && version <= MIGRATIONS.len()
        {
            return Ok(version);
        }
        let message = format!(
            "The inventory at {} has schema version {version}, but this version of Lakewarden \
             supports only versions up to {}. Upgrade Lakewarden.",
            self.address(),
            MIGRATIONS.len()
        );
        Err(Failure::new(Reason::InvalidSpec, message))
    }

    pub(super) async fn is_migrated(&mut self) -> Result<bool, Failure> {
        Ok(self.schema_version().await? == MIGRATIONS.len())
    }

    /// Applies the missing migrations and commits. The transaction must lock the whole inventory.
    pub(super) async fn migrate(mut self) -> Result<(), Failure> {
        // The collation makes PostgreSQL sort and compare text by its bytes, as SQLite does.
        let text_type = match self.dialect() {
            Dialect::Postgres => r#" TEXT COLLATE "C""#,
            Dialect::Sqlite => " TEXT",
        };
        let applied = self.schema_version().await?;
        for (index, script) in MIGRATIONS.into_iter().enumerate().skip(applied) {
            let version = index as i64 + 1;
            self.execute_script(script.replace(" TEXT", text_type))
                .await?;
            self.execute("INSERT INTO inventory_migrations VALUES (", |sql| {
                sql.push_value(version.into()).push(")")
            })
            .await?;
        }
        self.commit().await
    }
}
