// Runs undo, rewind, redo and restore: preview, conflict choices, confirmation and report.

import type { Uri } from "vscode";
import { CommandError, runBelay } from "./cli";
import { MAX_LISTED_LINES, askChoice, showMessage } from "./messages";
import type { Conflict, WriteResponse } from "./responses";
import { truncateLines } from "./text";
import { getWorkingDirectory, rejectUnsavedFiles, resolvePath } from "./workspace";

const CONFLICT_OPTIONS = [
  { title: "Undo Later Turns Too", flag: "--cascade" },
  { title: "Skip Conflicts", flag: "--skip-conflicts" },
  { title: "Write Conflict Markers", flag: "--merge" },
];
const ACTION_VERBS = { found: "create", created: "create", modified: "modify", deleted: "delete", moved: "rename to" };

export interface WriteCommand {
  directory: string;
  name: "undo" | "rewind" | "redo" | "restore";
  args: string[];
  question: string;
}

/** Runs `command` after the user has confirmed its preview. It never writes a file that has unsaved changes. */
export async function runWriteCommand(command: WriteCommand): Promise<void> {
  let flags: string[] = [];
  let confirmedEffect: string | undefined;
  const run = (flag: string) => runBelay<WriteResponse>(command.directory, command.name, flag, ...flags, ...command.args);

  // The files and buffers can change while a dialog is open, so the preview is repeated after each dialog.
  for (;;) {
    let preview: WriteResponse;
    try {
      preview = await run("--dry-run");
    } catch (error) {
      const conflicts = error instanceof CommandError ? error.response.details.conflicts : undefined;
      if (!conflicts?.length || flags.some((flag) => flag !== "--cascade")) throw error;
      const flag = await askConflictFlag(conflicts, flags.length === 0);
      if (!flag) return;
      flags = [flag];
      continue;
    }

    const paths = preview.files.flatMap((file) => (file.moved_from ? [file.path, file.moved_from] : [file.path]));
    rejectUnsavedFiles(paths.map((path) => resolvePath(command.directory, path)));
    const effect = JSON.stringify([preview.targets, paths]);
    if (effect === confirmedEffect) return reportWrite(await run("--yes"));

    const button = command.name.replace(/^./, (letter) => letter.toUpperCase());
    if (!(await askChoice(command.question, describePreview(preview), [button]))) return;
    confirmedEffect = effect;
  }
}

/** Reverts the pending hunk `id`, or else all hunks of `uri`. The editor shows the result, so success has no message. */
export async function undoHunks(uri: Uri, id: string | undefined): Promise<void> {
  rejectUnsavedFiles([uri.fsPath]);
  const response = await runBelay<WriteResponse>(getWorkingDirectory(uri), "review", "--reject", id ?? uri.fsPath);
  if (response.warnings.length > 0 || response.incomplete.length > 0) reportWrite(response);
}

async function askConflictFlag(conflicts: Conflict[], allowCascade: boolean): Promise<string | undefined> {
  const canCascade = allowCascade && conflicts.every(({ turn }) => turn !== null);
  const options = CONFLICT_OPTIONS.filter(({ flag }) => canCascade || flag !== "--cascade");
  const lines = conflicts.map(({ path, start_line, end_line, turn, author }) => {
    const range = start_line === end_line ? start_line : `${start_line}-${end_line}`;
    return `${path}:${range}, by ${author}${turn === null ? "" : ` in turn ${turn}`}`;
  });
  const titles = options.map(({ title }) => title);
  const choice = await askChoice("Later changes modified the same lines.", truncateLines(lines, MAX_LISTED_LINES), titles);
  return options.find(({ title }) => title === choice)?.flag;
}

function describePreview(preview: WriteResponse): string[] {
  const files = preview.files.map(({ action, path }) => `${ACTION_VERBS[action]} ${path}`);
  return [preview.notes, files, listUnrevertedPaths(preview), preview.warnings]
    .filter((lines) => lines.length > 0)
    .map((lines) => `${truncateLines(lines, MAX_LISTED_LINES).join("\n")}\n`);
}

function listUnrevertedPaths(response: WriteResponse): string[] {
  return response.incomplete.map(({ path, reason }) => `not reverted: ${path} (${reason})`);
}

function reportWrite(response: WriteResponse): void {
  const { files, notes, warnings } = response;
  const unreverted = truncateLines(listUnrevertedPaths(response), MAX_LISTED_LINES);
  const summary = files.length === 0 ? "no file changed" : `changed ${truncateLines(files.map(({ path }) => path), 3).join(", ")}`;
  if (unreverted.length > 0) {
    showMessage("error", ["incomplete", ...unreverted, summary, ...warnings].join("; "));
  } else {
    showMessage(warnings.length > 0 ? "warning" : "info", [summary, ...warnings, ...notes].join("; "));
  }
}
