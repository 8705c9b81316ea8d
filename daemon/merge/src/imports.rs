//! Merges changes to one list of imported names, whose order has no meaning.

use std::ops::Range;

use belay_syntax::lexer::TokenClass;
use belay_text::{Span, lines::get_indent};
use itertools::Itertools;

use crate::document::{Document, get_depth_change};

const IMPORT_PREFIXES: [&str; 9] = [
    "import ",
    "import{",
    "from ",
    "use ",
    "pub use ",
    "pub(crate) use ",
    "using ",
    "#include",
    "export {",
];
/// The number of lines before a change that are searched for the start of its statement.
const MAX_STATEMENT_LINES: usize = 200;

/// An import statement with a list of names.
pub struct ImportList<'a> {
    pub lines: Range<usize>,
    /// The keys of the tokens outside the list, which identify the statement.
    frame_keys: Vec<u64>,
    items: Vec<Item<'a>>,
}

struct Item<'a> {
    keys: &'a [u64],
    span: Span,
}

pub fn is_import_line(line: &str) -> bool {
    let line = line.trim_start();
    IMPORT_PREFIXES
        .iter()
        .any(|prefix| line.starts_with(prefix))
        || line.starts_with("const ") && line.contains("require(")
}

/// Returns whether `line` is an import statement that does not continue on the next line.
pub fn is_import_statement(line: &str) -> bool {
    is_import_line(line) && !line.trim_end().ends_with(['(', '{', ',', '\\'])
}

impl<'a> ImportList<'a> {
    /// Returns the statement that contains `lines`, or an insertion at them.
    pub fn find_enclosing(document: &'a Document, lines: &Range<usize>) -> Option<Self> {
        let last_start = lines.start + usize::from(!lines.is_empty());
        let start_line = (last_start.saturating_sub(MAX_STATEMENT_LINES)..last_start)
            .rfind(|line| is_import_line(document.lines[*line]))?;
        Self::parse_statement(document, start_line)
            .filter(|list| lines.start < list.lines.end && lines.end <= list.lines.end)
    }

    /// Returns the statement of `document` that imports from the same module. Of several, it shares the most names.
    pub fn find_counterpart(&self, document: &'a Document) -> Option<Self> {
        belay_text::work::charge_work(16 * document.lines.len());
        let lists = (0..document.lines.len())
            .filter(|line| is_import_line(document.lines[*line]))
            .filter_map(|line| Self::parse_statement(document, line))
            .filter(|list| list.frame_keys == self.frame_keys);
        lists
            .max_set_by_key(|list| {
                self.items
                    .iter()
                    .filter(|item| list.contains_item(item))
                    .count()
            })
            .into_iter()
            .exactly_one()
            .ok()
    }

    /// Returns the text of `theirs` with the names that `ours` adds to `self` and removes from it.
    pub fn merge_lists(
        &self,
        ours: (&Self, &Document),
        (theirs, document): (&Self, &Document),
    ) -> Option<String> {
        // If both sides remove a name, they may have replaced it in different ways.
        if self
            .items
            .iter()
            .any(|item| !ours.0.contains_item(item) && !theirs.contains_item(item))
        {
            return None;
        }
        let (first, last) = (theirs.items.first()?, theirs.items.last()?);
        let get_separator = |index: usize| {
            Some(
                &document.text
                    [theirs.items[index].span.end..theirs.items.get(index + 1)?.span.start],
            )
        };
        let line_prefix = document.text[..first.span.start].rsplit('\n').next()?;
        let default_separator = match line_prefix == get_indent(line_prefix) {
            true => format!(",\n{line_prefix}"),
            false => ", ".into(),
        };
        let default_separator = get_separator(0).unwrap_or(&default_separator);

        // Each entry has an item's keys, its text, and the separator that follows it.
        let mut entries: Vec<(&[u64], &str, &str)> = (theirs.items.iter().enumerate())
            .filter(|(_, item)| ours.0.contains_item(item) || !self.contains_item(item))
            .map(|(index, item)| {
                (
                    item.keys,
                    &document.text[item.span.clone()],
                    get_separator(index).unwrap_or(default_separator),
                )
            })
            .collect();
        let get_our_text = |item: &Item| &ours.1.text[item.span.clone()];
        let is_sorted = entries.is_sorted_by_key(|(_, text, _)| *text)
            && ours.0.items.is_sorted_by_key(get_our_text);
        for (index, item) in ours.0.items.iter().enumerate() {
            if self.contains_item(item) || theirs.contains_item(item) {
                continue;
            }
            let find_entry = |predecessor: &Item| {
                entries
                    .iter()
                    .position(|(keys, ..)| *keys == predecessor.keys)
            };
            let position = match is_sorted {
                true => entries.partition_point(|(_, text, _)| *text < get_our_text(item)),
                false => ours.0.items[..index]
                    .iter()
                    .rev()
                    .find_map(find_entry)
                    .map_or(0, |position| position + 1),
            };
            entries.insert(position, (item.keys, get_our_text(item), default_separator));
        }

        let ((_, last_text, _), leading_entries) = entries.split_last()?;
        let mut text = document.text
            [document.get_line_offset(theirs.lines.start)..first.span.start]
            .to_owned();
        text.extend(
            leading_entries
                .iter()
                .flat_map(|(_, item_text, separator)| [*item_text, *separator]),
        );
        Some(
            text + last_text
                + &document.text[last.span.end..document.get_line_offset(theirs.lines.end)],
        )
    }

    fn contains_item(&self, item: &Item) -> bool {
        self.items.iter().any(|other| other.keys == item.keys)
    }

    /// Returns `None` if the statement has no list, or a comment in it.
    fn parse_statement(document: &'a Document, start_line: usize) -> Option<Self> {
        let mut depth = 0;
        let end_line = (start_line..document.lines.len().min(start_line + MAX_STATEMENT_LINES))
            .find(|line| {
                let text = document.lines[*line];
                depth += text
                    .matches(['(', ')', '{', '}'])
                    .map(get_depth_change)
                    .sum::<isize>();
                depth <= 0 && !text.trim_end().ends_with('\\')
            })?
            + 1;
        let tokens = document.find_tokens(&(start_line..end_line));
        let find_token = |text| {
            tokens
                .clone()
                .find(|index| document.get_token_text(*index) == text)
        };
        let list = match find_token("{") {
            Some(index) => {
                index + 1
                    ..tokens
                        .clone()
                        .rfind(|index| document.get_token_text(*index) == "}")?
            }
            None => {
                find_token("import")? + 1
                    ..tokens.clone().rfind(|index| document.is_code(*index))? + 1
            }
        };
        if list.is_empty()
            || document.tokens[list.clone()]
                .iter()
                .any(|token| token.class != TokenClass::Code)
        {
            return None;
        }

        let mut items = Vec::new();
        let mut item_start = list.start;
        depth = 0;
        for index in list.start..=list.end {
            let text = document.get_token_text(index);
            if index == list.end || text == "," && depth == 0 {
                let item_tokens = &document.tokens[item_start..index];
                let span = item_tokens.first()?.span.start..item_tokens.last()?.span.end;
                items.push(Item {
                    keys: &document.keys[item_start..index],
                    span,
                });
                item_start = index + 1;
            }
            depth += get_depth_change(text);
        }
        // Without braces, only Python's statements have a list.
        if find_token("{").is_none() && document.get_token_text(list.end - 1) == ";" {
            return None;
        }
        let frame_keys = [
            &document.keys[tokens.start..list.start],
            &document.keys[list.end..tokens.end],
        ]
        .concat();
        Some(Self {
            lines: start_line..end_line,
            frame_keys,
            items,
        })
    }
}
