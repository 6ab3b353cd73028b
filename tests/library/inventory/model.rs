//! What `Modify` and reading promise, without SQL.

use lakewarden::inventory::{Column, Comparison, Filter, MetadataType, TableKey, Unit, Value};

#[derive(Clone, Debug)]
pub enum Operation {
    Overwrite(Vec<Unit>),
    Delete(Filter, Vec<MetadataType>),
}

#[derive(Default)]
pub struct Model(Vec<Unit>);

/// What an overwrite replaces as one.
fn group(unit: &Unit) -> (MetadataType, TableKey, Option<String>) {
    let segment = (unit.metadata_type != MetadataType::Table).then(|| unit.metadata_key.clone());
    (unit.metadata_type, unit.table_key(), segment)
}

pub fn key(unit: &Unit) -> impl Ord + use<> {
    (group(unit), unit.metadata_identifier.clone())
}

fn holds(left: &Value, comparison: Comparison, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Text(left), Value::Text(right)) => left.cmp(right),
        (Value::Integer(left), Value::Integer(right)) => left.cmp(right),
        _ => panic!("{left:?} against {right:?}"),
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

/// `None` is SQL's unknown.
fn truth(filter: &Filter, unit: &Unit) -> Option<bool> {
    let lacks = |column: &Column| !column.is_in(unit.metadata_type);
    let decided_by = |decisive: bool, filters: &[Filter]| {
        let truths: Vec<_> = filters.iter().map(|filter| truth(filter, unit)).collect();
        if truths.contains(&Some(decisive)) {
            Some(decisive)
        } else {
            (!truths.contains(&None)).then_some(!decisive)
        }
    };
    match filter {
        Filter::All => Some(true),
        Filter::Compare(column, comparison, _) if lacks(column) => {
            Some(*comparison == Comparison::NotEqual)
        }
        Filter::Compare(column, comparison, value) => {
            Some(holds(&unit.get(*column)?, *comparison, value))
        }
        Filter::In(column, values) if lacks(column) || values.is_empty() => Some(false),
        Filter::In(column, values) => Some(values.contains(&unit.get(*column)?)),
        Filter::NotIn(column, values) => truth(&!Filter::In(*column, values.clone()), unit),
        Filter::IsNull(column) => Some(unit.get(*column).is_none()),
        Filter::IsNotNull(column) => Some(unit.get(*column).is_some()),
        Filter::Not(inner) => Some(!truth(inner, unit)?),
        Filter::And(all) => decided_by(false, all),
        Filter::Or(all) => decided_by(true, all),
        _ => panic!("{filter:?}"),
    }
}

fn is_chosen(unit: &Unit, kinds: &[MetadataType], filter: &Filter) -> bool {
    kinds.contains(&unit.metadata_type) && truth(filter, unit) == Some(true)
}

impl Model {
    /// How many units were overwritten and deleted. `None`, and no change, if two would share a
    /// key.
    pub fn execute(&mut self, operations: &[Operation]) -> Option<(u64, u64)> {
        let (mut units, mut overwritten, mut deleted) = (self.0.clone(), 0, 0);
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
                        .extract_if(.., |unit| is_chosen(unit, kinds, filter))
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
            .filter(|unit| is_chosen(unit, kinds, filter))
            .cloned()
            .collect()
    }
}
