// Runs the `belay` executable, never through a shell.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import type { ErrorResponse } from "./responses";

const MAX_OUTPUT_BYTES = 256 << 20;
/** `belay lsp` does not notify the user of this author's changes. */
const EDITOR_AUTHOR = "editor";

export class MissingExecutableError extends Error {
  constructor(executable: string) {
    super(
      `the executable "${executable}" was not found. To install it, run "cargo install --path . --locked" in a ` +
        "checkout of belay. If it is installed outside the PATH, set belay.path.",
    );
  }
}

export class CommandError extends Error {
  constructor(readonly response: ErrorResponse) {
    const cause = response.path ? `${response.path}: ${response.message}` : response.message;
    super(response.suggestion ? `${cause}. ${response.suggestion}` : cause);
  }
}

/** Returns the executable's path or name. The setting's scope is `machine`, so a workspace cannot set it. */
export function getExecutable(): string {
  const setting = vscode.workspace.getConfiguration("belay").get<string>("path");
  // A relative path would select a file of the workspace.
  if (setting && !path.isAbsolute(setting)) {
    throw new Error(`belay.path must be an absolute path, but is "${setting}"`);
  }
  return setting || "belay";
}

/** Runs `belay COMMAND --json ARGS…` in `directory`. An incomplete write (status 4) is a response, not an error. */
export function runBelay<T>(directory: string, command: string, ...args: string[]): Promise<T> {
  return new Promise((resolve, reject) => {
    const executable = getExecutable();
    const env = { ...process.env, BELAY_AUTHOR: EDITOR_AUTHOR };
    const options = { cwd: directory, env, maxBuffer: MAX_OUTPUT_BYTES };
    const child = execFile(executable, [command, "--json", ...args], options, (error, stdout, stderr) => {
      // A missing working directory causes ENOENT too.
      if (error?.code === "ENOENT") {
        const missingDirectoryError = new Error(`the directory ${directory} does not exist`);
        return reject(existsSync(directory) ? new MissingExecutableError(executable) : missingDirectoryError);
      }
      try {
        const response = JSON.parse(stdout);
        return response.ok ? resolve(response) : reject(new CommandError(response));
      } catch {
        reject(new Error(`belay ${command} failed: ${stderr.trim() || error?.message || "its output is not JSON"}`));
      }
    });
    child.stdin?.end();
  });
}
