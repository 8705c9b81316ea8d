// A temporary clone of this repository with its own HOME and daemon, and a scripted agent that edits it.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";

export function getVariable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set: start the tests with tests/vscode/run`);
}

export class Sandbox {
  readonly root = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), "belay-vscode-")));
  readonly project = path.join(this.root, "belay");
  readonly environment = {
    HOME: path.join(this.root, "home"),
    BELAY_HOME: path.join(this.root, "state"),
    PATH: `${getVariable("BELAY_BIN_DIRECTORY")}:${getVariable("PATH")}`,
  };

  constructor() {
    fs.mkdirSync(this.environment.HOME);
    execFileSync("git", ["clone", "--quiet", path.join(import.meta.dirname, "../.."), this.project]);
    this.runProgram("git", ["config", "user.name", "Test"]);
    this.runProgram("git", ["config", "user.email", "test@example.com"]);
  }

  runProgram(program: string, args: string[], input = ""): string {
    return execFileSync(program, args, { cwd: this.project, env: this.environment, input, encoding: "utf8" });
  }

  /** Returns the JSON of a command, whatever its exit status. */
  runBelay(command: string, ...args: string[]) {
    const options = { cwd: this.project, env: this.environment, encoding: "utf8" } as const;
    return JSON.parse(spawnSync("belay", [command, "--json", ...args], options).stdout);
  }

  countPendingHunks(): number {
    return this.runBelay("review").files.flatMap((file: { hunks: unknown[] }) => file.hunks).length;
  }

  hasFile(name: string): boolean {
    return fs.existsSync(path.join(this.project, name));
  }

  readFile(name: string): string {
    return fs.readFileSync(path.join(this.project, name), "utf8");
  }

  writeFile(name: string, text: string): void {
    fs.mkdirSync(path.dirname(path.join(this.project, name)), { recursive: true });
    fs.writeFileSync(path.join(this.project, name), text);
  }

  sendHook(event: string, fields: object = {}): void {
    const payload = { session_id: "session", cwd: this.project, hook_event_name: event, ...fields };
    this.runProgram("belay", ["hook", "claude"], JSON.stringify(payload));
  }

  /** Runs a turn with one tool call. `effect` does what the tool would do. */
  async runTurn(prompt: string, tool: string, input: object, effect: () => unknown): Promise<void> {
    const call = { tool_name: tool, tool_use_id: randomUUID(), tool_input: input };
    this.sendHook("UserPromptSubmit", { prompt_id: randomUUID(), prompt });
    this.sendHook("PreToolUse", call);
    await effect();
    this.sendHook("PostToolUse", call);
    this.sendHook("Stop");
  }

  runShellTurn(prompt: string, command: string): Promise<void> {
    return this.runTurn(prompt, "Bash", { command }, () => this.runProgram("sh", ["-c", command]));
  }

  /** Runs a turn that writes `name`. `transform` receives its old text, which is empty for a new file. */
  runEditTurn(prompt: string, name: string, transform: (text: string) => string): Promise<void> {
    const oldText = this.hasFile(name) ? this.readFile(name) : "";
    const content = transform(oldText);
    assert.notEqual(content, oldText, `the turn "${prompt}" must change ${name}`);
    return this.runTurn(prompt, "Write", { file_path: path.join(this.project, name), content }, () => this.writeFile(name, content));
  }

  remove(): void {
    this.runProgram("belay", ["daemon", "stop"]);
    fs.rmSync(this.root, { recursive: true, maxRetries: 5 });
  }
}
