// Drives code-server, with the packaged extension installed, through Chromium.

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { type Browser, type Locator, type Page, chromium } from "playwright-core";
import { type Sandbox, getVariable } from "./sandbox.ts";

const TIMEOUT_MS = 30_000;
const STARTUP_TIMEOUT_MS = 130_000;
const USER_SETTINGS = {
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "typescript.validate.enable": false,
  "window.commandCenter": false,
  "window.title": "${activeEditorShort}",
  "workbench.colorTheme": "Default Dark Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
  "workbench.tree.enableStickyScroll": false,
};

export async function waitUntil(description: string, condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + TIMEOUT_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `timeout while waiting until ${description}`);
    await sleep(100);
  }
}

export class Editor {
  page!: Page;
  private server: ChildProcess | undefined;
  private browser: Browser | undefined;
  private readonly sandbox: Sandbox;
  private readonly dataDirectory: string;

  constructor(sandbox: Sandbox) {
    this.sandbox = sandbox;
    this.dataDirectory = path.join(sandbox.root, "editor");
  }

  /** Sets `belay.path` for the machine that runs the extension. */
  setExecutablePath(executable: string): void {
    this.writeSettings("Machine", { "belay.path": executable });
  }

  private writeSettings(scope: string, settings: object): void {
    fs.mkdirSync(path.join(this.dataDirectory, scope), { recursive: true });
    fs.writeFileSync(path.join(this.dataDirectory, scope, "settings.json"), JSON.stringify(settings));
  }

  async start(): Promise<void> {
    this.writeSettings("User", USER_SETTINGS);
    const password = randomUUID();
    const executable = getVariable("CODE_SERVER");
    const env = {
      ...this.sandbox.environment,
      // conda-forge's launcher runs the first `node` on the PATH, and works only with the version beside it.
      PATH: `${path.dirname(executable)}:${getVariable("PATH")}`,
      PASSWORD: password,
      // An empty gallery keeps code-server from contacting an extension marketplace.
      EXTENSIONS_GALLERY: "{}",
    };
    const args = ["--user-data-dir", this.dataDirectory, "--extensions-dir", path.join(this.dataDirectory, "extensions")];
    args.push("--disable-telemetry", "--disable-update-check");
    execFileSync(executable, [...args, "--install-extension", getVariable("EXTENSION_PATH")], { env, timeout: STARTUP_TIMEOUT_MS });

    args.push("--bind-addr", "127.0.0.1:0", "--disable-workspace-trust", "--disable-proxy");
    const server = spawn(executable, args, { env, detached: true, stdio: ["ignore", "pipe", "inherit"] });
    this.server = server;
    // The detached server does not receive the terminal's signals.
    for (const signal of ["SIGINT", "SIGTERM"]) {
      process.once(signal, () => {
        this.killServer();
        this.sandbox.remove();
        process.exit(1);
      });
    }
    let url: string | undefined;
    createInterface(server.stdout).on("line", (line) => (url ??= /listening on (http:\S+)/.exec(line)?.[1]));
    await waitUntil("code-server listens", () => url !== undefined);

    this.browser = await chromium.launch({
      executablePath: getVariable("CHROMIUM"),
      args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    this.page = await this.browser.newPage({ viewport: { width: 1280, height: 880 }, locale: "en-US", reducedMotion: "reduce" });
    this.page.setDefaultTimeout(TIMEOUT_MS);
    await this.page.request.post(`${url}login`, { form: { password } });
    await this.page.goto(`${url}?folder=${encodeURIComponent(this.sandbox.project)}`);
    await this.page.locator(".statusbar-item", { hasText: "belay" }).waitFor({ timeout: STARTUP_TIMEOUT_MS });
  }

  async stop(): Promise<void> {
    await this.browser?.close();
    this.killServer();
  }

  /** Kills the process group, which includes the extension host and `belay lsp`. */
  private killServer(): void {
    if (this.server?.pid && this.server.exitCode === null) process.kill(-this.server.pid, "SIGKILL");
    this.server = undefined;
  }

  async saveScreenshot(name: string): Promise<void> {
    await this.page.screenshot({ path: path.join(getVariable("SCREENSHOT_DIRECTORY"), `${name}.png`) });
  }

  async selectQuickPickItem(label: string): Promise<void> {
    await this.page.locator(".quick-input-list .monaco-list-row", { hasText: label }).first().click();
  }

  private async searchQuickOpen(query: string, label: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(query);
    await this.selectQuickPickItem(label);
  }

  runCommand(title: string): Promise<void> {
    return this.searchQuickOpen(`>${title}`, title);
  }

  async openFile(name: string): Promise<void> {
    await this.searchQuickOpen(path.join(this.sandbox.project, name), path.basename(name));
    await this.waitForTab(path.basename(name));
  }

  waitForTab(label: string | RegExp): Promise<void> {
    return this.page.locator(".tab.active .label-name", { hasText: label }).waitFor();
  }

  waitForStatus(text: string): Promise<void> {
    return this.page.locator(".statusbar-item", { hasText: text }).first().waitFor();
  }

  findView(title: string): Locator {
    return this.page.locator(".pane", { has: this.page.locator(".pane-header .title", { hasText: title }) });
  }

  /** Drags the top edge of a view to `y`. Only the rows that fit in a view are in the DOM. */
  async moveViewEdge(title: string, y: number): Promise<void> {
    const box = (await this.findView(title).boundingBox()) ?? assert.fail(`the view ${title} is hidden`);
    await this.page.mouse.move(box.x + 100, box.y);
    await this.page.mouse.down();
    await this.page.mouse.move(box.x + 100, y, { steps: 2 });
    await this.page.mouse.up();
  }

  findRow(viewTitle: string, text: string): Locator {
    return this.findView(viewTitle).locator(".monaco-list-row", { hasText: text }).first();
  }

  /** Clicks an action of a row or view, which appears only under the pointer. */
  async clickAction(parent: Locator, title: string): Promise<void> {
    await parent.hover();
    await parent.getByRole("button", { name: title }).click();
  }

  /** Clicks a button of the modal dialog, and returns the dialog's text. */
  async answerDialog(button: string): Promise<string> {
    const buttonLocator = this.page.getByRole("button", { name: button, exact: true });
    const dialog = this.page.locator(".monaco-dialog-box", { has: buttonLocator });
    const text = await dialog.innerText();
    await dialog.locator(buttonLocator).click();
    return text;
  }

  async waitForToast(severity: "info" | "warning" | "error", text: string | RegExp): Promise<Locator> {
    const toast = this.page.locator(".notification-toast", { hasText: text, has: this.page.locator(`.codicon-${severity}`) });
    await toast.waitFor();
    return toast;
  }
}
