// Formats prompts, file names and other untrusted text so that VS Code does not interpret them as markup.

const WORD_JOINER = "\u2060";

/** Disables the `[label](command:…)` links of notifications and the `$(icon)` syntax of labels, which have no escape. */
export function escapeLabel(text: string): string {
  return text.replace(/(?<=[\]$])\(/g, `${WORD_JOINER}(`);
}

/** Escapes all ASCII punctuation, since `MarkdownString.appendText` still turns URLs into links. */
export function escapeMarkdown(text: string): string {
  return text
    .replace(/[!-/:-@[-`{-~]/g, "\\$&")
    .replace(/^[ \t]+/gm, (indent) => "&nbsp;".repeat(indent.length))
    .replace(/\r\n?|\n/g, "  \n");
}

/** Returns a Markdown code block whose fence is longer than any run of backticks in `code`. */
export function formatCodeBlock(code: string, language: string): string {
  const fenceLength = (code.match(/`+/g) ?? []).reduce((length, run) => Math.max(length, run.length + 1), 3);
  const fence = "`".repeat(fenceLength);
  return `${fence}${language}\n${code}\n${fence}`;
}

export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns the first `limit` of `lines`, followed by the count of the others. */
export function truncateLines(lines: string[], limit: number): string[] {
  return lines.length > limit ? [...lines.slice(0, limit), `and ${lines.length - limit} more`] : lines;
}

/** Formats an RFC 3339 timestamp in the local time zone, without the date if that is today. */
export function formatTime(timestamp: string): string {
  const time = new Date(timestamp);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}
