//! Holds the ambiguous numbers of a file in bounded memory, until the end of the file shows which are violations.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

/// More data moves to an anonymous temporary file.
const MAX_BUFFERED_BYTES: usize = 8 << 20;

pub struct AmbiguousValue<'a> {
    pub row_number: u64,
    pub column_index: usize,
    pub separator_index: usize,
    pub value: &'a str,
}

/// The values as JSON Lines. A write error is reported only if the values are read, which most runs never do.
pub struct AmbiguousValueSpool(io::Result<BufWriter<SpooledTempFile>>);

impl Default for AmbiguousValueSpool {
    fn default() -> Self {
        Self(Ok(BufWriter::new(SpooledTempFile::new(MAX_BUFFERED_BYTES))))
    }
}

impl AmbiguousValueSpool {
    pub fn push_value(&mut self, entry: AmbiguousValue) {
        let fields = (
            entry.row_number,
            entry.column_index,
            entry.separator_index,
            entry.value,
        );
        if let Ok(writer) = &mut self.0
            && let Err(error) = serde_json::to_writer(&mut *writer, &fields)
                .map_err(io::Error::from)
                .and_then(|()| writer.write_all(b"\n"))
        {
            self.0 = Err(error);
        }
    }

    /// Passes the values to `visit` in the order of insertion.
    pub fn for_each_value(
        self,
        mut visit: impl FnMut(AmbiguousValue) -> crate::Result<()>,
    ) -> crate::Result<()> {
        let mut file = self.0?.into_inner().map_err(io::Error::from)?;
        file.rewind()?;
        for line in BufReader::new(file).lines() {
            let (row_number, column_index, separator_index, value): (_, _, _, String) =
                serde_json::from_str(&line?).map_err(io::Error::from)?;
            visit(AmbiguousValue {
                row_number,
                column_index,
                separator_index,
                value: &value,
            })?;
        }
        Ok(())
    }
}
