//! Buffers the output of a request in a temporary file, and splits it into files.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, BufReader, Read, Seek, Write},
    os::unix::{
        ffi::OsStringExt,
        fs::{OpenOptionsExt, symlink},
    },
    path::Path,
};

use belay_proto::{commit::StreamedFile, request::TypedRequest};

use super::Connection;
use crate::Result;

pub struct OutputSpool(BufReader<File>);

impl OutputSpool {
    /// Sends `request`, and returns its response and its output.
    pub fn send_request<R: TypedRequest>(
        connection: &mut Connection,
        request: R,
    ) -> Result<(R::Response, Self)> {
        let mut file = tempfile::tempfile()?;
        let mut write_result = Ok(());
        let response = connection.stream_output(request, |bytes| {
            if write_result.is_ok() {
                write_result = file.write_all(bytes);
            }
        })?;
        write_result?;
        file.rewind()?;
        Ok((response, Self(BufReader::new(file))))
    }

    /// Creates `file` and its parent directories from the next bytes. `path` must not exist.
    pub fn extract_file(&mut self, file: StreamedFile, path: &Path) -> io::Result<()> {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut content = self.0.by_ref().take(file.size);
        if let Some(mode) = file.mode {
            io::copy(
                &mut content,
                &mut File::options()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(path)?,
            )?;
            Ok(())
        } else {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            symlink(OsString::from_vec(target), path)
        }
    }
}
