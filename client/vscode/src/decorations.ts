// Marks pending hunks in an editor.

import * as vscode from "vscode";
import type { PendingHunk } from "./server";
import { formatCodeBlock, formatCount, truncateLines } from "./text";

const MAX_HOVER_LINES = 200;

/** Returns the lines of `hunk` without the last line terminator. For a deletion, that is the following line. */
export function getHunkLines({ range: { start, end } }: PendingHunk): vscode.Range {
  const lastLine = end.character === 0 ? Math.max(start.line, end.line - 1) : end.line;
  return new vscode.Range(start.line, 0, lastLine, Number.MAX_SAFE_INTEGER);
}

export class HunkDecorations {
  private readonly addedType = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.insertedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.addedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  private readonly removedType = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    borderStyle: "solid",
    borderWidth: "1px 0 0 0",
    borderColor: new vscode.ThemeColor("editorGutter.deletedBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.deletedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
    after: { color: new vscode.ThemeColor("editorCodeLens.foreground"), fontStyle: "italic", margin: "0 0 0 2em" },
  });

  /** Highlights the added lines, and draws a rule where lines were removed. Its hover shows those lines. */
  decorateEditor(editor: vscode.TextEditor, hunks: PendingHunk[]): void {
    const additions = hunks.filter(({ range: { start, end } }) => start.line !== end.line || start.character !== end.character);
    const removals = hunks.filter(({ removedLines }) => removedLines.length > 0).map(({ range, removedLines }) => {
      const diff = truncateLines(removedLines.map((line) => `-${line}`), MAX_HOVER_LINES).join("\n");
      return {
        range: editor.document.lineAt(Math.min(range.start.line, editor.document.lineCount - 1)).range,
        hoverMessage: new vscode.MarkdownString(formatCodeBlock(diff, "diff")),
        renderOptions: { after: { contentText: `${formatCount(removedLines.length, "line")} removed` } },
      };
    });
    editor.setDecorations(this.addedType, additions.map((hunk) => editor.document.validateRange(getHunkLines(hunk))));
    editor.setDecorations(this.removedType, removals);
  }

  dispose(): void {
    this.addedType.dispose();
    this.removedType.dispose();
  }
}
