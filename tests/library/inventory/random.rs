//! Generates random units, filters and operations. The values come from small sets, so that keys
//! often collide and filters often match.

use lakewarden::inventory::{Column, Comparison, Filter, MetadataType, TableKey, Unit, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::model::{self, Operation};

/// Most locales sort these texts differently from their bytes, and some contain characters that are
/// special in SQL or JSON.
const TEXTS: [&str; 10] = [
    "a",
    "B",
    "",
    "ż",
    "10",
    "9",
    "a ",
    "'); DROP TABLE files; --",
    "$1 ? %_",
    "\"\\{a,b}",
];
const INTEGERS: [i64; 6] = [0, -1, 9, 10, i64::MIN, i64::MAX];
const TEXT_COLUMNS: [Column; 8] = [
    Column::Workspace,
    Column::TableName,
    Column::MetadataKey,
    Column::MetadataIdentifier,
    Column::Path,
    Column::Owner,
    Column::Column,
    Column::AdditionalMetadata,
];
const INTEGER_COLUMNS: [Column; 3] = [Column::SizeBytes, Column::FileCount, Column::RowGroupIndex];

pub struct Generator(StdRng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    fn up_to<T>(&mut self, max_count: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.random_range(0..=max_count))
            .map(|_| make(self))
            .collect()
    }

    /// Returns a value for a column of the unit. It is sometimes null, and always null if the
    /// unit's kind does not have the column.
    fn cell<T: Copy>(&mut self, unit: &Unit, column: Column, choices: &[T]) -> Option<T> {
        (column.is_in(unit.metadata_type) && self.0.random_bool(0.7)).then(|| self.pick(choices))
    }

    fn unit(&mut self) -> Unit {
        let table = TableKey::new(
            "lake",
            self.pick(&TEXTS[..2]),
            self.pick(&[TEXTS[0], TEXTS[7]]),
        );
        let mut unit = Unit::new(
            self.pick(MetadataType::ALL),
            &table,
            self.pick(&TEXTS[..2]),
            self.pick(&TEXTS),
        );
        if unit.metadata_type == MetadataType::Table {
            unit.metadata_identifier = None;
        }
        unit.path = self.cell(&unit, Column::Path, &TEXTS).map(Into::into);
        unit.owner = self.cell(&unit, Column::Owner, &TEXTS).map(Into::into);
        unit.column = self.cell(&unit, Column::Column, &TEXTS).map(Into::into);
        unit.additional_metadata = self
            .cell(&unit, Column::AdditionalMetadata, &TEXTS)
            .map(Into::into);
        unit.schema = self
            .cell(&unit, Column::Schema, &["{}", r#"{"b": 1.50, "a": "'"}"#])
            .map(Into::into);
        unit.size_bytes = self.cell(&unit, Column::SizeBytes, &INTEGERS);
        unit.file_count = self.cell(&unit, Column::FileCount, &INTEGERS);
        unit.row_group_index = self.cell(&unit, Column::RowGroupIndex, &INTEGERS);
        unit
    }

    /// Occasionally two of the units have the same key, which makes the whole queue fail.
    fn units(&mut self) -> Vec<Unit> {
        let mut units = self.up_to(12, Self::unit);
        if self.0.random_bool(0.8) {
            units.sort_by_cached_key(model::key);
            units.dedup_by_key(|unit| model::key(unit));
        }
        units
    }

    fn value(&mut self, column: Column) -> Value {
        if INTEGER_COLUMNS.contains(&column) {
            self.pick(&INTEGERS).into()
        } else {
            self.pick(&TEXTS).into()
        }
    }

    pub fn filter(&mut self, depth: u32) -> Filter {
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let column = self.pick(&[&TEXT_COLUMNS[..], &INTEGER_COLUMNS].concat());
        match self.0.random_range(0..if depth == 0 { 8 } else { 14 }) {
            0..4 => {
                let comparison =
                    self.pick(&[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]);
                Filter::Compare(column, comparison, self.value(column))
            }
            4 => Filter::In(column, self.up_to(4, |generator| generator.value(column))),
            5 => Filter::NotIn(column, self.up_to(4, |generator| generator.value(column))),
            6 => Filter::IsNull(column),
            7 => Filter::IsNotNull(column),
            8 | 9 => !self.filter(depth - 1),
            10 | 11 => Filter::And(self.up_to(3, |generator| generator.filter(depth - 1))),
            _ => Filter::Or(self.up_to(3, |generator| generator.filter(depth - 1))),
        }
    }

    pub fn kinds(&mut self) -> Vec<MetadataType> {
        let kinds: Vec<_> = self.up_to(4, |generator| generator.pick(MetadataType::ALL));
        if kinds.is_empty() {
            MetadataType::ALL.to_vec()
        } else {
            kinds
        }
    }

    pub fn operations(&mut self) -> Vec<Operation> {
        self.up_to(6, |generator| match generator.0.random_range(0..5) {
            0 => Operation::Overwrite(vec![generator.unit()]),
            1 | 2 => Operation::Overwrite(generator.units()),
            _ => Operation::Delete(generator.filter(2), generator.kinds()),
        })
    }
}
