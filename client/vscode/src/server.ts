// The connection to `belay lsp`, which provides code lenses, hovers and diagnostics, and reports saves.

import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { getExecutable } from "./cli";
import { reportErrors, showMessage } from "./messages";
import { escapeMarkdown } from "./text";
import { listDirectories } from "./workspace";
import { undoHunks } from "./writes";

export interface PendingHunk {
  id: string;
  /** Whole lines of the buffer. It is empty for a deletion. */
  range: lsp.Range;
  turn: number | null;
  removedLines: string[];
}

export interface PendingFile {
  uri: string;
  action: "created" | "modified" | "deleted" | "moved";
  hunks: PendingHunk[];
}

interface EditEvent {
  kind: "refused" | "reverted" | "repaired";
  uri: string;
  message: string;
}

const UNDO_COMMANDS = ["belay.undoHunk", "belay.undoFile"];

export class LanguageServer {
  private readonly changeEmitter = new vscode.EventEmitter<void>();
  /** Fires when the journal changes, and when the server starts or stops. */
  readonly onDidChange = this.changeEmitter.event;
  private readonly outputChannel = vscode.window.createOutputChannel("belay", { log: true });
  private client: lsp.LanguageClient | undefined;

  isRunning(): boolean {
    return this.client?.isRunning() ?? false;
  }

  async start(): Promise<void> {
    const executable = { command: getExecutable(), args: ["lsp"], options: { cwd: listDirectories()[0] } };
    const client: lsp.LanguageClient = new lsp.LanguageClient("belay", "belay", executable, {
      documentSelector: [{ scheme: "file" }],
      initializationOptions: { notifications: true },
      outputChannel: this.outputChannel,
      // The library's notifications do not escape the server's errors.
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      middleware: {
        provideHover: (document, position, token) => fetchHover(client, document, position, token),
        // Only the command line returns an undo's warnings.
        executeCommand: (command, args) =>
          reportErrors(() =>
            UNDO_COMMANDS.includes(command)
              ? undoHunks(vscode.Uri.parse(args[0]), args[1])
              : client.sendRequest(lsp.ExecuteCommandRequest.type, { command, arguments: args }),
          ),
      },
    });
    // This replaces the library's handler, which would render the links in a message.
    client.onNotification(lsp.ShowMessageNotification.type, ({ type, message }) =>
      showMessage(type === lsp.MessageType.Error ? "error" : type === lsp.MessageType.Warning ? "warning" : "info", message),
    );
    client.onNotification("belay/editEvent", showEditEvent);
    client.onNotification("belay/didChangeJournal", () => this.changeEmitter.fire());
    client.onDidChangeState(() => this.changeEmitter.fire());
    this.client = client;
    await client.start();
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    if (client?.isRunning()) await client.dispose();
  }

  async fetchPendingFiles(): Promise<PendingFile[]> {
    if (!this.client?.isRunning()) return [];
    return (await this.client.sendRequest<{ files: PendingFile[] }>("belay/pendingHunks", {})).files;
  }
}

/** Requests the plain-text hover of a line, and escapes it. */
async function fetchHover(
  client: lsp.LanguageClient,
  document: vscode.TextDocument,
  position: vscode.Position,
  token: vscode.CancellationToken,
): Promise<vscode.Hover | undefined> {
  const params = client.code2ProtocolConverter.asTextDocumentPositionParams(document, position);
  const hover = await client.sendRequest(lsp.HoverRequest.type, params, token);
  if (!hover) return undefined;
  const texts = [hover.contents].flat().map((content) => (typeof content === "string" ? content : content.value));
  return new vscode.Hover(new vscode.MarkdownString(escapeMarkdown(texts.join("\n"))));
}

function showEditEvent({ kind, uri, message }: EditEvent): void {
  const openFile = () => vscode.window.showTextDocument(vscode.Uri.parse(uri));
  showMessage(kind === "repaired" ? "info" : "warning", message, { "Open File": openFile });
}
