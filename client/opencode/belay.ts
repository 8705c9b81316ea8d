// Reports OpenCode's prompts and tool calls to belay. `belay setup opencode` writes this file, and `--remove` deletes it.
import { execFile } from "node:child_process";
import { setImmediate } from "node:timers/promises";
import type { Plugin } from "@opencode-ai/plugin";

const belay: { program: string; env: Record<string, string> } = { program: "belay", env: {} };

const WRITING_TOOLS = /^(edit|multiedit|write|patch|apply_patch|bash)$/;
/** The built-in tools that write no file themselves. Any other tool is custom, or is an MCP tool named `SERVER_TOOL`. */
const IGNORED_TOOLS =
  /^(read|list|glob|grep|lsp|webfetch|websearch|codesearch|todoread|todowrite|skill|question|task|batch|invalid|plan_enter|plan_exit)$/;
/** The error of a call that a permission rule denies. No permission event precedes it. */
const RULE_DENIAL = /specified a rule which prevents/;
const TOAST_DELAY_MILLISECONDS = 500;
const TOAST_MILLISECONDS = 15_000;
const COMMAND_PREFIX = /^\s*belay /;

type HookOutput = { additionalContext?: string; permissionDecisionReason?: string; updatedInput?: object; commandOutput?: string };
type OpenCall = { tool: string; sessionID: string; input: unknown; pendingRequestIds: Set<string>; approvalTime?: number };
/** The permission events that OpenCode sends. The `Event` type of its plugin package describes older ones. */
type PermissionEvent =
  | { type: "permission.asked"; properties: { id: string; tool?: { callID: string } } }
  | { type: "permission.replied"; properties: { requestID: string; reply: string } };

/** Runs `belay hook` with `payload` and returns its output. Never rejects, so a failure cannot block the agent. */
function runHook(payload: Record<string, unknown>): Promise<HookOutput | undefined> {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...belay.env }, timeout: 10_000 };
    const child = execFile(belay.program, ["hook", "opencode"], options, (_error, stdout) => {
      try {
        resolve(JSON.parse(stdout).hookSpecificOutput);
      } catch {
        resolve(undefined);
      }
    });
    child.stdin?.on("error", () => undefined).end(JSON.stringify(payload));
  });
}

export const Belay: Plugin = async ({ client, directory: cwd }) => {
  /** Maps a subagent's session id to the id of the session that received the user's prompt. */
  const rootSessionIds = new Map<string, string>();
  const openCalls = new Map<string, OpenCall>();
  /** The feedback about failed calls, by call id. No handler can change the error of a call. */
  const diagnostics = new Map<string, string>();
  /** OpenCode does not await `event` handlers, so each report waits for the previous one. */
  let lastReport: Promise<HookOutput | undefined> = Promise.resolve(undefined);

  function reportEvent(event: string, sessionID: string, fields: object = {}): Promise<HookOutput | undefined> {
    const session = { session_id: rootSessionIds.get(sessionID) ?? sessionID, agent_id: sessionID };
    lastReport = lastReport.then(() => runHook({ hook_event_name: event, cwd, ...session, ...fields }));
    return lastReport;
  }

  async function reportToolCall(event: string, callID: string, hasFailed = false): Promise<HookOutput | undefined> {
    const call = openCalls.get(callID);
    if (!call) return undefined;
    if (event === "PostToolUse" || event === "PermissionDenied") openCalls.delete(callID);
    return reportEvent(event, call.sessionID, {
      tool_name: WRITING_TOOLS.test(call.tool) ? call.tool : `mcp_${call.tool}`,
      tool_use_id: callID,
      tool_input: call.input,
      is_error: hasFailed,
      duration_ms: call.approvalTime && Math.ceil(performance.now() - call.approvalTime),
    });
  }

  async function trackPermission({ type, properties }: PermissionEvent): Promise<void> {
    if (type === "permission.asked" && properties.tool) {
      openCalls.get(properties.tool.callID)?.pendingRequestIds.add(properties.id);
      await reportToolCall("PermissionRequest", properties.tool.callID);
    } else if (type === "permission.replied" && properties.reply !== "reject") {
      for (const call of openCalls.values()) {
        if (call.pendingRequestIds.delete(properties.requestID)) call.approvalTime = performance.now();
      }
    }
  }

  /** Runs `prompt` if it is a belay command, shows its output, and throws: only an error keeps it from the model. */
  async function answerCommand(prompt: string, sessionID: string): Promise<void> {
    if (!COMMAND_PREFIX.test(prompt)) return;
    const fields = { prompt, is_command_query: true };
    const message = (await reportEvent("UserPromptSubmit", sessionID, fields))?.commandOutput;
    if (!message) return;
    // OpenCode replaces the error's message with a generic one, so the toast must follow the error.
    const body = { message, variant: "info" as const, duration: TOAST_MILLISECONDS };
    setTimeout(() => client.tui.showToast({ body }).catch(() => undefined), TOAST_DELAY_MILLISECONDS);
    if (process.argv.includes("run")) console.error(message);
    throw new Error(message);
  }

  return {
    config: async (config) => {
      const belayCommand = { template: "belay $ARGUMENTS", description: "undo, redo, rewind, diff or log" };
      config.command = { belay: belayCommand, ...config.command };
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const userParts = parts.filter((part) => !(part.type === "text" && part.synthetic));
      if (userParts.length === 0) return;
      const prompt = userParts.map((part) => (part.type === "text" ? part.text : "")).join("\n");
      await answerCommand(prompt, sessionID);
      const text = (await reportEvent("UserPromptSubmit", sessionID, { prompt }))?.additionalContext;
      // OpenCode orders a message's parts by their ids.
      const id = `${parts.at(-1)?.id}-belay`;
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (IGNORED_TOOLS.test(tool)) return;
      openCalls.set(callID, { tool, sessionID, input: args, pendingRequestIds: new Set() });
      const output = await reportToolCall("PreToolUse", callID);
      Object.assign(args, output?.updatedInput);
      const denialReason = output?.permissionDecisionReason;
      if (denialReason) {
        openCalls.delete(callID);
        throw new Error(denialReason);
      }
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (tool === "read") await reportEvent("PostToolUse", sessionID, { tool_name: tool, tool_input: args });
      const feedback = (await reportToolCall("PostToolUse", callID))?.additionalContext;
      if (feedback) result.output += `\n\n${feedback}`;
    },
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      await lastReport;
      // The `event` handler that awaits the same report stores its diagnostic first.
      await setImmediate();
      for (const part of messages.flatMap(({ parts }) => parts)) {
        if (part.type !== "tool" || part.state.status !== "error") continue;
        const diagnostic = diagnostics.get(part.callID);
        if (diagnostic && !part.state.error.endsWith(diagnostic)) part.state.error += `\n\n${diagnostic}`;
      }
    },
    event: async ({ event }) => {
      if (event.type === "session.created" || event.type === "session.updated") {
        const { id, parentID } = event.properties.info;
        if (parentID) rootSessionIds.set(id, rootSessionIds.get(parentID) ?? parentID);
      } else if (event.type === "session.idle") {
        await reportEvent("Stop", event.properties.sessionID);
      } else if (event.type === "message.part.updated") {
        // A call that fails or is denied gets no `tool.execute.after`.
        const { part } = event.properties;
        if (part.type !== "tool" || part.state.status !== "error") return;
        const isDenied = openCalls.get(part.callID)?.pendingRequestIds.size || RULE_DENIAL.test(part.state.error);
        const output = await reportToolCall(isDenied ? "PermissionDenied" : "PostToolUse", part.callID, !isDenied);
        if (output?.additionalContext) diagnostics.set(part.callID, output.additionalContext);
      } else if (event.type.startsWith("permission.")) {
        await trackPermission(event as unknown as PermissionEvent);
      }
    },
  };
};
