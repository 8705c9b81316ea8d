//! Lower and upper bounds on the values of a number or date column.

use std::{cmp::Ordering, fmt};

/// A set of bounds that must all hold. `Display` formats the reason for a violation.
#[derive(Clone, Default)]
pub struct Bounds<T>(Vec<Bound<T>>);

#[derive(Clone)]
struct Bound<T> {
    limit: T,
    /// The allowed results of comparing a value with `limit`.
    orderings: &'static [Ordering],
    description: String,
}

const AT_LEAST: &[Ordering] = &[Ordering::Greater, Ordering::Equal];
const AT_MOST: &[Ordering] = &[Ordering::Less, Ordering::Equal];

/// Each Table Schema constraint name, with its wording in messages and its allowed orderings.
const CONSTRAINTS: [(&str, &str, &[Ordering]); 4] = [
    ("minimum", "at least", AT_LEAST),
    ("exclusiveMinimum", "more than", &[Ordering::Greater]),
    ("maximum", "at most", AT_MOST),
    ("exclusiveMaximum", "less than", &[Ordering::Less]),
];

pub fn is_bound_constraint(key: &str) -> bool {
    CONSTRAINTS.iter().any(|(name, ..)| *name == key)
}

impl<T: PartialOrd> Bounds<T> {
    /// Builds the bounds of a schema field.
    ///
    /// `get_constraint` looks up a constraint by name, and `parse_limit` parses its text.
    pub fn from_constraints(
        get_constraint: impl Fn(&str) -> Option<String>,
        parse_limit: impl Fn(&str) -> Option<T>,
    ) -> Result<Self, String> {
        let mut bounds = Vec::new();
        for (name, wording, orderings) in CONSTRAINTS {
            if let Some(text) = get_constraint(name) {
                let limit = parse_limit(&text)
                    .ok_or_else(|| format!("{name} {text} is not a value of the field's type"))?;
                bounds.push(Bound {
                    limit,
                    orderings,
                    description: format!("{wording} {text}"),
                });
            }
        }
        Ok(Self(bounds))
    }

    /// Builds an inclusive range. `descriptions` has the message text for each end.
    pub fn from_range(minimum: T, maximum: T, descriptions: [String; 2]) -> Self {
        let [minimum_description, maximum_description] = descriptions;
        Self(vec![
            Bound {
                limit: minimum,
                orderings: AT_LEAST,
                description: minimum_description,
            },
            Bound {
                limit: maximum,
                orderings: AT_MOST,
                description: maximum_description,
            },
        ])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains_value(&self, value: &T) -> bool {
        self.0.iter().all(|bound| {
            value
                .partial_cmp(&bound.limit)
                .is_some_and(|ordering| bound.orderings.contains(&ordering))
        })
    }
}

impl<T> fmt::Display for Bounds<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let descriptions: Vec<&str> = self
            .0
            .iter()
            .map(|bound| bound.description.as_str())
            .collect();
        write!(
            formatter,
            "the value must be {}",
            descriptions.join(" and ")
        )
    }
}
