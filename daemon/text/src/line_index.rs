//! Converts between line numbers and byte offsets without a table of all lines, since most edits
//! need only a few.

use crate::lines::count_newlines;

const BLOCK_BYTES: usize = 2048;

/// The number of newlines before each fixed-size block of a text.
pub struct LineIndex<'a> {
    bytes: &'a [u8],
    /// The number of newlines before each block, followed by the total.
    newline_counts: Vec<usize>,
}

impl<'a> LineIndex<'a> {
    /// Indexes `text`.
    pub fn new(text: &'a str) -> Self {
        let mut newline_counts = vec![0];
        for block in text.as_bytes().chunks(BLOCK_BYTES) {
            newline_counts.push(newline_counts[newline_counts.len() - 1] + count_newlines(block));
        }
        Self {
            bytes: text.as_bytes(),
            newline_counts,
        }
    }

    /// Returns the number of lines, including an unterminated last line.
    pub fn count_lines(&self) -> usize {
        self.newline_counts[self.newline_counts.len() - 1]
            + usize::from(self.bytes.last().is_some_and(|last| *last != b'\n'))
    }

    /// Returns the start of the 1-based `line`, or the length of the text if there is no such line.
    pub fn find_line_offset(&self, line: usize) -> usize {
        let Some(newline_index) = line.checked_sub(2) else {
            return 0;
        };
        let block = self
            .newline_counts
            .partition_point(|before| *before <= newline_index)
            - 1;
        let rest = self.bytes.get(block * BLOCK_BYTES..).unwrap_or_default();
        let newline =
            memchr::memchr_iter(b'\n', rest).nth(newline_index - self.newline_counts[block]);
        newline.map_or(self.bytes.len(), |offset| block * BLOCK_BYTES + offset + 1)
    }

    /// Returns the 1-based number of the line that contains `offset`, or of the last line.
    pub fn find_line_number(&self, offset: usize) -> usize {
        let offset = offset.min(self.bytes.len().saturating_sub(1));
        1 + self.newline_counts[offset / BLOCK_BYTES]
            + count_newlines(&self.bytes[offset / BLOCK_BYTES * BLOCK_BYTES..offset])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_index_agrees_with_table_of_line_starts() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in [
            0,
            1,
            2,
            3,
            BLOCK_BYTES - 1,
            BLOCK_BYTES,
            BLOCK_BYTES + 1,
            3 * BLOCK_BYTES,
        ] {
            for newline_interval in [1, 3, 5000] {
                let text: String = (0..len)
                    .map(|_| {
                        if random.usize(..newline_interval) == 0 {
                            '\n'
                        } else {
                            'x'
                        }
                    })
                    .collect();

                let index = LineIndex::new(&text);
                let starts = crate::lines::list_line_starts(&text);
                let count = starts.len() - 1;
                assert_eq!(index.count_lines(), count);
                (0..count + 3).for_each(|line| {
                    assert_eq!(
                        index.find_line_offset(line),
                        starts[line.saturating_sub(1).min(count)]
                    )
                });
                (0..=len).for_each(|offset| {
                    assert_eq!(
                        index.find_line_number(offset),
                        starts[..count]
                            .partition_point(|start| *start <= offset)
                            .max(1)
                    )
                });
            }
        }
    }
}
