//! Tests the lifetime of a record, with a clock that the test sets.

use super::*;

fn at(hours: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::hours(hours)
}

struct Fixture {
    _folder: tempfile::TempDir,
    stores: Stores,
    state: StateLocation,
    write: PendingWrite,
}

impl Fixture {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let table = Location::parse(folder.path().to_str().unwrap()).unwrap();
        let stores = Stores::new(Default::default());
        let state = StateLocation::in_table_directory(&table);
        let write = PendingWrite::begin(&stores, &state, "run", at(0)).await;
        Self {
            _folder: folder,
            stores,
            state,
            write: write.unwrap(),
        }
    }

    async fn renew(&self, hours: i64) -> Result<(), Error> {
        self.write.renew(&self.stores, "run", || at(hours)).await
    }

    async fn is_pending(&self, hours: i64) -> bool {
        let records = Records::read(&self.stores, &self.state, at(hours)).await;
        records.unwrap().pending == [self.write.id]
    }
}

#[tokio::test]
async fn a_writer_gives_up_hours_before_a_scan_ignores_its_record() {
    let fixture = Fixture::new().await;
    assert!(fixture.renew(24).await.is_err());
    assert!(fixture.is_pending(29).await);
    assert!(!fixture.is_pending(31).await);
}

#[tokio::test]
async fn a_renewal_extends_the_record_but_never_recreates_it() {
    let fixture = Fixture::new().await;
    fixture.renew(23).await.unwrap();
    assert!(fixture.is_pending(50).await);
    let file = &fixture.write.file;
    fixture.stores.delete_own_file(file).await.unwrap();
    assert!(fixture.renew(25).await.is_err());
    assert!(!fixture.stores.exists(file).await.unwrap());
}

#[tokio::test]
async fn an_unreadable_record_keeps_its_files_at_any_age() {
    let fixture = Fixture::new().await;
    let file = &fixture.write.file;
    fixture.stores.write(file, b"{").await.unwrap();
    assert!(fixture.is_pending(1000).await);
}

#[test]
fn a_file_belongs_to_the_write_whose_id_it_has() {
    let id = Uuid::from_u128(7);
    assert!(is_file_of_write(&format!("00001-{id}.parquet"), id));
    assert!(is_file_of_write(&format!("{}-m0.avro", id.simple()), id));
    assert!(!is_file_of_write(&format!("{}.avro", Uuid::max()), id));
}
