// The status bar item.

import * as vscode from "vscode";
import { formatCount } from "./text";

/** The state of the connection. The manifest reads it as the context key `belay.state`. */
export type State = "starting" | "empty" | "missing" | "failed" | "unwatched" | "ready";

const STATE_LABELS = {
  starting: undefined,
  empty: undefined,
  missing: "$(warning) belay: not installed",
  failed: "$(error) belay: failed",
  unwatched: "$(eye-closed) belay: not watching",
  ready: "$(check) belay",
};

export function updateStatusItem(item: vscode.StatusBarItem, state: State, pendingCount: number): void {
  const label = STATE_LABELS[state];
  if (!label) return item.hide();
  const hasPendingHunks = state === "ready" && pendingCount > 0;
  item.name = "belay";
  item.text = hasPendingHunks ? `$(diff) belay: ${pendingCount} pending` : label;
  item.tooltip = hasPendingHunks ? `${formatCount(pendingCount, "hunk")} to review. Click for the next one.` : "Open belay";
  item.command = hasPendingHunks ? "belay.review.next" : "workbench.view.extension.belay";
  item.show();
}
