// The pending hunks: their view, their decorations and their commands.

import * as vscode from "vscode";
import { runBelay } from "./cli";
import { HunkDecorations, getHunkLines } from "./decorations";
import { formatError, registerCommand, showMessage } from "./messages";
import type { LanguageServer, PendingFile, PendingHunk } from "./server";
import { formatCount } from "./text";
import { type TreeNode, TreeView, buildFileNode, buildMessageNode } from "./tree";
import { openDiff } from "./versions";
import { getWorkingDirectory, listDirectories } from "./workspace";

const TYPING_DEBOUNCE_MS = 200;

export class Review {
  /** The files by absolute path, in the server's order. */
  private files = new Map<string, PendingFile>();
  /** The error of the last refresh. */
  error: string | undefined;
  private refreshCount = 0;
  private typingTimer: NodeJS.Timeout | undefined;
  private readonly decorations = new HunkDecorations();
  private readonly tree = new TreeView("pending", () => this.listNodes());
  private readonly subscriptions = vscode.Disposable.from(
    this.decorations,
    this.tree,
    vscode.window.onDidChangeVisibleTextEditors(() => this.decorateEditors()),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (!this.findFile(document.uri)) return;
      clearTimeout(this.typingTimer);
      this.typingTimer = setTimeout(() => void this.refresh(), TYPING_DEBOUNCE_MS);
    }),
    registerCommand("review.open", (file: PendingFile) => openFile(file, file.hunks[0])),
    registerCommand("review.next", () => this.revealAdjacentHunk(1)),
    registerCommand("review.previous", () => this.revealAdjacentHunk(-1)),
    registerCommand("review.keepHunk", () => this.runHunkCommand("belay.keepHunk")),
    registerCommand("review.undoHunk", () => this.runHunkCommand("belay.undoHunk")),
    registerCommand("review.keepFile", (target?: TreeNode | vscode.Uri) => this.runFileCommand("belay.keepFile", target)),
    registerCommand("review.undoFile", (target?: TreeNode | vscode.Uri) => this.runFileCommand("belay.undoFile", target)),
    registerCommand("review.keepAll", () => this.keepListedHunks()),
  );

  constructor(
    private readonly server: LanguageServer,
    private readonly onDidRefresh: () => void,
  ) {}

  countHunks(): number {
    return [...this.files.values()].reduce((count, file) => count + file.hunks.length, 0);
  }

  async refresh(): Promise<void> {
    const refreshNumber = ++this.refreshCount;
    let error: string | undefined;
    const files = await this.server.fetchPendingFiles().catch((cause) => {
      error = formatError(cause);
      return [];
    });
    if (refreshNumber !== this.refreshCount) return;

    this.error = error;
    this.files = new Map(files.map((file) => [vscode.Uri.parse(file.uri).fsPath, file]));
    const hunkCount = this.countHunks();
    this.tree.view.badge = { value: hunkCount, tooltip: formatCount(hunkCount, "pending hunk") };
    this.tree.refresh();
    this.decorateEditors();
    this.onDidRefresh();
    await vscode.commands.executeCommand("setContext", "belay.pendingPaths", [...this.files.keys()]);
  }

  private findFile(uri: vscode.Uri | undefined): PendingFile | undefined {
    return uri?.scheme === "file" ? this.files.get(uri.fsPath) : undefined;
  }

  private listNodes(): TreeNode[] {
    if (this.error) return [buildMessageNode(this.error, "error")];
    return [...this.files].map(([path, file]) => ({
      ...buildFileNode(path, file.action === "modified" ? formatCount(file.hunks.length, "hunk") : file.action),
      id: path,
      contextValue: "belay.pendingFile",
      command: { command: "belay.review.open", title: "Open", arguments: [file] },
    }));
  }

  private decorateEditors(): void {
    for (const editor of vscode.window.visibleTextEditors) {
      this.decorations.decorateEditor(editor, this.findFile(editor.document.uri)?.hunks ?? []);
    }
  }

  /** Reveals the hunk after (1) or before (-1) the cursor. It continues in the adjacent file, and wraps around. */
  private async revealAdjacentHunk(direction: 1 | -1): Promise<void> {
    await this.refresh();
    const orderItems = <T>(items: T[]) => (direction === 1 ? items : items.toReversed());
    const editor = vscode.window.activeTextEditor;
    // The path also matches the diff of a deleted file.
    const currentFile = editor && this.files.get(editor.document.uri.fsPath);
    if (currentFile && editor.document.uri.scheme === "file") {
      const lastLine = editor.document.lineCount - 1;
      const getOffset = (hunk: PendingHunk) => Math.min(hunk.range.start.line, lastLine) - editor.selection.active.line;
      const hunk = orderItems(currentFile.hunks).find((hunk) => getOffset(hunk) * direction > 0);
      if (hunk) return openFile(currentFile, hunk);
    }

    const files = orderItems([...this.files.values()]);
    const file = files[(files.findIndex((file) => file === currentFile) + 1) % files.length];
    if (file) return openFile(file, orderItems(file.hunks)[0]);
    showMessage(this.error ? "error" : "info", this.error ?? "nothing to review");
  }

  private async runHunkCommand(command: string): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const file = this.findFile(editor?.document.uri);
    const hunk = file?.hunks.find((hunk) => editor?.document.validateRange(getHunkLines(hunk)).contains(editor.selection.active));
    if (!file || !hunk) return showMessage("info", "there is no pending hunk at the cursor");
    await vscode.commands.executeCommand(command, file.uri, hunk.id);
  }

  private async runFileCommand(command: string, target: TreeNode | vscode.Uri | undefined): Promise<void> {
    const uri = target instanceof vscode.Uri ? target : (target?.resourceUri ?? vscode.window.activeTextEditor?.document.uri);
    const file = this.findFile(uri);
    if (!file) return showMessage("info", "this file has no pending hunks");
    await vscode.commands.executeCommand(command, file.uri);
  }

  /** Accepts hunks by ID, so that a hunk that the view does not list yet stays pending. */
  private async keepListedHunks(): Promise<void> {
    const files = [...this.files.values()];
    for (const directory of listDirectories()) {
      const ids = files
        .filter((file) => getWorkingDirectory(vscode.Uri.parse(file.uri)) === directory)
        .flatMap((file) => file.hunks.map(({ id }) => id));
      if (ids.length === 0) continue;
      const { warnings } = await runBelay<{ warnings: string[] }>(directory, "review", "--accept", ...ids);
      for (const warning of warnings) showMessage("warning", warning);
    }
  }

  dispose(): void {
    clearTimeout(this.typingTimer);
    this.subscriptions.dispose();
  }
}

/** Opens `file` at `hunk`. For a deleted file, it opens the diff of the deletion. */
async function openFile(file: PendingFile, hunk: PendingHunk | undefined): Promise<void> {
  const uri = vscode.Uri.parse(file.uri);
  if (file.action === "deleted" && hunk?.turn) {
    const deletion = { path: uri.fsPath, action: file.action, moved_from: null, content_hash: null };
    return openDiff({ directory: getWorkingDirectory(uri), id: hunk.turn, unit: "turn", file: deletion });
  }
  const line = hunk?.range.start.line ?? 0;
  await vscode.commands.executeCommand("vscode.open", uri, { selection: new vscode.Range(line, 0, line, 0) });
}
