//! Runs one suite of tests against SQLite and PostgreSQL, and compares both with an in-memory
//! model.

#![cfg(test)]

mod model;
mod postgres;
mod random;

use std::collections::BTreeMap;

use futures::future::try_join_all;
use lakewarden::api::Reason;
use lakewarden::inventory::{Column, Comparison, Filter, Inventory, MetadataType, TableKey, Unit};
use sqlx::Connection;

use self::model::{Model, Operation};
use self::postgres::Postgres;
use self::random::Generator;

const ALL: &[MetadataType] = MetadataType::ALL;
const SEEDS: u64 = 40;

fn orders() -> TableKey {
    TableKey::new("lake", "sales", "orders")
}

fn file(segment: &str, name: &str) -> Unit {
    Unit::new(MetadataType::File, &orders(), segment, name)
}

async fn read_all(inventory: &Inventory) -> Vec<Unit> {
    inventory.read(ALL, &Filter::All).await.unwrap()
}

/// Replaces the inventory's contents with `units`.
async fn reset(inventory: &Inventory, units: Vec<Unit>) {
    inventory
        .modify()
        .delete(Filter::All, ALL)
        .unwrap()
        .overwrite(units)
        .unwrap()
        .execute()
        .await
        .unwrap();
}

async fn concurrent_first_writers_create_the_schema_once(open: impl Fn() -> Inventory) {
    assert_eq!(read_all(&open()).await, []);
    let tables = ["a", "b", "c", "d"].map(|name| Unit::table(&TableKey::new("lake", "db", name)));
    let queues = tables
        .clone()
        .map(|table| open().modify().overwrite_unit(table).unwrap());
    try_join_all(queues.iter().map(|queue| queue.execute()))
        .await
        .unwrap();
    assert_eq!(read_all(&open()).await, tables);
}

async fn random_queues_agree_with_the_model(inventory: &Inventory) {
    let mut failures = 0;
    let mut deleted = 0;
    let mut found = 0;
    for seed in 0..SEEDS {
        let mut generator = Generator::new(seed);
        let mut model = Model::default();
        inventory.modify().purge().await.unwrap();
        for _ in 0..5 {
            let operations = generator.operations();
            let mut queue = inventory.modify();
            for operation in operations.clone() {
                let extended = match operation {
                    Operation::Overwrite(mut units) if units.len() == 1 => {
                        queue.overwrite_unit(units.remove(0))
                    }
                    Operation::Overwrite(units) => queue.overwrite(units),
                    Operation::Delete(filter, kinds) => queue.delete(filter, &kinds),
                };
                queue = extended.unwrap();
            }
            let changes = queue.execute().await;
            let counts = changes
                .as_ref()
                .ok()
                .map(|changes| (changes.overwritten_units, changes.deleted_units));
            assert_eq!(
                counts,
                model.execute(&operations),
                "seed {seed}: {changes:?} {operations:#?}"
            );
            assert_eq!(
                read_all(inventory).await,
                model.read(ALL, &Filter::All),
                "seed {seed}: {operations:#?}"
            );
            match counts {
                Some((_, deleted_units)) => deleted += deleted_units,
                None => failures += 1,
            }

            for _ in 0..3 {
                let kinds = generator.kinds();
                let filter = generator.filter(3);
                let expected = model.read(&kinds, &filter);
                assert_eq!(
                    inventory.read(&kinds, &filter).await.unwrap(),
                    expected,
                    "seed {seed}: {filter:?}"
                );
                assert_eq!(
                    inventory.read_first(2, &kinds, &filter).await.unwrap(),
                    expected[..expected.len().min(2)]
                );
                found += expected.len();
            }
        }
    }
    // The random operations must have exercised failures, deletes and non-empty reads.
    assert!(
        (5..100).contains(&failures) && deleted > 200 && found > 1000,
        "{failures} {deleted} {found}"
    );
}

async fn an_overwrite_replaces_one_segment_of_one_kind(inventory: &Inventory) {
    let partition = Unit::new(MetadataType::Partition, &orders(), "a", "a");
    reset(
        inventory,
        vec![
            partition.clone(),
            file("a", "1"),
            file("a", "2"),
            file("b", "3"),
        ],
    )
    .await;
    let queue = inventory
        .modify()
        .overwrite_unit(file("a", "4"))
        .unwrap()
        .overwrite_unit(file("a", "5"))
        .unwrap();
    queue.overwrite([]).unwrap().execute().await.unwrap();
    assert_eq!(
        read_all(inventory).await,
        [partition, file("a", "5"), file("b", "3")]
    );
}

async fn a_failure_in_the_middle_changes_nothing(inventory: &Inventory) {
    let before = vec![Unit::table(&orders()), file("a", "1")];
    reset(inventory, before.clone()).await;
    // The duplicate key comes last, so several statements have inserted rows before it fails.
    let many = (0..1200)
        .chain([0])
        .map(|number| file("b", &number.to_string()));
    let queue = inventory
        .modify()
        .delete(Filter::All, ALL)
        .unwrap()
        .overwrite(many)
        .unwrap();
    let failure = queue
        .overwrite_unit(file("c", "1"))
        .unwrap()
        .execute()
        .await
        .unwrap_err();
    assert!(
        failure.reason == Reason::WriteFailed && failure.message.contains("different identifiers"),
        "{failure}"
    );
    assert_eq!(read_all(inventory).await, before);
}

async fn a_purge_neither_applies_the_queue_nor_clears_it(inventory: &Inventory) {
    reset(inventory, vec![Unit::table(&orders()), file("a", "1")]).await;
    let queue = inventory.modify().overwrite_unit(file("b", "2")).unwrap();
    for expected in [2, 1] {
        assert_eq!(queue.purge().await.unwrap().deleted_units, expected);
        assert_eq!(read_all(inventory).await, []);
        queue.execute().await.unwrap();
        assert_eq!(read_all(inventory).await, [file("b", "2")]);
    }
}

async fn a_reader_never_sees_a_partial_write(inventory: &Inventory) {
    let state = |name: &str| {
        ALL[1..]
            .iter()
            .map(|kind| Unit::new(*kind, &orders(), "s", name))
            .collect::<Vec<_>>()
    };
    reset(inventory, state("old")).await;
    let write = async {
        for name in ["new", "old"].repeat(15) {
            reset(inventory, state(name)).await;
        }
    };
    let read = async {
        loop {
            let seen = read_all(inventory).await;
            assert!(seen == state("old") || seen == state("new"), "{seen:?}");
        }
    };
    tokio::select! { () = write => {}, () = read => {} }
}

async fn long_filters_work(inventory: &Inventory) {
    reset(
        inventory,
        vec![file("a", "1500"), file("a", "69999"), file("a", "x")],
    )
    .await;
    let column = Column::MetadataIdentifier;
    let names = |count| (0..count).map(|number: u32| number.to_string());
    let any = Filter::Or(
        names(2000)
            .map(|name| Filter::compare(column, Comparison::Equal, name))
            .collect(),
    );
    assert_eq!(
        inventory.read(ALL, &any).await.unwrap(),
        [file("a", "1500")]
    );
    assert_eq!(
        inventory
            .read(
                &[MetadataType::File],
                &!Filter::among(column, names(70_000))
            )
            .await
            .unwrap(),
        [file("a", "x")]
    );
}

async fn run_suite(open: impl Fn() -> Inventory) {
    concurrent_first_writers_create_the_schema_once(&open).await;
    let inventory = &open();
    random_queues_agree_with_the_model(inventory).await;
    an_overwrite_replaces_one_segment_of_one_kind(inventory).await;
    a_failure_in_the_middle_changes_nothing(inventory).await;
    a_purge_neither_applies_the_queue_nor_clears_it(inventory).await;
    a_reader_never_sees_a_partial_write(inventory).await;
    long_filters_work(inventory).await;
    inventory.close().await;
}

#[tokio::test]
async fn sqlite_passes_the_suite() {
    let directory = tempfile::tempdir().unwrap();
    let uri = format!(
        "sqlite://{}/not/yet/inventory.db",
        directory.path().display()
    );
    run_suite(|| Inventory::new(&uri, BTreeMap::new()).unwrap()).await;
}

#[tokio::test]
async fn postgres_passes_the_suite() {
    let server = Postgres::start();
    let open = |password: &str| {
        Inventory::new(
            &server.uri,
            [("inventory.password".into(), password.into())].into(),
        )
    };
    run_suite(|| open(postgres::PASSWORD).unwrap()).await;

    let failure = open("not-the-password")
        .unwrap()
        .read(ALL, &Filter::All)
        .await
        .unwrap_err();
    assert!(
        failure.reason == Reason::AccessDenied && !failure.message.contains("not-the-password"),
        "{failure}"
    );
}

#[tokio::test]
async fn reading_creates_no_database_and_a_newer_schema_is_not_modified() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("inventory.db");
    let inventory = Inventory::new(path.to_str().unwrap(), BTreeMap::new()).unwrap();
    assert!(read_all(&inventory).await.is_empty() && !path.exists());

    reset(&inventory, vec![file("a", "1")]).await;
    let mut database = sqlx::SqliteConnection::connect(path.to_str().unwrap())
        .await
        .unwrap();
    sqlx::query("INSERT INTO inventory_migrations VALUES (99)")
        .execute(&mut database)
        .await
        .unwrap();
    for failure in [
        inventory.modify().purge().await.unwrap_err(),
        inventory.read(ALL, &Filter::All).await.unwrap_err(),
    ] {
        assert!(failure.message.contains("schema version 99"), "{failure}");
    }
    let files: i64 = sqlx::query_scalar("SELECT count(*) FROM files")
        .fetch_one(&mut database)
        .await
        .unwrap();
    assert_eq!(files, 1);
}

#[tokio::test]
async fn an_invalid_operation_is_rejected_when_it_is_queued() {
    let directory = tempfile::tempdir().unwrap();
    let inventory = Inventory::new(
        directory.path().join("inventory.db").to_str().unwrap(),
        BTreeMap::new(),
    )
    .unwrap();
    let overwrite = |corrupt: fn(&mut Unit)| {
        let mut unit = file("a", "1");
        corrupt(&mut unit);
        inventory.modify().overwrite_unit(unit)
    };
    let delete = |filter| inventory.modify().delete(filter, ALL);
    for (queue, expected) in [
        (
            inventory.modify().delete(Filter::All, &[]),
            "No metadata type",
        ),
        (
            delete(Filter::compare(Column::SizeBytes, Comparison::Less, "1")),
            "size_bytes holds integers",
        ),
        (delete(Filter::among(Column::Path, [1])), "path holds text"),
        (
            delete((0..40).fold(Filter::All, |filter, _| !filter)),
            "levels deep",
        ),
        (
            overwrite(|unit| unit.metadata_identifier = None),
            "metadata_identifier is part of the key",
        ),
        (
            overwrite(|unit| unit.owner = Some("me".into())),
            "owner is not in the SQL table files",
        ),
        (
            overwrite(|unit| unit.schema = Some("{".into())),
            "schema holds JSON",
        ),
        (
            overwrite(|unit| unit.path = Some("a\0b".into())),
            "path cannot hold a NUL",
        ),
    ] {
        let failure = queue.err().unwrap();
        assert!(
            failure.reason == Reason::InvalidSpec && failure.message.contains(expected),
            "{failure}"
        );
    }
}

#[test]
fn the_manual_says_which_tables_have_each_column() {
    let manual = include_str!("../../../docs/reference/inventory.md");
    for column in Column::ALL {
        let letters = ALL
            .iter()
            .zip("TSPFR".chars())
            .filter(|(kind, _)| column.is_in(**kind));
        let row = format!(
            "| `{}` | {} |",
            column.name(),
            letters.map(|(_, letter)| letter).collect::<String>()
        );
        assert!(manual.contains(&row), "{row}");
    }
}
