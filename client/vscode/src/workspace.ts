// The editor's directories and unsaved buffers.

import { realpathSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { escapeLabel } from "./text";

export function listDirectories(): string[] {
  return (vscode.workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file").map(({ uri }) => uri.fsPath);
}

/** Returns the workspace directory that contains `uri`. */
export function findDirectory(uri: vscode.Uri): string | undefined {
  return uri.scheme === "file" ? vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath : undefined;
}

/** Returns the directory in which to run belay for `uri`, which may be outside all workspace directories. */
export function getWorkingDirectory(uri: vscode.Uri): string {
  return findDirectory(uri) ?? listDirectories()[0] ?? path.dirname(uri.fsPath);
}

/** Returns the only workspace directory, or asks for one. */
export async function selectDirectory(): Promise<string | undefined> {
  const directories = listDirectories();
  if (directories.length === 0) throw new Error("no directory is open");
  if (directories.length === 1) return directories[0];
  const items = directories.map((directory) => ({ label: escapeLabel(directory), directory }));
  return (await vscode.window.showQuickPick(items, { placeHolder: "Select a directory" }))?.directory;
}

/** Resolves a path that belay printed in `directory`. There, `..` is the parent of the directory's real path. */
export function resolvePath(directory: string, printedPath: string): string {
  return path.resolve(printedPath.startsWith("../") ? resolveSymlinks(directory) : directory, printedPath);
}

/** Resolves the symlinks in the part of `filePath` that exists. */
function resolveSymlinks(filePath: string): string {
  try {
    return realpathSync(filePath);
  } catch {
    return path.join(resolveSymlinks(path.dirname(filePath)), path.basename(filePath));
  }
}

/** Throws if one of the absolute `paths` has unsaved changes in a text, notebook or custom editor. */
export function rejectUnsavedFiles(paths: string[]): void {
  const { textDocuments, notebookDocuments } = vscode.workspace;
  const customEditors = vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .flatMap(({ input, isDirty }) => (input instanceof vscode.TabInputCustom ? [{ uri: input.uri, isDirty }] : []));
  const buffers = [...textDocuments, ...notebookDocuments, ...customEditors].filter(
    ({ uri, isDirty }) => isDirty && uri.scheme === "file",
  );
  if (buffers.length === 0) return;

  const realPaths = new Set(paths.map(resolveSymlinks));
  const names = buffers
    .filter(({ uri }) => realPaths.has(resolveSymlinks(uri.fsPath)))
    .map(({ uri }) => vscode.workspace.asRelativePath(uri));
  if (names.length > 0) {
    throw new Error(`nothing was changed, because of unsaved changes in ${names.join(", ")}. Save or revert them first.`);
  }
}
