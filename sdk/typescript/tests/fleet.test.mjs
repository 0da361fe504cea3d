// TestPeerSDK in e2e runs these, in the state folder of a fleet's admin. Its node is pi, with the label site=north.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Fleet } from "hutch";

const fleet = new Fleet();

test("dispatch and events", async () => {
  let after;
  for await (const event of fleet.events({ follow: false })) after = event.cursor;
  writeFileSync("note", "🍅");
  const command = `printf '"%s%s"' $(cat note) $A >/out/result.json; printf %s "$B" >/out/b; exit 3`;
  const [task] = await fleet.dispatch(command, { labels: { site: "north" }, all: true, inputs: ["note"], env: { A: "🌱", B: "a \u2028 \x7f" } });
  const events = fleet.events({ after, kinds: ["task"], node: "pi" });
  const { value: event } = await events.next();
  await events.return();
  assert.deepEqual([event.task.id, event.task.result], [task, "🍅🌱"]);
  assert.equal((await fleet.wait(task, { out: "out", timeout: Infinity })).exit_code, 3);
  assert.equal(readFileSync("out/result.json", "utf8"), '"🍅🌱"');
  assert.equal(readFileSync("out/b", "utf8"), "a \u2028 \x7f");

  const [sleeper] = await fleet.dispatch(["sleep", "999"], { nodes: ["pi"] });
  await assert.rejects(fleet.wait(sleeper, { timeout: 0.5 }), /did not finish/);
  await fleet.cancel(sleeper);
  assert.equal((await fleet.wait(sleeper)).state, "cancelled");
});

test("refusals", async () => {
  await assert.rejects(fleet.dispatch("true", { nodes: ["nobody"] }), /nobody/);
  await assert.rejects(fleet.wait("nothing"), /nothing/);
  await assert.rejects(fleet.events({ after: "bad" }).next(), /cursor/);
  await assert.rejects(new Fleet({ binary: "no-hutch" }).events().next(), /put hutch on PATH/);
});
