//! Checks beyond the types. They repeat the CRDs' rules, because the command line has no API server.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use super::commit::is_commit_id;
use super::discovery::Scope;
use super::schedule::Schedule;
use super::selection::{Selection, glob_set};
use super::task::{MAX_PREFIXES, MAX_SHARDS, MAX_TASKS};
use super::{
    Catalog, CatalogSpec, CopyTableSpec, DeleteOrphanFilesSpec, EnableRowTrackingSpec,
    ExpireSnapshotsSpec, Failure, MaintenancePolicy, MaintenanceRunSpec, PrefixPair,
    PromoteReplicaSpec, Reason, ResolveCommitsSpec, RestoreFilesSpec, RewriteTablePathSpec,
    SqlCatalog, TableSpec, Task, condition, known_properties, names, nulls,
};
use crate::common::duration;
use crate::common::identifier::Identifier;
use crate::common::location::Location;

/// Each problem starts with the field that it is about.
#[derive(Debug, Default)]
pub struct Problems(pub Vec<String>);

impl Problems {
    pub fn into_result(self) -> Result<(), Failure> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(Failure::new(Reason::InvalidSpec, self.0.join("; ")))
        }
    }

    fn require(&mut self, holds: bool, field: &str, advice: &str) {
        if !holds {
            self.0.push(format!("{field}: {advice}"));
        }
    }

    fn parsed<T>(
        &mut self,
        field: &str,
        text: Option<&str>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(text?)
            .map_err(|error| self.0.push(format!("{field}: {error}")))
            .ok()
    }

    fn duration(&mut self, field: &str, text: Option<&str>, shortest: Duration) {
        let long_enough = self
            .parsed(field, text, duration::parse)
            .is_none_or(|duration| duration >= shortest);
        self.require(
            long_enough,
            field,
            &format!("give at least {}", humantime::format_duration(shortest)),
        );
    }

    fn range(&mut self, field: &str, value: Option<i32>, range: RangeInclusive<i32>) {
        let advice = match *range.end() {
            i32::MAX => format!("give at least {}", range.start()),
            end => format!("give a number from {} to {end}", range.start()),
        };
        self.require(
            value.is_none_or(|value| range.contains(&value)),
            field,
            &advice,
        );
    }

    fn tasks(&mut self, tasks: &[Task]) {
        self.require(
            (1..=MAX_TASKS).contains(&tasks.len()),
            "spec.tasks",
            &format!("give 1 to {MAX_TASKS} tasks"),
        );
        let sharded = tasks
            .iter()
            .filter_map(|task| task.copy_table.as_ref()?.shard_count());
        self.require(
            sharded.count() <= 1,
            "spec.tasks",
            "only one copyTable may have shards: use a second policy",
        );
        for (index, task) in tasks.iter().enumerate().take(MAX_TASKS) {
            let field = format!("spec.tasks[{index}]");
            let named = [
                task.delete_orphan_files
                    .as_ref()
                    .map(|spec| delete_orphan_files(&format!("{field}.deleteOrphanFiles"), spec)),
                task.expire_snapshots
                    .as_ref()
                    .map(|spec| expire_snapshots(&format!("{field}.expireSnapshots"), spec)),
                task.resolve_commits
                    .as_ref()
                    .map(|spec| resolve_commits(&format!("{field}.resolveCommits"), spec)),
                task.rewrite_table_path
                    .as_ref()
                    .map(|spec| rewrite_table_path(&format!("{field}.rewriteTablePath"), spec)),
                task.copy_table
                    .as_ref()
                    .map(|spec| copy_table(&format!("{field}.copyTable"), spec)),
                task.restore_files
                    .as_ref()
                    .map(|spec| restore_files(&format!("{field}.restoreFiles"), spec)),
                task.enable_row_tracking
                    .as_ref()
                    .map(|spec| enable_row_tracking(&format!("{field}.enableRowTracking"), spec)),
                task.update_inventory.as_ref().map(|_| Problems::default()),
                task.verify_table.as_ref().map(|_| Problems::default()),
                task.promote_replica
                    .as_ref()
                    .map(|spec| promote_replica(&format!("{field}.promoteReplica"), spec)),
            ];
            let advice = "name exactly one task; for its defaults write deleteOrphanFiles: {}";
            self.require(named.iter().flatten().count() == 1, &field, advice);
            self.0
                .extend(named.into_iter().flatten().flat_map(|problems| problems.0));
        }
    }

    fn prefixes(
        &mut self,
        task: &str,
        pairs: &[PrefixPair],
        target: fn(&str) -> Result<Location, String>,
    ) {
        let advice = format!("give 1 to {MAX_PREFIXES} pairs of source and target");
        self.require(
            (1..=MAX_PREFIXES).contains(&pairs.len()),
            &format!("{task}.prefixes"),
            &advice,
        );
        let mut sources: Vec<Location> = Vec::new();
        for (index, pair) in pairs.iter().enumerate().take(MAX_PREFIXES) {
            self.parsed(
                &format!("{task}.prefixes[{index}].target"),
                Some(&pair.target),
                target,
            );
            let field = format!("{task}.prefixes[{index}].source");
            if let Some(source) = self.parsed(&field, Some(&pair.source), Location::parse_supported)
            {
                self.require(
                    !sources.iter().any(|other| other.same_place(&source)),
                    &field,
                    "it is given twice: keep one",
                );
                sources.push(source);
            }
        }
    }

    fn cutoff(&mut self, task: &str, text: Option<&str>) {
        self.parsed(&format!("{task}.olderThan"), text, |text| {
            duration::parse_cutoff(text, SystemTime::now())
        });
    }
}

pub fn catalog(spec: &CatalogSpec) -> Problems {
    let mut problems = Problems::default();
    let kinds = [
        spec.rest.is_some(),
        spec.sql.is_some(),
        spec.glue.is_some(),
        spec.hive.is_some(),
        spec.filesystem.is_some(),
    ];
    problems.require(
        kinds.iter().filter(|set| **set).count() == 1,
        "spec",
        "set exactly one of rest, sql, glue, hive and filesystem",
    );
    problems.parsed(
        "spec.rest.uri",
        spec.rest.as_ref().map(|rest| rest.uri.as_str()),
        http_url,
    );
    if let Some(Err(error)) = spec.sql.as_ref().map(database) {
        problems.require(false, "spec.sql.uri", &error);
    }
    if let Some(inventory) = &spec.inventory {
        problems.parsed(
            "spec.inventory.uri",
            Some(&inventory.uri),
            inventory_database,
        );
        let is_name = |name: &String| {
            (1..=253).contains(&name.chars().count()) && !name.contains(char::is_control)
        };
        let advice = "give 1 to 253 printable characters";
        problems.require(
            inventory.catalog_name.iter().all(is_name),
            "spec.inventory.catalogName",
            advice,
        );
    }
    problems.parsed(
        "spec.hive.uri",
        spec.hive.as_ref().map(|hive| hive.uri.as_str()),
        thrift_addresses,
    );
    problems.parsed(
        "spec.glue.region",
        spec.glue.as_ref().and_then(|glue| glue.region.as_deref()),
        region,
    );
    problems.0.extend(
        spec.properties
            .iter()
            .filter_map(|(key, value)| known_properties::refusal(key, value)),
    );
    let warehouse = spec
        .filesystem
        .as_ref()
        .map(|filesystem| filesystem.warehouse.as_str());
    problems.parsed(
        "spec.filesystem.warehouse",
        warehouse,
        Location::parse_supported,
    );
    problems.duration(
        "spec.surveyInterval",
        spec.survey_interval.as_deref(),
        Duration::from_secs(1),
    );
    if let Some(check) = &spec.ownership_check {
        let error = Scope::of(&check.as_discovery()).err();
        problems
            .0
            .extend(error.map(|error| error.replacen("spec.discovery", "spec.ownershipCheck", 1)));
    }
    if let Some(discovery) = &spec.discovery {
        problems.0.extend(Scope::of(discovery).err());
        for (key, value) in &discovery.labels {
            let advice = "a label's name and value have up to 63 letters, digits, -, _ and ., with a letter or digit at each end";
            problems.require(
                names::is_label(key, value),
                &format!("spec.discovery.labels[{key:?}]"),
                advice,
            );
        }
    }
    let state = problems.parsed(
        "spec.stateLocation",
        spec.state_location.as_deref(),
        Location::parse_supported,
    );
    if let Some(allowed) = &spec.allowed_locations {
        let field = "spec.allowedLocations";
        problems.require(
            !allowed.is_empty(),
            field,
            "give at least one location, or leave the field out",
        );
        let allowed: Vec<Location> = allowed
            .iter()
            .filter_map(|text| problems.parsed(field, Some(text), Location::parse_supported))
            .collect();
        let confined =
            state.is_none_or(|state| allowed.iter().any(|allowed| allowed.contains(&state)));
        problems.require(
            confined,
            "spec.stateLocation",
            "it lies outside spec.allowedLocations: add it there",
        );
    }
    problems
}

/// Finds the problems that kubectl hid by removing a null from a Catalog's manifest.
pub fn removed_nulls(resource: &Catalog) -> Problems {
    match nulls::restore(&resource.metadata, &resource.spec) {
        Ok(applied) => applied.as_ref().map(catalog).unwrap_or_default(),
        Err(problem) => Problems(vec![problem]),
    }
}

pub fn table(spec: &TableSpec) -> Problems {
    let mut problems = Problems::default();
    let one_name = spec.identifier.is_some() != spec.location.is_some();
    problems.require(
        one_name,
        "spec",
        "set exactly one of identifier and location",
    );
    problems.parsed(
        "spec.identifier",
        spec.identifier.as_deref(),
        Identifier::parse,
    );
    problems.parsed(
        "spec.location",
        spec.location.as_deref(),
        Location::parse_supported,
    );
    problems
}

pub fn run(spec: &MaintenanceRunSpec) -> Problems {
    let mut problems = Problems::default();
    problems.tasks(&spec.tasks);
    problems.duration(
        "spec.timeout",
        spec.timeout.as_deref(),
        Duration::from_secs(1),
    );
    problems
}

pub fn policy(policy: &MaintenancePolicy) -> Problems {
    let spec = &policy.spec;
    let mut problems = Problems::default();
    problems.0.extend(Selection::of(policy).err());
    problems
        .0
        .extend(Schedule::of(spec, condition::now().0.as_second()).err());
    problems.tasks(&spec.tasks);
    problems.duration(
        "spec.timeout",
        spec.timeout.as_deref(),
        Duration::from_secs(1),
    );
    problems.duration("spec.jitter", spec.jitter.as_deref(), Duration::ZERO);
    problems.range(
        "spec.maxConcurrentRuns",
        spec.max_concurrent_runs,
        1..=i32::MAX,
    );
    problems.range(
        "spec.successfulRunsHistoryLimit",
        spec.successful_runs_history_limit,
        0..=i32::MAX,
    );
    problems.range(
        "spec.failedRunsHistoryLimit",
        spec.failed_runs_history_limit,
        0..=i32::MAX,
    );
    let deadline = spec.starting_deadline_seconds.unwrap_or(0);
    problems.require(
        deadline >= 0,
        "spec.startingDeadlineSeconds",
        "give at least 0",
    );
    problems
}

pub fn delete_orphan_files(field: &str, spec: &DeleteOrphanFilesSpec) -> Problems {
    let mut problems = Problems::default();
    problems.cutoff(field, spec.older_than.as_deref());
    problems.parsed(
        &format!("{field}.location"),
        spec.location.as_deref(),
        Location::parse_supported,
    );
    problems.range(
        &format!("{field}.maxConcurrentDeletes"),
        spec.max_concurrent_deletes,
        1..=1024,
    );
    problems.range(
        &format!("{field}.maxDeletePercent"),
        spec.max_delete_percent,
        0..=100,
    );
    let keep_for = spec.trash.as_ref().map(|trash| trash.keep_for.as_str());
    problems.duration(&format!("{field}.trash.keepFor"), keep_for, Duration::ZERO);
    if let Err(error) = glob_set(&spec.exclude) {
        problems.require(false, &format!("{field}.exclude"), &error);
    }
    problems
}

pub fn restore_files(field: &str, spec: &RestoreFilesSpec) -> Problems {
    let mut problems = Problems::default();
    problems.parsed(
        &format!("{field}.trashLocation"),
        spec.trash_location.as_deref(),
        Location::parse_supported,
    );
    problems
}

pub fn expire_snapshots(field: &str, spec: &ExpireSnapshotsSpec) -> Problems {
    let mut problems = Problems::default();
    problems.cutoff(field, spec.older_than.as_deref());
    problems.range(
        &format!("{field}.retainLast"),
        spec.retain_last,
        1..=i32::MAX,
    );
    for (name, duration) in [
        (
            "keepWriterMarkersFor",
            spec.keep_writer_markers_for.as_deref(),
        ),
        (
            "keepStagedSnapshotsFor",
            spec.keep_staged_snapshots_for.as_deref(),
        ),
        (
            "trash.keepFor",
            spec.trash.as_ref().map(|trash| trash.keep_for.as_str()),
        ),
    ] {
        problems.duration(&format!("{field}.{name}"), duration, Duration::ZERO);
    }
    problems
}

pub fn enable_row_tracking(field: &str, spec: &EnableRowTrackingSpec) -> Problems {
    let mut problems = Problems::default();
    problems.range(
        &format!("{field}.maxFilesPerCommit"),
        spec.max_files_per_commit,
        1..=100_000,
    );
    problems
}

pub fn resolve_commits(field: &str, spec: &ResolveCommitsSpec) -> Problems {
    let mut problems = Problems::default();
    let advice = "give ids as status.unsettledCommits or the refusal's message shows them";
    problems.require(
        spec.abandon.iter().all(|id| is_commit_id(id)),
        &format!("{field}.abandon"),
        advice,
    );
    problems
}

/// Its targets are only written as text, so they may lie in any store.
pub fn rewrite_table_path(field: &str, spec: &RewriteTablePathSpec) -> Problems {
    let mut problems = Problems::default();
    problems.prefixes(field, &spec.prefixes, Location::parse);
    problems.parsed(
        &format!("{field}.stagingLocation"),
        spec.staging_location.as_deref(),
        Location::parse_supported,
    );
    problems
}

pub fn copy_table(field: &str, spec: &CopyTableSpec) -> Problems {
    let mut problems = Problems::default();
    problems.prefixes(field, &spec.prefixes, Location::parse_supported);
    problems.parsed(
        &format!("{field}.targetIdentifier"),
        spec.target_identifier.as_deref(),
        Identifier::parse,
    );
    let is_in_range = spec
        .shards
        .is_none_or(|shards| (1..=MAX_SHARDS).contains(&shards));
    problems.require(
        is_in_range,
        &format!("{field}.shards"),
        &format!("give 1 to {MAX_SHARDS}"),
    );
    problems
}

pub fn promote_replica(field: &str, spec: &PromoteReplicaSpec) -> Problems {
    let mut problems = Problems::default();
    problems.parsed(
        &format!("{field}.identifier"),
        spec.identifier.as_deref(),
        Identifier::parse,
    );
    problems
}

/// The error leaves the text out, since a URL may hold a password.
pub fn http_url(text: &str) -> Result<url::Url, String> {
    url::Url::parse(text)
        .ok()
        .filter(|url| {
            matches!(url.scheme(), "http" | "https") && http::Uri::try_from(url.as_str()).is_ok()
        })
        .ok_or_else(|| "give a URL like https://host:port/path".to_owned())
}

/// It becomes part of a host name.
pub fn region(text: &str) -> Result<String, String> {
    let is_plain = !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_plain
        .then(|| text.to_owned())
        .ok_or_else(|| format!("{text:?} is not a region, such as eu-west-1"))
}

/// Each as `host:port`.
pub fn thrift_addresses(text: &str) -> Result<Vec<String>, String> {
    let address = |uri: &str| {
        let url = url::Url::parse(uri.trim())
            .ok()
            .filter(|url| url.scheme() == "thrift" && url.username().is_empty())?;
        Some(format!(
            "{}:{}",
            url.host_str()?,
            url.port().unwrap_or(9083)
        ))
    };
    text.split(',')
        .map(address)
        .collect::<Option<_>>()
        .ok_or_else(|| "write it like thrift://host:9083".to_owned())
}

pub enum Database {
    Sqlite(Location),
    Postgres(url::Url),
}

/// A bare path is a SQLite file.
pub fn inventory_database(uri: &str) -> Result<Database, String> {
    let uri = if uri.starts_with('/') {
        format!("sqlite://{uri}")
    } else {
        uri.to_owned()
    };
    database(&SqlCatalog {
        uri,
        catalog_name: None,
    })
}

/// Also takes the spellings of JDBC (`jdbc:postgresql:`) and SQLAlchemy (`postgresql+psycopg2:`, `sqlite:////`).
pub fn database(catalog: &SqlCatalog) -> Result<Database, String> {
    let (scheme, rest) = catalog
        .uri
        .trim_start_matches("jdbc:")
        .split_once(':')
        .unwrap_or_default();
    let database = match scheme.split('+').next() {
        Some("sqlite") => {
            Location::parse_supported(&format!("file:{}", rest.trim_start_matches("file:")))
                .ok()
                .map(Database::Sqlite)
        }
        Some("postgresql" | "postgres") => url::Url::parse(&format!("postgresql:{rest}"))
            .ok()
            .map(Database::Postgres),
        _ => None,
    };
    database.ok_or_else(|| {
        "write it like postgresql://user@host/database or sqlite:///absolute/path.db".to_owned()
    })
}
