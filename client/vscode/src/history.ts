// The File History and Deleted Files views.

import * as path from "node:path";
import * as vscode from "vscode";
import { CommandError, runBelay } from "./cli";
import { registerCommand } from "./messages";
import type { Change, ChangedFile, LogResponse } from "./responses";
import { formatTime } from "./text";
import { type TreeNode, TreeView, buildFileNode, buildMessageNode, groupByDirectory } from "./tree";
import { buildDiffCommand } from "./versions";
import { findDirectory, resolvePath } from "./workspace";
import { type WriteCommand, runWriteCommand } from "./writes";

interface VersionNode extends TreeNode {
  restoreCommand: WriteCommand;
}

export class HistoryViews {
  /** The last active file. It stays selected while one of its diffs is active. */
  private fileUri: vscode.Uri | undefined;
  private readonly fileTree = new TreeView("history", (tree) => listVersions(tree, this.fileUri));
  private readonly deletedTree = new TreeView("deleted", (tree) =>
    groupByDirectory((directory) => listDeletedFiles(tree, directory)),
  );
  private readonly subscriptions = vscode.Disposable.from(
    this.fileTree,
    this.deletedTree,
    vscode.window.onDidChangeActiveTextEditor((editor) => this.selectFile(editor?.document.uri)),
    registerCommand("history.restore", (node: VersionNode) => runWriteCommand(node.restoreCommand)),
    registerCommand("history.show", (uri?: vscode.Uri) => {
      this.selectFile(uri);
      return vscode.commands.executeCommand("belay.history.focus");
    }),
  );

  constructor() {
    this.selectFile(vscode.window.activeTextEditor?.document.uri);
  }

  private selectFile(uri: vscode.Uri | undefined): void {
    if (!uri || !findDirectory(uri)) return;
    this.fileUri = uri;
    this.fileTree.view.description = path.basename(uri.fsPath);
    this.fileTree.refresh();
  }

  refresh(): void {
    this.fileTree.refresh();
    this.deletedTree.refresh();
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

async function listVersions(tree: TreeView, uri: vscode.Uri | undefined): Promise<TreeNode[]> {
  const directory = uri && findDirectory(uri);
  if (!directory) return [];
  try {
    const response = await runBelay<LogResponse>(directory, "log", `--limit=${tree.limit}`, "--", uri.fsPath);
    const nodes = response.changes.flatMap((change) => change.files.map((file) => buildVersionNode(directory, change, file)));
    return [...nodes, ...tree.buildFooter(response)];
  } catch (error) {
    if (error instanceof CommandError) return [buildMessageNode(error.message, "info")];
    throw error;
  }
}

async function listDeletedFiles(tree: TreeView, directory: string): Promise<TreeNode[]> {
  const response = await runBelay<LogResponse>(directory, "log", "--deleted", `--limit=${tree.limit}`);
  const nodes = response.changes.flatMap((change) => [
    ...change.files.map((file) => {
      const versionNode = buildVersionNode(directory, change, file);
      const fileNode = buildFileNode(resolvePath(directory, file.path), describeChange(change));
      return { ...versionNode, ...fileNode, tooltip: versionNode.tooltip };
    }),
    ...(change.more_files ? [buildMessageNode(`Change ${change.change} deleted more files`, "ellipsis")] : []),
  ]);
  return [...nodes, ...tree.buildFooter(response)];
}

function describeChange({ author, time }: Change): string {
  return `${author} · ${formatTime(time)}`;
}

function buildVersionNode(directory: string, change: Change, file: ChangedFile): VersionNode {
  const id = change.change;
  const isDeletion = file.action === "deleted";
  const operation = change.label && `${change.kind} ${change.label}`;
  const label = change.prompt || operation || (file.action === "found" ? "first recorded version" : file.action);
  return {
    label,
    description: describeChange(change),
    tooltip: `${label}\nchange ${id} · ${file.action} ${file.path} · ${describeChange(change)}`,
    iconPath: new vscode.ThemeIcon(isDeletion ? "trash" : change.prompt ? "comment" : "circle-outline"),
    contextValue: "belay.version",
    command: file.kind === "folder" ? undefined : buildDiffCommand({ directory, id, unit: "change", file }),
    restoreCommand: {
      directory,
      name: "restore",
      args: [isDeletion ? `--before=${id}` : `--at=${id}`, "--", resolvePath(directory, file.path)],
      question: `Restore ${file.path} to its state ${isDeletion ? "before" : "after"} change ${id}?`,
    },
  };
}
