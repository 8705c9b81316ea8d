// The Turns view and its commands.

import * as vscode from "vscode";
import { runBelay } from "./cli";
import { commitAllTurns, commitTurns } from "./commit";
import { registerCommand } from "./messages";
import type { ChangedFile, Turn, TurnsResponse } from "./responses";
import { formatCount, formatTime } from "./text";
import { type TreeNode, TreeView, buildFileNode, buildMessageNode, groupByDirectory } from "./tree";
import { buildDiffCommand } from "./versions";
import { resolvePath, selectDirectory } from "./workspace";
import { runWriteCommand } from "./writes";

interface TurnNode extends TreeNode {
  directory: string;
  turn: number;
}

interface TurnFileNode extends TurnNode {
  path: string;
}

export function createTurnsView(isConnected: () => boolean): TreeView {
  return new TreeView("turns", (tree) => (isConnected() ? groupByDirectory((directory) => listTurns(tree, directory)) : []));
}

async function listTurns(tree: TreeView, directory: string): Promise<TreeNode[]> {
  const response = await runBelay<TurnsResponse>(directory, "log", "--turns", `--limit=${tree.limit}`);
  return [...response.turns.map((turn) => buildTurnNode(directory, turn)), ...tree.buildFooter(response)];
}

function buildTurnNode(directory: string, { turn, prompt, author, time, files, more_files }: Turn): TurnNode {
  const label = prompt || `Turn ${turn}`;
  const details = `${more_files ? "over " : ""}${formatCount(files.length, "file")} · ${author} · ${formatTime(time)}`;
  return {
    id: `${directory}\0${turn}`,
    label,
    description: details,
    tooltip: `${label}\nturn ${turn} · ${details}`,
    iconPath: new vscode.ThemeIcon("comment"),
    contextValue: "belay.turn",
    collapsibleState: vscode.TreeItemCollapsibleState.Collapsed,
    directory,
    turn,
    children: [
      ...files.map((file) => buildTurnFileNode(directory, turn, file)),
      ...(more_files ? [buildMessageNode(`Run "belay diff ${turn}" for the other files`, "ellipsis")] : []),
    ],
  };
}

function buildTurnFileNode(directory: string, turn: number, file: ChangedFile): TurnFileNode {
  const path = resolvePath(directory, file.path);
  const node = buildFileNode(path, file.moved_from ? `renamed from ${file.moved_from}` : file.action);
  const command = buildDiffCommand({ directory, id: turn, unit: "turn", file });
  const fields = file.kind === "folder" ? { iconPath: vscode.ThemeIcon.Folder } : { command };
  return { ...node, ...fields, contextValue: "belay.turnFile", directory, turn, path };
}

export function registerTurnCommands(): vscode.Disposable {
  return vscode.Disposable.from(
    registerCommand("turns.undo", ({ directory, turn }: TurnNode) =>
      runWriteCommand({ directory, name: "undo", args: [`${turn}`], question: `Undo turn ${turn}?` }),
    ),
    registerCommand("turns.undoFile", ({ directory, turn, path }: TurnFileNode) => {
      const args = [`${turn}`, `--only=${path}`];
      return runWriteCommand({ directory, name: "undo", args, question: `Undo one file of turn ${turn}?` });
    }),
    registerCommand("turns.rewind", ({ directory, turn }: TurnNode) => {
      const question = `Undo turn ${turn} and all later turns?`;
      return runWriteCommand({ directory, name: "rewind", args: [`${turn}`], question });
    }),
    registerCommand("turns.redo", async () => {
      const directory = await selectDirectory();
      if (directory) await runWriteCommand({ directory, name: "redo", args: [], question: "Redo the last undo?" });
    }),
    registerCommand("turns.commit", ({ directory, turn }: TurnNode) => commitTurns(directory, [`${turn}`])),
    registerCommand("turns.commitAll", commitAllTurns),
  );
}
