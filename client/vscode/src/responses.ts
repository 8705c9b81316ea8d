// The used fields of the output of `belay … --json`. Paths are relative to the command's working directory.

export interface ChangedFile {
  path: string;
  action: "found" | "created" | "modified" | "deleted" | "moved";
  kind: "file" | "symlink" | "folder" | "absent";
  content_hash: string | null;
  moved_from: string | null;
}

interface LogEntry {
  prompt: string | null;
  author: string;
  time: string;
  files: ChangedFile[];
  more_files: boolean;
}

export interface Turn extends LogEntry {
  turn: number;
}

export interface Change extends LogEntry {
  change: number;
  kind: string;
  label: string | null;
}

export interface TurnsResponse {
  turns: Turn[];
  more: boolean;
  warnings: string[];
}

export interface LogResponse {
  changes: Change[];
  more: boolean;
  warnings: string[];
}

export type ShowResponse = { warnings: string[] } & ({ content: string } | { content_hex: string });

export interface StatusResponse {
  workspaces: { current: boolean }[];
}

export interface WriteResponse {
  files: ChangedFile[];
  targets: number[];
  notes: string[];
  warnings: string[];
  incomplete: { path: string; reason: string }[];
}

export interface Conflict {
  path: string;
  start_line: number;
  end_line: number;
  turn: number | null;
  author: string;
}

export interface ErrorResponse {
  error_code: string;
  message: string;
  path: string | null;
  suggestion: string | null;
  details: { conflicts?: Conflict[] };
}

export interface CommitResponse {
  commits: { subject: string; turns: number[]; files: string[] }[];
  warnings: string[];
}
