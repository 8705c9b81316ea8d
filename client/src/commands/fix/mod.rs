//! `belay fix`.

mod prompt;
mod results;
mod rules;
mod spool;

use std::{
    num::NonZeroU64,
    path::{Path, PathBuf},
    process::ExitCode,
};

use belay_proto::{
    ErrorCode, GuardKind, RequestError,
    fix::{Delimiter, Destination, FixRequest, FixResponse, HeaderPosition, InputOptions},
};
use clap::Args;

use self::{
    prompt::prompt_for_approvals,
    rules::{FixRules, RuleArgs, print_built_in_profiles, read_input_file},
    spool::SpoolDirectory,
};
use crate::{
    Result,
    args::{DryRunArgs, confirmation::ConfirmationArgs},
    daemon::send_request,
    output::Output,
    report::Report,
};

/// Fix a CSV file with the smallest possible change.
///
/// A DATEV file is detected by its first line and needs no rules.
#[derive(Args)]
pub struct Fix {
    /// The CSV files to fix, or `-` for standard input.
    #[arg(value_name = "FILE", required_unless_present = "list_profiles")]
    files: Vec<PathBuf>,
    /// Write the result to this file, or `-` for standard output, and leave the input unchanged.
    #[arg(short, long = "output", value_name = "PATH")]
    output_path: Option<PathBuf>,
    /// The input's delimiter: one character, or `tab` [default: detected]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// The input's encoding, such as utf-8 or windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    input_encoding: Option<String>,
    /// The row with the column names, counted from 1 [default: detected]
    #[arg(long, value_name = "N")]
    header_row: Option<NonZeroU64>,
    /// The input has no header: match the schema's fields to the columns by position.
    #[arg(long, conflicts_with = "header_row")]
    no_header: bool,
    #[command(flatten)]
    rule_args: RuleArgs,
    /// A JSON array of patches.
    #[arg(long, value_name = "PATCHES.json")]
    patches: Option<PathBuf>,
    /// Write every patch and violation to this .csv, .json or .html file.
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
    #[command(flatten)]
    dry_run: DryRunArgs,
    /// Skip this guard. `read_only` allows fixing a read-only file.
    #[arg(long, value_name = "GUARD")]
    allow: Vec<GuardKind>,
    #[command(flatten)]
    confirmation: ConfirmationArgs,
}

impl Fix {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        if self.rule_args.list_profiles {
            print_built_in_profiles(output);
            return Ok(ExitCode::SUCCESS);
        }
        let rules = &self.rule_args.load_rules()?;
        if self.rule_args.infer_rules {
            return self.print_inferred_rules(rules, output);
        }
        let [path] = &self.files[..] else {
            return self.fix_several_files(rules, output);
        };
        let is_stdout = self
            .output_path
            .as_deref()
            .map_or(spool::is_input_stream(path), spool::is_stdout);
        if is_stdout && !self.dry_run.is_enabled {
            return Ok(results::print_result_on_stderr(
                &self.fix_to_stdout(path, rules, output),
                output,
            ));
        }

        let mut request = self.build_request(rules)?;
        if let Some(output_path) = self.output_path.as_deref().filter(|_| !is_stdout) {
            request.destination = Destination::File(output_path.into());
        }
        results::print_report(&self.fix_file(path, rules, request, output)?, output);
        Ok(ExitCode::SUCCESS)
    }

    fn print_inferred_rules(&self, rules: &FixRules, output: Output) -> Result<ExitCode> {
        let [path] = &self.files[..] else {
            let message = format!(
                "--infer-rules requires exactly one FILE, but {} were given",
                self.files.len()
            );
            return Err(RequestError::new(ErrorCode::Usage, message));
        };
        let request = FixRequest {
            dry_run: true,
            ..self.build_request(rules)?
        };
        results::print_inferred_schema(self.fix_file(path, rules, request, output)?, output);
        Ok(ExitCode::SUCCESS)
    }

    fn fix_several_files(&self, rules: &FixRules, output: Output) -> Result<ExitCode> {
        if self.output_path.is_some()
            || self.report.is_some()
            || self.files.iter().any(|path| spool::is_input_stream(path))
        {
            let message = format!(
                "--output, --report and standard input require exactly one FILE, but {} were given",
                self.files.len()
            );
            return Err(RequestError::new(ErrorCode::Usage, message));
        }
        let request = self.build_request(rules)?;
        Ok(results::report_each_file(&self.files, output, |path| {
            self.fix_file(path, rules, request.clone(), output)
        }))
    }

    /// Prints the fixed content of `path` once the whole run has succeeded.
    fn fix_to_stdout(&self, path: &Path, rules: &FixRules, output: Output) -> Result<FixResponse> {
        let directory = SpoolDirectory::create_directory()?;
        let (spool_path, spool_file) = directory.create_output()?;
        let request = FixRequest {
            destination: Destination::Spool(spool_path.into()),
            ..self.build_request(rules)?
        };
        let response = self.fix_file(path, rules, request, output)?;

        // Printing exits the process if the pipe is closed.
        drop(directory);
        spool::print_file(spool_file)?;
        Ok(response)
    }

    /// Returns the request for any of the files, without its `path` and `destination`.
    fn build_request(&self, rules: &FixRules) -> Result<FixRequest> {
        Ok(FixRequest {
            input: InputOptions {
                delimiter: self.delimiter,
                encoding: self.input_encoding.clone(),
                header: HeaderPosition::from_arguments(self.header_row, self.no_header),
            },
            patches: self.patches.as_deref().map(read_input_file).transpose()?,
            dry_run: self.dry_run.is_enabled,
            allow: self.allow.clone(),
            ..rules.template.clone()
        })
    }

    /// Sends `request` for `path`, after any prompts. The response omits the warnings that the prompts printed.
    fn fix_file(
        &self,
        path: &Path,
        rules: &FixRules,
        mut request: FixRequest,
        output: Output,
    ) -> Result<FixResponse> {
        request.rules = rules.select_schema(path)?;
        let protected_paths = [Some(path), self.output_path.as_deref()]
            .into_iter()
            .flatten();
        let report = self
            .report
            .as_deref()
            .map(|report_path| Report::prepare_destination(report_path, protected_paths))
            .transpose()?;
        request.is_stdin = spool::is_input_stream(path);
        let directory = request
            .is_stdin
            .then(SpoolDirectory::create_directory)
            .transpose()?;
        request.path = match &directory {
            Some(directory) => directory.copy_input(path)?.into(),
            None => path.into(),
        };
        let printed_warnings = if self.confirmation.can_prompt(output) && !request.dry_run {
            prompt_for_approvals(&mut request, output)?
        } else {
            Vec::new()
        };

        let result = send_request(request.clone());
        if let Some(report) = report {
            report.write_fix_result(request, &result)?;
        }
        let mut response = result?;
        response
            .written
            .warnings
            .retain(|warning| !printed_warnings.contains(warning));
        Ok(response)
    }
}
