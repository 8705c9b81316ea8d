//! Finds syntax errors in the Python cells of a Jupyter notebook. IPython's extensions are not errors.

use std::path::Path;

use belay_syntax::{Language, MAX_PARSED_BYTES, find_syntax_errors};
use belay_text::{
    lines::{count_newlines, get_indent},
    tokens::is_word_char,
};
use serde_json::Value;

/// Cell magics whose body is Python.
const PYTHON_CELL_MAGICS: [&str; 4] = ["time", "timeit", "capture", "prun"];
/// Magics and aliases that are commonly written without `%`.
const AUTOMAGICS: [&str; 16] = [
    "cat",
    "cd",
    "conda",
    "cp",
    "env",
    "load_ext",
    "ls",
    "matplotlib",
    "mkdir",
    "mv",
    "pip",
    "rm",
    "run",
    "time",
    "timeit",
    "uv",
];

/// The first syntax error in one cell. All indexes are 0-based.
pub struct CellError {
    pub cell_index: usize,
    pub line_in_cell: usize,
    pub line_in_file: usize,
    pub source: String,
}

/// Returns one error for each code cell that has any, or `None` if `bytes` are not a notebook with valid JSON.
pub fn list_cell_errors(path: &Path, bytes: &[u8]) -> Option<Vec<CellError>> {
    if !path.extension()?.eq_ignore_ascii_case("ipynb") || bytes.len() > MAX_PARSED_BYTES {
        return None;
    }
    let notebook: Value = serde_json::from_slice(bytes).ok()?;
    let language = [
        "/metadata/language_info/name",
        "/metadata/kernelspec/language",
    ]
    .into_iter()
    .find_map(|pointer| notebook.pointer(pointer)?.as_str());
    if language.is_some_and(|name| !name.to_lowercase().starts_with("python")) {
        return Some(Vec::new());
    }

    let mut source_offsets = memchr::memmem::find_iter(bytes, b"\"source\":");
    let check_cell = |(cell_index, cell): (usize, &Value)| {
        let offset = source_offsets.next().unwrap_or_default();
        let source = &cell["source"];
        let text: String = match source {
            _ if cell["cell_type"] != "code" => return None,
            Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
            _ => source.as_str()?.into(),
        };
        let line_in_cell = find_ipython_error(&text)?;
        let has_line_per_item = bytes[offset..].starts_with(b"\"source\": [\n");
        Some(CellError {
            cell_index,
            line_in_cell,
            line_in_file: count_newlines(&bytes[..offset])
                + if has_line_per_item {
                    line_in_cell + 1
                } else {
                    0
                },
            source: text,
        })
    };
    let cells = notebook["cells"].as_array().into_iter().flatten();
    Some(cells.enumerate().filter_map(check_cell).collect())
}

/// Returns the 0-based line of the first syntax error in the cell with `source`.
fn find_ipython_error(source: &str) -> Option<usize> {
    let first_line = source.lines().find(|line| !line.trim().is_empty())?;
    let cell_magic = source.lines().find_map(|line| {
        line.trim_start()
            .strip_prefix("%%")?
            .split_whitespace()
            .next()
    });
    if cell_magic.is_some_and(|name| !PYTHON_CELL_MAGICS.contains(&name))
        || first_line.trim_start().starts_with(">>>")
    {
        return None;
    }
    let find_error = |text: &str| find_syntax_errors(Language::Python, text)?.first().copied();
    // A line of a valid expression or string can look like a magic.
    find_error(source)?;

    let mut python = String::new();
    let mut is_continuation = false;
    for line in source.lines() {
        let line = line.strip_prefix(get_indent(first_line)).unwrap_or(line);
        let is_magic = is_continuation || is_magic_statement(line.trim());
        match is_magic {
            true if is_continuation => {}
            true => python.extend([get_indent(line), "pass"]),
            false => python.push_str(line),
        }
        python.push('\n');
        is_continuation = is_magic && line.ends_with('\\');
    }
    find_error(&python)
}

/// Returns whether `statement` is a magic, a shell command, an assignment of either, or a request for help.
fn is_magic_statement(statement: &str) -> bool {
    let is_escape = |text: &str| {
        text.starts_with('!') && !text.starts_with("!=")
            || text.starts_with('%')
                && text
                    .trim_start_matches('%')
                    .starts_with(char::is_alphabetic)
    };
    let is_automagic = statement.split_once(' ').is_some_and(|(name, arguments)| {
        AUTOMAGICS.contains(&name)
            && !arguments
                .split(' ')
                .next()
                .is_some_and(|word| word.ends_with('='))
    });
    let is_help = (statement.starts_with('?') || statement.ends_with('?'))
        && statement
            .chars()
            .all(|character| is_word_char(character) || "?.* ".contains(character));
    is_escape(statement)
        || statement
            .split_once('=')
            .is_some_and(|(_, value)| is_escape(value.trim_start()))
        || is_automagic
        || is_help
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_ipython_error_accepts_magics() {
        for source in [
            "%matplotlib inline\nimport os\n",
            "for name in names:\n    !echo $name \\\n  | wc\nfiles = !ls -l\n",
            "%%bash\nif [ -f a ]; then b; fi\n",
            "%%time\nresult = %timeit -o f()\n",
            "pip install numpy\nos.path??\n",
            "  a = 1\n  await b\n",
            "a = ('%s'\n     %name)\n",
        ] {
            assert_eq!(find_ipython_error(source), None, "{source}");
        }
    }

    #[test]
    fn find_ipython_error_reports_line_in_cell() {
        for source in ["%matplotlib inline\nprint(1\n", "%%time\nx = = 1\n"] {
            assert_eq!(find_ipython_error(source), Some(1), "{source}");
        }
    }
}
