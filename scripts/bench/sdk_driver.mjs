// Prints a sandbox's id, and then the output of each line of standard input as a command in it.

import { createInterface } from "node:readline";
import { Sandbox } from "hutch";

await (await Sandbox.create()).use(async (box) => {
  console.log(box.id);
  for await (const command of createInterface(process.stdin)) process.stdout.write((await box.run(command)).stdout);
});
