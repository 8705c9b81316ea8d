// The tree view that all of the extension's views share.

import * as path from "node:path";
import * as vscode from "vscode";
import { formatError, registerCommand } from "./messages";
import { listDirectories } from "./workspace";

const PAGE_SIZE = 50;

export interface TreeNode extends vscode.TreeItem {
  children?: TreeNode[];
}

/** Loads its nodes before it replaces the displayed ones, because VS Code cannot run a row's action during a reload. */
export class TreeView implements vscode.TreeDataProvider<TreeNode> {
  private readonly changeEmitter = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changeEmitter.event;
  readonly view: vscode.TreeView<TreeNode>;
  /** The number of entries to request from `belay log`. */
  limit = PAGE_SIZE;
  private roots: TreeNode[] = [];
  private rootsJson = "[]";
  private isStale = false;
  private pendingLoad: Promise<void> | undefined;
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly name: string,
    private readonly listRoots: (tree: TreeView) => TreeNode[] | Promise<TreeNode[]>,
  ) {
    this.view = vscode.window.createTreeView(`belay.${name}`, { treeDataProvider: this });
    this.subscriptions = vscode.Disposable.from(
      this.view,
      this.changeEmitter,
      this.view.onDidChangeVisibility(() => this.startLoad()),
      registerCommand(`${name}.showMore`, () => {
        this.limit *= 2;
        this.refresh();
      }),
    );
  }

  getTreeItem(node: TreeNode): TreeNode {
    return node;
  }

  async getChildren(parent?: TreeNode): Promise<TreeNode[]> {
    // An empty view would show its welcome text during the load.
    if (this.roots.length === 0) await this.pendingLoad;
    return parent ? (parent.children ?? []) : this.roots;
  }

  /** Reloads the nodes, as soon as the view is visible and no other load runs. */
  refresh(): void {
    this.isStale = true;
    this.startLoad();
  }

  private startLoad(): void {
    if (!this.isStale || !this.view.visible || this.pendingLoad) return;
    this.isStale = false;
    this.pendingLoad = this.loadRoots().finally(() => {
      this.pendingLoad = undefined;
      this.startLoad();
    });
  }

  private async loadRoots(): Promise<void> {
    const roots = await listNodesOrError(() => this.listRoots(this));
    const rootsJson = JSON.stringify(roots);
    if (rootsJson === this.rootsJson) return;
    this.roots = roots;
    this.rootsJson = rootsJson;
    this.changeEmitter.fire();
  }

  /** Returns the nodes that follow a log's entries: its warnings, and "Show more" if it is truncated. */
  buildFooter({ more, warnings }: { more: boolean; warnings: string[] }): TreeNode[] {
    const command = { command: `belay.${this.name}.showMore`, title: "Show more" };
    const warningNodes = warnings.map((warning) => buildMessageNode(warning, "warning"));
    return more ? [...warningNodes, { ...buildMessageNode(command.title, "ellipsis"), command }] : warningNodes;
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

/** Returns an error as a node, since the welcome text of an empty view would hide the failure. */
async function listNodesOrError(listNodes: () => TreeNode[] | Promise<TreeNode[]>): Promise<TreeNode[]> {
  try {
    return await listNodes();
  } catch (error) {
    return [buildMessageNode(formatError(error), "error")];
  }
}

export function buildMessageNode(message: string, icon: string): TreeNode {
  return { label: message, tooltip: message, iconPath: new vscode.ThemeIcon(icon) };
}

/** Builds a node with the file's icon and name. Its description is the parent directory and `details`. */
export function buildFileNode(absolutePath: string, details: string): TreeNode {
  const resourceUri = vscode.Uri.file(absolutePath);
  const relativePath = vscode.workspace.asRelativePath(resourceUri);
  const parent = path.dirname(relativePath);
  return {
    label: path.basename(absolutePath),
    description: parent === "." ? details : `${parent} · ${details}`,
    tooltip: `${relativePath} · ${details}`,
    iconPath: vscode.ThemeIcon.File,
    resourceUri,
  };
}

/** Lists the nodes of the only workspace directory, or else one parent node for each directory. */
export async function groupByDirectory(listNodes: (directory: string) => Promise<TreeNode[]>): Promise<TreeNode[]> {
  const directories = listDirectories();
  if (directories.length === 1 && directories[0]) return listNodes(directories[0]);
  const buildDirectoryNode = async (directory: string) => ({
    id: directory,
    label: path.basename(directory),
    collapsibleState: vscode.TreeItemCollapsibleState.Expanded,
    children: await listNodesOrError(() => listNodes(directory)),
  });
  return Promise.all(directories.map(buildDirectoryNode));
}
