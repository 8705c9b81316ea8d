// All notifications and dialogs. Each function escapes its text.

import * as vscode from "vscode";
import { escapeLabel } from "./text";

/** The most lines that a message lists of one kind. */
export const MAX_LISTED_LINES = 10;
const SHOW_FUNCTIONS = {
  info: vscode.window.showInformationMessage,
  warning: vscode.window.showWarningMessage,
  error: vscode.window.showErrorMessage,
};

/** Shows a notification. `actions` maps the title of each button to its callback. */
export function showMessage(
  severity: keyof typeof SHOW_FUNCTIONS,
  text: string,
  actions: Record<string, () => unknown> = {},
): void {
  const message = escapeLabel(text.startsWith("belay") ? text : `belay: ${text}`);
  void SHOW_FUNCTIONS[severity](message, ...Object.keys(actions)).then(
    (title) => reportErrors(() => title && actions[title]?.()),
  );
}

/** Shows a modal dialog, and returns the selected choice, or `undefined` if it is canceled. */
export async function askChoice(question: string, details: string[], choices: string[]): Promise<string | undefined> {
  const options = { modal: true, detail: escapeLabel(details.join("\n")) };
  return vscode.window.showWarningMessage(escapeLabel(question), options, ...choices);
}

export function formatError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs `action` and shows its error. VS Code would show an uncaught error without escaping it. */
export async function reportErrors(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    showMessage("error", formatError(error));
  }
}

/** Registers the command `belay.<name>`, and shows its errors. */
export function registerCommand<A extends unknown[]>(name: string, handler: (...args: A) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`belay.${name}`, (...args: A) => reportErrors(() => handler(...args)));
}
