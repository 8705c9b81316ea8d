// Commits turns to git.

import * as vscode from "vscode";
import { runBelay } from "./cli";
import { MAX_LISTED_LINES, askChoice, showMessage } from "./messages";
import type { CommitResponse } from "./responses";
import { formatCount, truncateLines } from "./text";
import { selectDirectory } from "./workspace";

export async function commitAllTurns(): Promise<void> {
  const directory = await selectDirectory();
  if (!directory) return;
  const items = [
    { label: "One commit for each turn", description: "with its prompt as the subject", args: ["--each-turn"] },
    { label: "One commit for all turns", args: [] },
  ];
  const item = await vscode.window.showQuickPick(items, { placeHolder: "Commit the turns since HEAD, without your edits" });
  if (item) await commitTurns(directory, item.args);
}

/** Runs `belay commit ARGS…` for the turns of its preview, so that a turn that ends meanwhile is not committed. */
export async function commitTurns(directory: string, args: string[]): Promise<void> {
  const preview = await runBelay<CommitResponse>(directory, "commit", "--dry-run", ...args);
  const lines = preview.commits.map(({ subject, files }) => `${subject} (${formatCount(files.length, "file")})`);
  const question = `Create ${formatCount(lines.length, "commit")}, without your own edits?`;
  if (!(await askChoice(question, [...truncateLines(lines, MAX_LISTED_LINES), ...preview.warnings], ["Commit"]))) return;

  const turns = preview.commits.flatMap((commit) => commit.turns.map(String));
  const options = { location: vscode.ProgressLocation.Window, title: "belay: committing" };
  const { commits, warnings } = await vscode.window.withProgress(options, () =>
    runBelay<CommitResponse>(directory, "commit", ...new Set([...args, ...turns])),
  );
  const summary = `created ${formatCount(commits.length, "commit")}`;
  showMessage(warnings.length > 0 ? "warning" : "info", [summary, ...warnings].join("; "));
}
