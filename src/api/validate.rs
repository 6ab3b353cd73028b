//! Validates resources beyond their types. It repeats the rules of the CRDs, because the command
//! line has no API server.

use std::time::Duration;

use super::discovery::Scope;
use super::problems::Problems;
use super::schedule::Schedule;
use super::selection::Selection;
use super::task::{MAX_TASKS, effects_of};
use super::{
    Catalog, CatalogSpec, MaintenancePolicy, MaintenanceRunSpec, SqlCatalog, TableSpec, Task,
    condition, known_properties, names, nulls,
};
use crate::common::identifier::Identifier;
use crate::common::location::Location;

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
    validate_tasks(&spec.tasks, &mut problems);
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
    validate_tasks(&spec.tasks, &mut problems);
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

fn validate_tasks(tasks: &[Task], problems: &mut Problems) {
    problems.require(
        (1..=MAX_TASKS).contains(&tasks.len()),
        "spec.tasks",
        &format!("give 1 to {MAX_TASKS} tasks"),
    );
    let sharded = effects_of(tasks).filter(|effects| effects.shards.is_some());
    problems.require(
        sharded.count() <= 1,
        "spec.tasks",
        "only one task may have shards: use a second policy",
    );
    for (index, task) in tasks.iter().enumerate().take(MAX_TASKS) {
        task.validate(&format!("spec.tasks[{index}]"), problems);
    }
}

pub fn delete_orphan_files(field: &str, spec: &impl super::task::Spec) -> Problems {
    let mut nested = Problems::default();
    spec.parse(&mut nested);
    let mut problems = Problems::default();
    problems.add_nested(field, nested);
    problems
}
pub use {
    delete_orphan_files as restore_files, delete_orphan_files as expire_snapshots,
    delete_orphan_files as enable_row_tracking, delete_orphan_files as resolve_commits,
    delete_orphan_files as rewrite_table_path, delete_orphan_files as copy_table,
    delete_orphan_files as promote_replica,
};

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
