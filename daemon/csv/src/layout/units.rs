//! Detects a row of units directly below the header, such as `;kg;EUR`.

use super::sample::{SampleRow, is_numeric, list_column_values};

/// Unit symbols and names in lowercase, separated by spaces.
const UNITS: &str = "% ‰ € $ £ ¥ ° °c °f k eur euro teur usd gbp chf jpy cny cad aud pln czk huf sek nok dkk ct cent \
    µg mg g kg t lb lbs oz µm mm cm m km ft mi m2 m3 m² m³ ha ml l ms s sec min h d std day days tage year years jahre \
    w kw mw wh kwh mwh v mv a ma hz pa hpa kpa bar n j kj kcal mol ppm rpm mph pc pcs piece pieces unit units count \
    st stk stück anzahl dd mm yy yyyy tt jj jjjj hh ss ddmm ttmm yyyymmdd in per pro";

/// Returns whether `row` has a unit above a numeric column of `data_rows`, and digits only in units.
pub fn is_units_row(row: &SampleRow, data_rows: &[SampleRow]) -> bool {
    let is_numeric_column = |index| {
        let values = list_column_values(data_rows, index);
        2 * values.clone().filter(|value| is_numeric(value)).count() > values.count()
    };
    let has_digit = |field: &str| field.bytes().any(|byte| byte.is_ascii_digit());
    row.fields
        .iter()
        .all(|field| !has_digit(field) || is_unit(field))
        && row
            .fields
            .iter()
            .enumerate()
            .any(|(index, field)| is_unit(field) && is_numeric_column(index))
}

/// Returns whether `text` is bracketed and not numeric, or consists only of known units.
fn is_unit(text: &str) -> bool {
    let is_bracketed = matches!(text.trim().as_bytes(), [b'[', .., b']'] | [b'(', .., b')']);
    if is_bracketed && !is_numeric(text) {
        return true;
    }

    let lowercase = text.to_lowercase();
    let mut words = lowercase
        .split([' ', '/', '.', '-', ':'])
        .filter(|word| !word.is_empty())
        .peekable();
    let is_known_unit = |word| UNITS.split(' ').any(|unit| unit == word);
    // `N/A` consists of two unit symbols, but marks a missing value.
    lowercase.trim() != "n/a" && words.peek().is_some() && words.all(is_known_unit)
}
