// One editor session on a clone of this repository. The tests run in order, and each builds on the previous state.

import assert from "node:assert/strict";
import * as path from "node:path";
import { after, afterEach, before, test } from "node:test";
import { Editor, waitUntil } from "./editor.ts";
import { Sandbox, getVariable } from "./sandbox.ts";

const SOURCE_FILE = "client/vscode/src/text.ts";
const MARKUP_PROMPT = "See [this](command:workbench.action.reloadWindow) **now** <b>$(zap)</b> https://example.com";
const MARKUP_FILE = "-[a](command:b) $(zap) #1?%41.json";
const SOURCE_PROMPT = "Format large counts with separators";

const sandbox = new Sandbox();
const editor = new Editor(sandbox);
const originalCommit = sandbox.runProgram("git", ["rev-parse", "HEAD"]).trim();
const originalIgnoreFile = sandbox.readFile(".gitignore");

const findTurn = (prompt: string) => editor.findRow("Turns", prompt);
const findLine = (text: string) => editor.page.locator(".editor-instance .view-line", { hasText: text }).first();
const findLens = (title: string) => editor.page.locator(".codelens-decoration a", { hasText: title }).filter({ visible: true });
const waitForPendingCount = (count: number) => editor.waitForStatus(`belay: ${count} pending`);

async function redoLastUndo(): Promise<void> {
  await editor.runCommand("belay: Redo the Last Undo");
  await editor.answerDialog("Redo");
}

before(async () => {
  // If the extension used this setting, it would report another missing executable, and never start.
  sandbox.writeFile(".vscode/settings.json", JSON.stringify({ "belay.path": path.join(sandbox.project, "program") }));
  editor.setExecutablePath(path.join(sandbox.root, "absent"));
  await editor.start();
});

afterEach(async (context) => {
  await editor.saveScreenshot(context.name);
  await editor.page.keyboard.press("Escape");
  await editor.runCommand("Notifications: Clear All Notifications");
});

after(async () => {
  await editor.stop();
  sandbox.remove();
});

test("activate_explains_installation_when_belay_is_missing", async () => {
  await editor.waitForToast("error", /absent" was not found.*cargo install/);
  await editor.page.locator(".statusbar-item", { hasText: "belay: not installed" }).click();
  await editor.page.locator(".welcome-view", { hasText: "cargo install --path" }).waitFor();
});

test("activate_offers_watch_and_ignores_workspace_path_setting", async () => {
  editor.setExecutablePath(path.join(getVariable("BELAY_BIN_DIRECTORY"), "belay"));
  await editor.waitForStatus("belay: not watching");
  await editor.page.getByRole("button", { name: "Watch This Directory" }).click();
  await editor.page.locator(".welcome-view", { hasText: "No agent has changed a file" }).waitFor();
  assert.equal(sandbox.runBelay("status").workspaces[0].root, sandbox.project);
});

test("turns_view_lists_new_turns", async () => {
  await editor.moveViewEdge("File History", 690);
  await editor.moveViewEdge("Pending Review", 380);
  await sandbox.runEditTurn("Ignore log files", ".gitignore", (text) => `${text}*.log\n`);
  await sandbox.runEditTurn("Ignore only debug logs", ".gitignore", (text) => text.replace("*.log", "debug.log"));
  await sandbox.runShellTurn("Remove the Homebrew formula", "rm packaging/homebrew/belay.rb");
  await sandbox.runShellTurn("Rename the license file", "mv LICENSE LICENSE.txt");
  await sandbox.runEditTurn(MARKUP_PROMPT, MARKUP_FILE, () => '{ "markup": true }\n');
  await sandbox.runEditTurn("Add a security policy", "SECURITY.md", () => "# Security\n\nReport issues privately.\n");
  await sandbox.runEditTurn("Link the security policy", "README.md", (text) => `${text}\nSee SECURITY.md.\n`);
  await sandbox.runShellTurn("Add editor settings", "echo 'root = true' > .editorconfig; echo 26 > .node-version");
  await sandbox.runEditTurn("Write a release checklist", "RELEASING.md", () => "1. Tag the commit.\n");
  await sandbox.runEditTurn(SOURCE_PROMPT, SOURCE_FILE, (text) =>
    text
      .replace("  return `${count} ", "  const digits = count.toLocaleString();\n  return `${digits} ")
      .replace("and ${lines.length - limit} more", "and ${(lines.length - limit).toLocaleString()} more"),
  );
  await findTurn(SOURCE_PROMPT).waitFor();
  const prompts = await editor.findView("Turns").locator(".label-name").allInnerTexts();
  assert.equal(prompts.length, 10);
  assert.deepEqual([prompts[0], prompts[5], prompts[9]], [SOURCE_PROMPT, MARKUP_PROMPT, "Ignore log files"]);
  await waitForPendingCount(sandbox.countPendingHunks());
});

test("turn_file_opens_native_diff", async () => {
  for (const [prompt, file, side, text] of [
    ["Remove the Homebrew", "belay.rb", "original", "class Belay"],
    ["Rename the license", "LICENSE.txt", "modified", "MIT"],
    ["See [this]", MARKUP_FILE, "modified", '"markup"'],
    [SOURCE_PROMPT, "text.ts", "modified", "const digits"],
  ] as const) {
    await findTurn(prompt).click();
    await findTurn(file).click();
    await editor.waitForTab(`${file} (turn`);
    await editor.page.locator(`.monaco-diff-editor .editor.${side} .view-line`, { hasText: text }).first().waitFor({ state: "attached" });
    await findTurn(prompt).click();
  }
});

test("hunks_are_marked_and_navigable", async () => {
  await editor.openFile(SOURCE_FILE);
  const hunks = sandbox.runBelay("review").files.find((file: { path: string }) => file.path === SOURCE_FILE).hunks;
  for (const [direction, index] of [["Next", 0], ["Next", 1], ["Previous", 0]] as const) {
    await editor.runCommand(`belay: Go to ${direction} Pending Hunk`);
    await editor.waitForStatus(`Ln ${hunks[index].start_line},`);
  }
  await waitUntil("both hunks have a Keep lens", async () => (await findLens("Keep").count()) === 2);
  await findLine("const digits").hover({ position: { x: 90, y: 8 } });
  const hover = editor.page.locator(".monaco-hover", { hasText: SOURCE_PROMPT });
  await hover.getByText("return `${count}").waitFor();
});

test("hover_shows_prompt_as_text", async () => {
  await editor.findRow("Pending Review", MARKUP_FILE).click();
  await findLine('"markup"').hover({ position: { x: 50, y: 8 } });
  const hover = editor.page.locator(".monaco-hover", { hasText: MARKUP_PROMPT });
  await hover.waitFor();
  assert.equal(await hover.locator(".hover-contents").locator("a, b, strong, .codicon").count(), 0);
});

test("undo_is_refused_when_buffer_is_unsaved", async () => {
  await editor.openFile(SOURCE_FILE);
  const savedText = sandbox.readFile(SOURCE_FILE);
  await editor.page.keyboard.press("Control+Home");
  await editor.page.keyboard.type("// unsaved\n");
  await editor.clickAction(findTurn(SOURCE_PROMPT), "Undo Turn");
  await editor.waitForToast("error", `unsaved changes in ${SOURCE_FILE}`);
  await editor.runCommand("Notifications: Clear All Notifications");
  await editor.clickAction(editor.findRow("Pending Review", "text.ts"), "Undo File's Hunks");
  await editor.waitForToast("error", `unsaved changes in ${SOURCE_FILE}`);
  assert.equal(sandbox.readFile(SOURCE_FILE), savedText);
  await editor.runCommand("File: Revert File");
  await findLine("// unsaved").waitFor({ state: "detached" });
});

test("lenses_keep_and_undo_hunks", async () => {
  const pendingCount = sandbox.countPendingHunks();
  await editor.runCommand("belay: Go to Next Pending Hunk");
  await findLens("Keep").first().click();
  await waitForPendingCount(pendingCount - 1);
  await waitUntil("one Undo lens remains", async () => (await findLens("Undo").count()) === 1);
  await findLens("Undo").click();
  await waitForPendingCount(pendingCount - 2);
  await findLine("${lines.length - limit} more").waitFor();
  assert.match(sandbox.readFile(SOURCE_FILE), /const digits[^]*and \$\{lines.length - limit\} more/);
});

test("undo_offers_conflict_choices", async () => {
  await editor.clickAction(findTurn("Ignore log files"), "Undo Turn");
  assert.match(await editor.answerDialog("Undo Later Turns Too"), /\.gitignore:\d+, by claude in turn/);
  assert.match(await editor.answerDialog("Undo"), /Ignore only debug logs/);
  await editor.waitForToast("info", "changed .gitignore");
  assert.equal(sandbox.readFile(".gitignore"), originalIgnoreFile);
  await redoLastUndo();
  await waitUntil("both turns are redone", () => sandbox.readFile(".gitignore").endsWith("debug.log\n"));
});

test("undo_reports_incomplete_result_as_error", async () => {
  await editor.clickAction(findTurn("Ignore log files"), "Undo Turn");
  await editor.answerDialog("Write Conflict Markers");
  await editor.answerDialog("Undo");
  await editor.waitForToast("error", /incomplete.*\.gitignore/);
  assert.match(sandbox.readFile(".gitignore"), /<<<<<<</);
  await redoLastUndo();
  await waitUntil("the markers are removed", () => sandbox.readFile(".gitignore").endsWith("debug.log\n"));
});

test("rewind_reverts_later_turns", async () => {
  await editor.clickAction(findTurn("Add editor settings"), "Rewind");
  await editor.answerDialog("Cancel");
  assert.ok(sandbox.hasFile(".editorconfig"));
  await editor.clickAction(findTurn("Add editor settings"), "Rewind");
  assert.match(await editor.answerDialog("Rewind"), /delete RELEASING\.md/);
  await editor.page.locator(".notification-toast", { hasText: "changed .editorconfig" }).waitFor();
  assert.deepEqual([".editorconfig", "RELEASING.md", "SECURITY.md"].map((name) => sandbox.hasFile(name)), [false, false, true]);
  await redoLastUndo();
  await waitUntil("the turns are redone", () => sandbox.hasFile("RELEASING.md"));
});

test("commit_creates_one_commit_for_each_turn", async () => {
  await editor.clickAction(editor.findRow("Pending Review", ".editorconfig"), "Keep File's Hunks");
  await editor.findRow("Pending Review", ".editorconfig").waitFor({ state: "detached" });
  await editor.clickAction(editor.findView("Pending Review"), "Keep All Hunks");
  await editor.findView("Pending Review").getByText("Nothing to review").waitFor();
  assert.equal(sandbox.countPendingHunks(), 0);

  await editor.clickAction(findTurn("Ignore log files"), "Commit Turn");
  await editor.answerDialog("Commit");
  await editor.waitForToast("info", "created 1 commit");
  await editor.runCommand("belay: Commit Turns");
  await editor.selectQuickPickItem("One commit for each turn");
  assert.match(await editor.answerDialog("Commit"), /Add editor settings \(2 files\)/);
  await editor.page.locator(".notification-toast", { hasText: "created 9 commits" }).waitFor();
  const subjects = sandbox.runProgram("git", ["log", "--format=%s", `${originalCommit}..`]).trim().split("\n");
  assert.deepEqual([subjects.length, subjects[0], subjects[9]], [10, SOURCE_PROMPT, "Ignore log files"]);
  assert.equal(sandbox.runProgram("git", ["status", "--short"]), "?? .vscode/\n");
});

test("history_restores_version", async () => {
  await editor.openFile("README.md");
  await editor.findRow("File History", "Link the security policy").waitFor();
  await editor.clickAction(editor.findRow("File History", "first recorded version"), "Restore");
  await editor.answerDialog("Restore");
  await editor.waitForToast("warning", "changed README.md");
  assert.equal(sandbox.readFile("README.md"), sandbox.runProgram("git", ["show", `${originalCommit}:README.md`]));
});

test("history_restores_deleted_file", async () => {
  for (const title of ["Turns", "Pending Review", "File History", "Deleted Files"]) {
    await editor.findView(title).locator(".pane-header .title").click();
  }
  await editor.clickAction(editor.findRow("Deleted Files", "belay.rb"), "Restore");
  await editor.answerDialog("Restore");
  await editor.waitForToast("warning", "changed packaging/homebrew/belay.rb");
  assert.match(sandbox.readFile("packaging/homebrew/belay.rb"), /class Belay/);
});

test("refused_edit_shows_one_toast_as_text", async () => {
  assert.equal(sandbox.runBelay("replace", "--", MARKUP_FILE, "absent text", "new text").ok, false);
  const toast = await editor.waitForToast("warning", /command:b.*refused/);
  assert.equal(await toast.locator(".notification-list-item-message a").count(), 0);
});

test("repaired_edit_shows_toast", async () => {
  const edit = { old_string: "Report  issues   privately.", new_string: "Report issues by mail." };
  sandbox.sendHook("RepairEdit", { tool_name: "Edit", tool_input: { file_path: path.join(sandbox.project, "SECURITY.md"), ...edit } });
  await editor.waitForToast("info", /SECURITY\.md.*repaired/);
});

test("reverted_edit_shows_toast", async () => {
  const savedText = sandbox.readFile(SOURCE_FILE);
  await sandbox.runEditTurn("Shorten the file", SOURCE_FILE, () => "// ... rest of the code unchanged ...\n");
  await editor.waitForToast("warning", "rolled back");
  assert.equal(sandbox.readFile(SOURCE_FILE), savedText);
});

test("save_during_agent_command_is_attributed_to_user", async () => {
  await editor.openFile("RELEASING.md");
  await sandbox.runTurn("Run the build", "Bash", { command: "make" }, async () => {
    sandbox.writeFile("build.txt", "output\n");
    await editor.page.keyboard.type("Mine. ");
    await editor.page.keyboard.press("Control+s");
    await waitUntil("the save is the user's", () => {
      const [change] = sandbox.runBelay("log", "RELEASING.md").changes;
      return sandbox.readFile("RELEASING.md").includes("Mine.") && change.turn === null && change.kind !== "redo";
    });
  });
  assert.deepEqual(sandbox.runBelay("log", "--turns").turns[0].files.map((file: { path: string }) => file.path), ["build.txt"]);
});
