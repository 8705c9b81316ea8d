// Serves recorded versions as read-only files, and opens them in the native diff editor.

import * as path from "node:path";
import * as vscode from "vscode";
import { runBelay } from "./cli";
import { formatError, registerCommand, showMessage } from "./messages";
import type { ChangedFile, ShowResponse } from "./responses";
import { resolvePath } from "./workspace";

const SCHEME = "belay";

/** The query of a version's URI. */
interface VersionQuery {
  directory: string;
  /** The option of `belay show`, or `null` for an absent file. */
  revision: string | null;
  /** Makes the URI change when a running turn writes the file again. */
  hash: string | null;
}

/** A file as one change or turn wrote it. */
export interface FileVersion {
  directory: string;
  /** The number of the change or turn. */
  id: number;
  unit: "turn" | "change";
  file: Pick<ChangedFile, "path" | "action" | "moved_from" | "content_hash">;
}

export function buildDiffCommand(version: FileVersion): vscode.Command {
  return { command: "belay.openDiff", title: "Open Diff", arguments: [version] };
}

export async function openDiff({ directory, id, unit, file }: FileVersion): Promise<void> {
  const buildUri = (printedPath: string, revision: string | null) => {
    const query: VersionQuery = { directory, revision, hash: file.content_hash };
    // VS Code decodes the query once when it parses a URI.
    const encodedQuery = Buffer.from(JSON.stringify(query)).toString("base64url");
    return vscode.Uri.from({ scheme: SCHEME, path: resolvePath(directory, printedPath), query: encodedQuery });
  };
  const isNew = file.action === "created" || file.action === "found";
  const before = buildUri(file.moved_from ?? file.path, isNew ? null : `--before=${id}`);
  const after = buildUri(file.path, file.action === "deleted" ? null : `--at=${id}`);
  await vscode.commands.executeCommand("vscode.diff", before, after, `${path.basename(file.path)} (${unit} ${id})`);
}

async function readVersion(uri: vscode.Uri): Promise<Uint8Array> {
  const { directory, revision }: VersionQuery = JSON.parse(Buffer.from(uri.query, "base64url").toString());
  if (revision === null) return new Uint8Array();
  try {
    const response = await runBelay<ShowResponse>(directory, "show", revision, "--", uri.path);
    for (const warning of response.warnings) showMessage("warning", warning);
    return "content" in response ? Buffer.from(response.content) : Buffer.from(response.content_hex, "hex");
  } catch (error) {
    showMessage("error", formatError(error));
    throw vscode.FileSystemError.Unavailable("belay cannot read this version");
  }
}

function rejectWrite(): never {
  throw vscode.FileSystemError.NoPermissions("a recorded version is read-only");
}

export function registerVersions(): vscode.Disposable {
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: () => vscode.Disposable.from(),
    watch: () => vscode.Disposable.from(),
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 }),
    readDirectory: () => [],
    readFile: readVersion,
    createDirectory: rejectWrite,
    writeFile: rejectWrite,
    delete: rejectWrite,
    rename: rejectWrite,
  };
  return vscode.Disposable.from(
    vscode.workspace.registerFileSystemProvider(SCHEME, provider, { isCaseSensitive: true, isReadonly: true }),
    registerCommand("openDiff", openDiff),
  );
}
