//! The report as one JSON object, with one line for each patch and violation.

use std::{
    io::{self, Write},
    mem,
};

use serde::Serialize;

use super::ReportContent;

pub const SIGNATURE: &str = r#"{"format":"belay-fix-report","#;

pub fn write_report(content: &ReportContent, writer: &mut impl Write) -> io::Result<()> {
    writer.write_all(SIGNATURE.as_bytes())?;
    for (key, value) in content.properties.as_object().into_iter().flatten() {
        write!(writer, "\n\"{key}\":{value},")?;
    }

    write!(writer, "\n\"patches\":[")?;
    let mut is_first = true;
    content.for_each_patch(|patch| write_item(writer, &patch, mem::take(&mut is_first)))?;
    write!(writer, "],\n\"violations\":[")?;
    is_first = true;
    content
        .for_each_violation(|violation| write_item(writer, &violation, mem::take(&mut is_first)))?;
    writeln!(writer, "]}}")
}

fn write_item(writer: &mut impl Write, item: &impl Serialize, is_first: bool) -> io::Result<()> {
    writer.write_all(if is_first { b"\n" } else { b",\n" })?;
    Ok(serde_json::to_writer(writer, item)?)
}
