// Lists belay's tools and sends one edit twice with the official MCP client.
// Usage: node client.mjs v1|v2 EDIT_JSON
import process from "node:process";

const [sdkVersion, edit] = process.argv.slice(2);
const isV1 = sdkVersion === "v1";
const { Client } = await import(isV1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  isV1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);

const options = isV1 ? {} : { versionNegotiation: { mode: { pin: "2026-07-28" } } };
const client = new Client({ name: "tester", version: "1" }, options);
await client.connect(new StdioClientTransport({ command: "belay", args: ["mcp"], env: process.env }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const callEditTool = async () =>
  (await client.callTool({ name: "edit_file", arguments: JSON.parse(edit) })).isError === true;
process.stdout.write(JSON.stringify({ tools, errors: [await callEditTool(), await callEditTool()] }));
await client.close();
