// Reports pi's prompts and tool calls to belay. `belay setup pi` writes this file, and `--remove` deletes it.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

type Options = {
  program: string;
  env: Record<string, string>;
  /** Limits this copy to the subdirectories of `project`, where pi reads no project extensions. */
  subdirectories?: { project: string; userExtension: string };
};

const belay: Options = { program: "belay", env: {} };

const WRITING_TOOLS = /^(edit|write|bash|mcp__.*)$/;
const COMMAND_PREFIX = /^\s*belay /;

type HookOutput = { additionalContext?: string; permissionDecisionReason?: string; updatedInput?: { edits: unknown }; commandOutput?: string };
type ToolEvent = { toolName: string; toolCallId: string; input: object; isError?: boolean };

/** Runs `belay hook` for `event` and returns its output. Never rejects, so a failure cannot block the agent. */
function runHook(event: string, context: ExtensionContext, fields: object = {}): Promise<HookOutput | undefined> {
  return new Promise<HookOutput | undefined>((resolve, reject) => {
    const options = { env: { ...process.env, ...belay.env }, timeout: 10_000 };
    const child = execFile(belay.program, ["hook", "pi"], options, (_error, stdout) => {
      try {
        resolve(JSON.parse(stdout).hookSpecificOutput);
      } catch (error) {
        reject(error);
      }
    });
    const session = { cwd: context.cwd, session_id: context.sessionManager.getSessionId() };
    child.stdin?.on("error", () => undefined).end(JSON.stringify({ hook_event_name: event, ...session, ...fields }));
  }).catch(() => undefined);
}

/** Returns the payload fields of a call. pi's file tools drop a leading `@` from a path and expand `~`. */
function describeCall({ toolName, toolCallId, input, isError }: ToolEvent): object {
  const path =
    "path" in input && typeof input.path === "string"
      ? input.path.replace(/^@/, "").replace(/^~(?=\/)/, homedir)
      : undefined;
  return { tool_name: toolName, tool_use_id: toolCallId, tool_input: { ...input, path }, is_error: isError };
}

/** Returns whether this copy of the extension reports the session. The copy of `setup --user` takes precedence. */
function isActive(): boolean {
  if (!belay.subdirectories) return true;
  const { project, userExtension } = belay.subdirectories;
  return process.cwd().startsWith(`${project}/`) && ![userExtension, ".pi/extensions/belay.ts"].some(existsSync);
}

/** Runs `prompt` if it is a belay command, and shows its output. Returns whether it was one. */
async function answerCommand(prompt: string, context: ExtensionContext): Promise<boolean> {
  if (!COMMAND_PREFIX.test(prompt)) return false;
  const output = (await runHook("UserPromptSubmit", context, { prompt, is_command_query: true }))?.commandOutput;
  if (!output) return false;
  if (context.hasUI) context.ui.notify(output, "info");
  else console.error(output);
  return true;
}

export default function registerHooks(pi: ExtensionAPI): void {
  if (!isActive()) return;

  const injectedPrompts = new Set<string>();
  const openCallIds = new Set<string>();

  pi.registerCommand("belay", {
    description: "undo, redo, rewind, diff or log",
    handler: async (commandArguments, context) => {
      if (await answerCommand(`belay ${commandArguments}`, context)) return;
      context.ui.notify("belay ran no command. Usage: /belay undo|redo|rewind|diff|log [ARGUMENTS]", "warning");
    },
  });
  pi.on("input", async ({ source, text }, context) => {
    if (source === "extension") injectedPrompts.add(text);
    else if (await answerCommand(text, context)) return { action: "handled" };
    return { action: "continue" };
  });
  // A queued prompt begins its turn when it is delivered, which can be long after its `input` event.
  pi.on("message_end", async ({ message }, context) => {
    if (message.role !== "user") return;
    const { content } = message;
    const prompt =
      typeof content === "string" ? content : content.map((part) => (part.type === "text" ? part.text : "")).join("");
    if (injectedPrompts.delete(prompt)) return;
    const text = (await runHook("UserPromptSubmit", context, { prompt }))?.additionalContext;
    if (!text) return;
    const parts = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
    return { message: { ...message, content: [...parts, { type: "text" as const, text }] } };
  });
  pi.on("tool_call", async (call, context) => {
    if (!WRITING_TOOLS.test(call.toolName)) return;
    openCallIds.add(call.toolCallId);
    const output = await runHook("PreToolUse", context, describeCall(call));
    if (output?.updatedInput) Object.assign(call.input, { edits: output.updatedInput.edits });
    const reason = output?.permissionDecisionReason;
    return reason ? { block: true, reason } : undefined;
  });
  pi.on("tool_result", async (call, context) => {
    const isSuccessfulRead = call.toolName === "read" && !call.isError;
    if (!openCallIds.delete(call.toolCallId) && !isSuccessfulRead) return;
    const text = (await runHook("PostToolUse", context, describeCall(call)))?.additionalContext;
    return text ? { content: [...call.content, { type: "text", text }] } : undefined;
  });
  // A call that an extension blocks has no `tool_result` event.
  pi.on("tool_execution_end", async ({ toolCallId }, context) => {
    if (openCallIds.delete(toolCallId)) await runHook("PermissionDenied", context, { tool_use_id: toolCallId });
  });
  pi.on("agent_end", async (_event, context) => {
    await runHook("Stop", context);
  });
  pi.on("session_shutdown", async (_event, context) => {
    await runHook("SessionEnd", context);
  });
}
