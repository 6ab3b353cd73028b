//! An in-memory model of the inventory, which specifies the results of `Modify` and of reads
//! without SQL.

use lakewarden::inventory::{Column, Comparison, Filter, MetadataType, TableKey, Unit, Value};

#[derive(Clone, Debug)]
pub enum Operation {
    Overwrite(Vec<Unit>),
    Delete(Filter, Vec<MetadataType>),
}

#[derive(Default)]
pub struct Model(Vec<Unit>);

/// An overwrite replaces all units that have the same group as one of the new units.
fn group(unit: &Unit) -> (MetadataType, TableKey, Option<String>) {
    let segment = (unit.metadata_type != MetadataType::Table).then(|| unit.metadata_key.clone());
    (unit.metadata_type, unit.table_key(), segment)
}

pub fn key(unit: &Unit) -> impl Ord + use<> {
    (group(unit), unit.metadata_identifier.clone())
}

fn compare(left: &Value, comparison: Comparison, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Text(left), Value::Text(right)) => left.cmp(right),
        (Value::Integer(left), Value::Integer(right)) => left.cmp(right),
        _ => panic!("cannot compare {left:?} with {right:?}"),
    };
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
        _ => panic!("{comparison:?}"),
    }
}

/// Evaluates a filter in SQL's three-valued logic, in which `None` stands for unknown.
fn evaluate(filter: &Filter, unit: &Unit) -> Option<bool> {
    let lacks_column = |column: &Column| !column.is_in(unit.metadata_type);
    // One false operand decides an AND, and one true operand decides an OR.
    let decided_by = |decisive: bool, filters: &[Filter]| {
        let results: Vec<_> = filters
            .iter()
            .map(|filter| evaluate(filter, unit))
            .collect();
        if results.contains(&Some(decisive)) {
            Some(decisive)
        } else {
            (!results.contains(&None)).then_some(!decisive)
        }
    };
    match filter {
        Filter::All => Some(true),
        Filter::Compare(column, comparison, _) if lacks_column(column) => {
            Some(*comparison == Comparison::NotEqual)
        }
        Filter::Compare(column, comparison, value) => {
            Some(compare(&unit.get(*column)?, *comparison, value))
        }
        Filter::In(column, values) if lacks_column(column) || values.is_empty() => Some(false),
        Filter::In(column, values) => Some(values.contains(&unit.get(*column)?)),
        Filter::NotIn(column, values) => evaluate(&!Filter::In(*column, values.clone()), unit),
        Filter::IsNull(column) => Some(unit.get(*column).is_none()),
        Filter::IsNotNull(column) => Some(unit.get(*column).is_some()),
        Filter::Not(inner) => Some(!evaluate(inner, unit)?),
        Filter::And(all) => decided_by(false, all),
        Filter::Or(all) => decided_by(true, all),
        _ => panic!("{filter:?}"),
    }
}

fn is_selected(unit: &Unit, kinds: &[MetadataType], filter: &Filter) -> bool {
    kinds.contains(&unit.metadata_type) && evaluate(filter, unit) == Some(true)
}

impl Model {
    /// Applies the operations atomically, and returns the numbers of overwritten and deleted units.
    ///
    /// Returns `None` and changes nothing if two units would have the same key.
    pub fn execute(&mut self, operations: &[Operation]) -> Option<(u64, u64)> {
        let mut units = self.0.clone();
        let mut overwritten = 0;
        let mut deleted = 0;
        for operation in operations {
            match operation {
                Operation::Overwrite(new) => {
                    units.retain(|old| !new.iter().any(|unit| group(unit) == group(old)));
                    units.extend(new.iter().cloned());
                    units.sort_by_cached_key(key);
                    if units.windows(2).any(|pair| key(&pair[0]) == key(&pair[1])) {
                        return None;
                    }
                    overwritten += new.len();
                }
                Operation::Delete(filter, kinds) => {
                    deleted += units
                        .extract_if(.., |unit| is_selected(unit, kinds, filter))
                        .count();
                }
            }
        }
        self.0 = units;
        Some((overwritten as u64, deleted as u64))
    }

    pub fn read(&self, kinds: &[MetadataType], filter: &Filter) -> Vec<Unit> {
        self.0
            .iter()
            .filter(|unit| is_selected(unit, kinds, filter))
            .cloned()
            .collect()
    }
}
