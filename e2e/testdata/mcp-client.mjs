// Passes calls to an MCP server through the TypeScript SDK's client, a line of JSON each way:
// node mcp-client.mjs NODE_MODULES COMMAND...
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, command, ...args] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const patience = { timeout: 180_000 };
const client = new Client({ name: "test", version: "1" });
const transport = new StdioClientTransport({ command, args, env: process.env });
await client.connect(transport, patience);
// From here on, the SDK checks each result against its tool's schema.
const { tools } = await client.listTools({}, patience);
console.log(JSON.stringify({ pid: transport.pid, tools: tools.map((tool) => tool.name) }));
for await (const line of createInterface({ input: process.stdin })) {
  const failed = (error) => ({ isError: true, content: [{ text: String(error) }] });
  console.log(JSON.stringify(await client.callTool(JSON.parse(line), undefined, patience).catch(failed)));
}
await client.close();
