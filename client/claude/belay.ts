// Lets belay repair Claude Code's inexact edits. `belay setup claude` writes this file, and `--remove` deletes it.
// Claude Code rejects such an edit before it runs the hooks in its settings, so only a plugin can see the call.

type Options = {
  program: string;
  env: Record<string, string>;
  /** Limits this copy to one project. */
  project?: string;
};

const belay: Options = { program: "belay", env: {} };

// The parts of Claude Code's plugin API that this module uses. No package publishes its types.
type Engine = {
  session: { id(): Promise<string>; cwd(): Promise<string> };
  process: {
    run(argv: string[], options: { env: object; stdin: string; timeoutMs: number }): Promise<{ stdout: string }>;
  };
};
type EditCall = { agentId?: string; file_path: string; old_string: string; new_string: string; replace_all?: boolean };
type EditResult = { isError?: true; context?: readonly string[] };
type EditHandler = ($: Engine, call: EditCall, next: (call: EditCall) => Promise<EditResult>) => Promise<EditResult>;
type AddHandler = (event: "tool.call", filter: { tool: "Edit" }, handler: EditHandler) => unknown;

type HookOutput = { updatedInput?: Partial<EditCall>; additionalContext?: string };

/** Runs `belay hook` for `call` and returns its output. Never rejects, so a failure cannot block the agent. */
async function runHook($: Engine, call: EditCall, hasFailed: boolean): Promise<HookOutput> {
  try {
    const cwd = await $.session.cwd();
    if (belay.project && !`${cwd}/`.startsWith(`${belay.project}/`)) return {};

    const { agentId, file_path, old_string, new_string, replace_all } = call;
    const stdin = JSON.stringify({
      hook_event_name: "RepairEdit",
      cwd,
      session_id: await $.session.id(),
      agent_id: agentId,
      tool_name: "Edit",
      tool_input: { file_path, old_string, new_string, replace_all },
      is_error: hasFailed,
    });
    const options = { env: belay.env, stdin, timeoutMs: 10_000 };
    const { stdout } = await $.process.run([belay.program, "hook", "claude"], options);
    return JSON.parse(stdout).hookSpecificOutput ?? {};
  } catch {
    return {};
  }
}

export function register(on: AddHandler): void {
  on("tool.call", { tool: "Edit" }, async ($, original, next) => {
    const call = { ...original, ...(await runHook($, original, false)).updatedInput };
    // `next` applies the permission rules and asks for approval.
    const result = await next(call);
    if (!result.isError) return result;

    const diagnostic = (await runHook($, call, true)).additionalContext;
    const context = result.context ?? [];
    // The copies for the user and for the project can both be installed.
    return diagnostic && !context.includes(diagnostic) ? { ...result, context: [...context, diagnostic] } : result;
  });
}
