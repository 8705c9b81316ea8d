//! Removes the rules that a profile disables.

use super::{Column, ColumnType, RuleSet, bounds::Bounds, datev::file_format};
use crate::layout::normalize_name;

impl RuleSet {
    /// Removes each rule of `rule_codes`, together with the fixes that it would cause.
    ///
    /// A code is one that reports show, such as `sku.maxLength`, or a field name for all of that
    /// field's constraints. A code that matches no rule produces a warning.
    pub fn disable_rules(&mut self, rule_codes: &[String]) {
        for rule_code in rule_codes {
            if !self.disable_rule(rule_code) {
                self.warnings.push(format!("disabled_rules lists `{rule_code}`, which is not a rule for this file that can be disabled"));
            }
        }
    }

    /// Returns whether `rule_code` names a rule.
    fn disable_rule(&mut self, rule_code: &str) -> bool {
        let count_rules = |rules: &Self| rules.row_rules.len() + rules.composite_keys.len();
        let previous_count = count_rules(self);
        self.row_rules
            .retain(|rule| rule.get_rule_code() != rule_code);
        self.composite_keys.retain(|key| key.rule_code != rule_code);

        match rule_code {
            file_format::RULE_CODE => self.skips_file_format = true,
            "header.field" => self
                .header_violations
                .retain(|entry| entry.violation.rule_code != rule_code),
            _ if count_rules(self) < previous_count => {}
            _ if let Some(column) = self.find_column(rule_code) => {
                *column = Column {
                    name: column.name.clone(),
                    index: column.index,
                    ..Column::default()
                };
            }
            _ => {
                return rule_code
                    .rsplit_once('.')
                    .is_some_and(|(name, constraint)| {
                        self.find_column(name)
                            .is_some_and(|column| remove_constraint(column, constraint))
                    });
            }
        }
        true
    }

    fn find_column(&mut self, name: &str) -> Option<&mut Column> {
        self.columns
            .iter_mut()
            .find(|column| normalize_name(&column.name) == normalize_name(name))
    }
}

/// Removes `constraint` from `column`, and returns whether it is the name of a constraint.
fn remove_constraint(column: &mut Column, constraint: &str) -> bool {
    match constraint {
        "required" => column.is_required = false,
        "unique" => column.is_unique = false,
        "pattern" => column.pattern = None,
        "enum" => column.allowed_values.clear(),
        "minLength" => column.min_chars = 0,
        "maxLength" => column.max_chars = None,
        "type" => {
            column.column_type = ColumnType::Text;
            column.rejects_empty = false;
            column.fixes.clear();
        }
        "range" => match &mut column.column_type {
            ColumnType::Number(format) => {
                format.bounds = Bounds::default();
                format.max_integer_digits = usize::MAX;
                format.rejects_zero = false;
            }
            ColumnType::Date(format) => format.bounds = Bounds::default(),
            ColumnType::Text => {}
        },
        _ => return false,
    }
    true
}
