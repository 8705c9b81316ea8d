// Activates the extension, and keeps its views in sync with the connection to belay.

import * as vscode from "vscode";
import { MissingExecutableError, runBelay } from "./cli";
import { HistoryViews } from "./history";
import { formatError, registerCommand, showMessage } from "./messages";
import type { StatusResponse } from "./responses";
import { Review } from "./review";
import { LanguageServer } from "./server";
import { type State, updateStatusItem } from "./status";
import { createTurnsView, registerTurnCommands } from "./turns";
import { registerVersions } from "./versions";
import { listDirectories, selectDirectory } from "./workspace";

const WATCH_OFFERED_KEY = "watchOffered";

class Extension {
  private state: State = "starting";
  /** The last restart. Restarts run in sequence, so that only one server runs. */
  private lastRestart = Promise.resolve();
  readonly server = new LanguageServer();
  private readonly statusItem = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  private readonly turns = createTurnsView(() => this.state === "ready");
  private readonly history = new HistoryViews();
  private readonly review = new Review(this.server, () => this.updateStatus());

  constructor(private readonly context: vscode.ExtensionContext) {
    context.subscriptions.push(
      this.statusItem,
      this.turns,
      this.history,
      this.review,
      registerVersions(),
      registerTurnCommands(),
      registerCommand("restart", () => this.restartServer()),
      registerCommand("watch", async () => this.watchDirectory(await selectDirectory())),
      this.server.onDidChange(() => this.handleServerChange()),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.restartServer()),
      vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("belay.path") && this.restartServer()),
    );
  }

  restartServer(): Promise<void> {
    this.lastRestart = this.lastRestart.then(async () => {
      this.state = "starting";
      this.setState(await this.connect().catch(reportConnectionError));
    });
    return this.lastRestart;
  }

  private async connect(): Promise<State> {
    await this.server.stop();
    const directories = listDirectories();
    if (directories.length === 0) return "empty";
    const unwatchedDirectories = await listUnwatchedDirectories();
    await this.server.start();
    this.offerWatch(unwatchedDirectories);
    return unwatchedDirectories.length === directories.length ? "unwatched" : "ready";
  }

  private async handleServerChange(): Promise<void> {
    if (this.state === "starting") return;
    if (!this.server.isRunning()) return this.setState("failed");
    if (this.state !== "unwatched") return this.setState("ready");
    // `belay setup` or an agent's hook may have started to watch a directory.
    const unwatchedDirectories = await listUnwatchedDirectories().catch(listDirectories);
    if (this.state === "unwatched" && unwatchedDirectories.length < listDirectories().length) this.setState("ready");
  }

  private setState(state: State): void {
    this.state = state;
    void vscode.commands.executeCommand("setContext", "belay.state", state);
    this.turns.refresh();
    this.history.refresh();
    void this.review.refresh();
  }

  private updateStatus(): void {
    const state = this.state === "ready" && this.review.error ? "failed" : this.state;
    updateStatusItem(this.statusItem, state, this.review.countHunks());
  }

  /** Offers to watch each of `directories`, once. */
  private offerWatch(directories: string[]): void {
    const offered = this.context.workspaceState.get<string[]>(WATCH_OFFERED_KEY, []);
    const newDirectories = directories.filter((directory) => !offered.includes(directory));
    void this.context.workspaceState.update(WATCH_OFFERED_KEY, [...offered, ...newDirectories]);
    for (const directory of newDirectories) {
      showMessage("info", `belay does not record ${directory} yet.`, { Watch: () => this.watchDirectory(directory) });
    }
  }

  private async watchDirectory(directory: string | undefined): Promise<void> {
    if (!directory) return;
    const options = { location: vscode.ProgressLocation.Window, title: "belay: recording files" };
    await vscode.window.withProgress(options, () => runBelay(directory, "watch"));
    await this.restartServer();
  }
}

async function listUnwatchedDirectories(): Promise<string[]> {
  const directories = [];
  for (const directory of listDirectories()) {
    const { workspaces } = await runBelay<StatusResponse>(directory, "status");
    if (!workspaces.some(({ current }) => current)) directories.push(directory);
  }
  return directories;
}

function reportConnectionError(error: unknown): State {
  showMessage("error", formatError(error), {
    "Try Again": () => vscode.commands.executeCommand("belay.restart"),
    "Open Settings": () => vscode.commands.executeCommand("workbench.action.openSettings", "belay.path"),
  });
  return error instanceof MissingExecutableError ? "missing" : "failed";
}

let extension: Extension | undefined;

export function activate(context: vscode.ExtensionContext): Promise<void> {
  extension = new Extension(context);
  return extension.restartServer();
}

export async function deactivate(): Promise<void> {
  await extension?.server.stop();
}
