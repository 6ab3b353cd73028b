//! `status`: the fleet on one screen, however large it is.

use std::cmp::Reverse;
use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::arguments::StatusArguments;
use super::cluster::Cluster;
use super::counted;
use super::fleet::{Counts, Fleet, Trouble};
use super::operators::Operator;
use crate::api::condition;
use crate::cli::{Exit, output, print};
use crate::common::terminal::escape;
use crate::common::text::shorten;

/// For each kind and reason.
const EXAMPLES: usize = 3;
const NAMESPACE_ROWS: usize = 10;
const MESSAGE_BYTES: usize = 100;

pub async fn status(cluster: &Cluster, arguments: &StatusArguments) -> Result<(), Exit> {
    let namespace = (!arguments.all_namespaces).then(|| cluster.namespace());
    let fleet = Fleet::read(cluster, namespace, arguments.selector.as_deref()).await?;
    print(&output::document(&fleet, arguments.output, || {
        let parts = [
            alarms(fleet.operators.as_deref())
                + &headline(&fleet, namespace, arguments.selector.is_some()),
            trouble(&fleet.trouble, arguments.all),
            namespaces(&fleet, arguments.all),
        ];
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    })?)
}

fn alarms(operators: Option<&[Operator]>) -> String {
    let operators = match operators {
        None => {
            return "Deletion may be paused: the operator's Deployment or its pause could not be read.\n".to_owned();
        }
        Some([]) => {
            return "NO OPERATOR was found for these Tables. Check the chart and its watchNamespace.\n".to_owned();
        }
        Some(operators) => operators,
    };
    let mut text = String::new();
    for operator in operators {
        let title = operator.title();
        if !operator.ready {
            text += &format!(
                "NOT READY: the operator {title} has no ready replica, so what follows may be \
                 old.\n"
            );
        }
        if let Some(pause) = &operator.pause {
            let reason = pause
                .reason
                .as_ref()
                .map(|reason| format!(": {}", escape(reason)))
                .unwrap_or_default();
            let age = age(pause.since.as_ref());
            text += &format!(
                "PAUSED {age} ago, for the operator {title}{reason}. `kubectl lakewarden resume` \
                 ends it.\n"
            );
        }
    }
    text
}

fn headline(fleet: &Fleet, namespace: Option<&str>, is_filtered: bool) -> String {
    let sum = |count: fn(&Counts) -> usize| fleet.namespaces.values().map(count).sum::<usize>();
    let place = namespace.map_or(counted(fleet.namespaces.len(), "namespace"), |name| {
        format!("the namespace {name}")
    });
    match (sum(|counts| counts.tables), namespace) {
        (0, _) if is_filtered => "No Table matches -l.\n".to_owned(),
        (0, Some(_)) => format!("No Tables in {place}. -A shows all namespaces.\n"),
        (0, None) => "No Tables in any namespace.\n".to_owned(),
        (tables, _) => format!(
            "{} in {place}: {} in trouble, {} pending, {} healthy. Runs: {} running, {} queued.\n",
            counted(tables, "Table"),
            sum(|counts| counts.troubled),
            sum(|counts| counts.pending),
            sum(|counts| counts.healthy),
            sum(|counts| counts.running),
            sum(|counts| counts.queued),
        ),
    }
}

fn trouble(all: &[Trouble], in_full: bool) -> String {
    if all.is_empty() {
        return String::new();
    }
    let mut rows = Vec::new();
    for alike in all.chunk_by(|a, b| (&a.kind, &a.reason) == (&b.kind, &b.reason)) {
        let (shown, rest) = alike.split_at(if in_full || alike.len() <= EXAMPLES + 1 {
            alike.len()
        } else {
            EXAMPLES
        });
        for trouble in shown {
            let kind = trouble
                .kind
                .trim_start_matches("Maintenance")
                .to_lowercase();
            rows.push(vec![
                trouble.reason.clone(),
                trouble.namespace.clone(),
                format!("{kind}/{}", trouble.name),
                age(Some(&trouble.since)),
                shorten(
                    &trouble.message,
                    if in_full { usize::MAX } else { MESSAGE_BYTES },
                ),
            ]);
        }
        if let Some(next) = rest.first() {
            let places: HashSet<&String> = rest.iter().map(|trouble| &trouble.namespace).collect();
            let place = if places.len() == 1 {
                next.namespace.clone()
            } else {
                counted(places.len(), "namespace")
            };
            let more = format!("and {} more", rest.len());
            rows.push(vec![
                next.reason.clone(),
                place,
                more,
                String::new(),
                "--all lists them.".to_owned(),
            ]);
        }
    }
    output::columns(
        &["REASON", "NAMESPACE", "RESOURCE", "AGE", "MESSAGE"],
        0..0,
        rows,
    )
}

fn namespaces(fleet: &Fleet, in_full: bool) -> String {
    let troubled: HashSet<&String> = fleet
        .trouble
        .iter()
        .map(|trouble| &trouble.namespace)
        .collect();
    let mut sorted: Vec<(&String, &Counts)> = fleet.namespaces.iter().collect();
    sorted.sort_by_key(|(name, counts)| Reverse((troubled.contains(name), counts.troubled)));
    let shown = match sorted.len() {
        0 => return String::new(),
        count if in_full || count <= NAMESPACE_ROWS => count,
        _ => troubled.len().min(NAMESPACE_ROWS - 1),
    };
    let (shown, rest) = sorted.split_at(shown);
    let mut rows: Vec<_> = shown
        .iter()
        .map(|one| row(one.0.clone(), &[*one]))
        .collect();
    if !rest.is_empty() {
        rows.push(row(
            format!(
                "({} {})",
                rest.len(),
                if shown.is_empty() { "in all" } else { "more" }
            ),
            rest,
        ));
    }
    let header = [
        "NAMESPACE",
        "TABLES",
        "TROUBLE",
        "PENDING",
        "HEALTHY",
        "UNMAINTAINED",
        "RUNNING",
        "QUEUED",
        "LAST SUCCESS",
    ];
    output::columns(&header, 1..8, rows)
}

fn row(name: String, namespaces: &[(&String, &Counts)]) -> Vec<String> {
    let mut sums = [0; 7];
    for (
        _,
        Counts {
            tables,
            troubled,
            pending,
            healthy,
            unmaintained,
            running,
            queued,
            ..
        },
    ) in namespaces
    {
        let counts = [
            tables,
            troubled,
            pending,
            healthy,
            unmaintained,
            running,
            queued,
        ];
        sums.iter_mut()
            .zip(counts)
            .for_each(|(sum, count)| *sum += count);
    }
    let last_success = namespaces
        .iter()
        .filter_map(|(_, counts)| counts.last_success_time.as_ref())
        .max();
    [name]
        .into_iter()
        .chain(sums.map(|sum| sum.to_string()))
        .chain([age(last_success)])
        .collect()
}

fn age(since: Option<&Time>) -> String {
    let Some(since) = since else {
        return "-".to_owned();
    };
    let seconds = (condition::now().0.as_second() - since.0.as_second()).max(0);
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds >= 2 * length);
    unit.map_or(format!("{seconds}s"), |(length, unit)| {
        format!("{}{unit}", seconds / length)
    })
}
