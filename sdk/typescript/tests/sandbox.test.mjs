// TestPeerSDK in e2e runs these. It gives them a state folder in which no node runs yet, and a server at api.test.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Node, Sandbox } from "hutch";

const cli = (...args) => JSON.parse(execFileSync("hutch", [...args, "--json"]));
const ended = (task) => JSON.parse(spawnSync("hutch", ["wait", task, "--json"]).stdout).state;
const refused = (message) => ({ name: "HutchError", message });

test("commands", async () => {
  const box = await Sandbox.create({ env: { A: "task", B: "task" }, steps: [{ run: "sleep 1; mkdir made" }] });
  await box.use(async () => {
    const result = await box.run("ls /task; echo $PWD $A $B; printf '\\377é' >&2; exit 3", { cwd: "/tmp", env: { A: "1" } });
    assert.deepEqual(result, { exitCode: 3, stdout: "made\n/tmp 1 task\n", stderr: "\ufffdé", reason: "" });
    assert.equal((await box.run(["echo", "$A"])).stdout, "$A\n");
    assert.deepEqual(await box.run("sleep 999", { timeout: 0.5 }), { exitCode: 124, stdout: "", stderr: "", reason: "timed out after 500ms" });
    await assert.rejects(box.run("cat /dev/zero"), refused(/printing over 16MiB/));

    const stream = box.stream("echo first; exec sleep 999");
    assert.deepEqual((await stream.next()).value, { type: "output", stream: "stdout", data: Buffer.from("first\n") });
    await stream.return();
    assert.equal((await box.run("while grep -qs sleep /proc/[0-9]*/comm; do :; done", { timeout: 60 })).exitCode, 0);
    await box.files.write("/out/result.json", '{"ripe": 12}');
  });
  assert.deepEqual([cli("show", box.id).state, box.task.result], ["succeeded", { ripe: 12 }]);
  await assert.rejects(box.run("true"), refused(/is succeeded/));
});

test("files", async () => {
  const box = await Sandbox.create();
  await box.use(async ({ files }) => {
    const data = randomBytes(1_000_001);
    await files.write("a b/é?#{x}%", data);
    await files.write("tool", "#!/bin/sh\nln -s a*/* link", 0o755);
    await files.write("empty", "");
    assert.equal((await box.run("./tool")).exitCode, 0);
    assert.ok(data.equals(await files.read("link")));
    assert.equal(await files.readText("empty"), "");
    await assert.rejects(files.read("missing"), { status: 404 });
    await assert.rejects(files.read("a b"), { status: 400 });
    await assert.rejects(files.write("a b", data), refused(/not a regular file/));
  });
});

test("checkpoints and proposals", async () => {
  const box = await Sandbox.create({ read: ["https://api.test/docs"], write: ["https://api.test/orders"] });
  const order = (what) => `curl -s -d ${what} https://api.test/orders`;
  const states = (list) => list.map(({ state }) => state).join(" ");
  const waiting = await box.use(async () => {
    assert.match((await box.run("curl -s https://api.test/docs")).stdout, /GET \/docs/);
    await box.files.write("note", "before");
    await box.checkpoint("clean");
    await box.files.write("note", "after");
    assert.match((await box.run(order("tea"), { onProposal: (p) => box.node.approve(p) })).stdout, /POST \/orders/);
    assert.match((await box.run(order("gin"), { onProposal: (p) => box.node.deny(p, "too early") })).stdout, /too early/);
    const fork = await box.fork();
    assert.equal(await fork.use(({ files }) => files.readText("note")), "after");
    assert.equal(fork.task.state, "succeeded");
    assert.equal(states(await box.rewind("clean")), "sent");
    assert.equal(await box.files.readText("note"), "before");
    assert.deepEqual((await box.checkpoints()).map(({ name }) => name), ["clean"]);
    for await (const report of box.stream(order("milk"))) return report.proposal;
  });
  assert.deepEqual((await box.node.proposals()).map(({ id }) => id), [waiting.id]);
  await box.cancel();
  assert.equal(states(await box.proposals()), "sent denied withdrawn");
  await assert.rejects(box.rewind("clean"), refused(/has ended/));
});

test("only a normal close succeeds", async () => {
  const box = await Sandbox.create();
  await assert.rejects(box.use(() => Promise.reject(new RangeError())), RangeError);
  assert.equal(cli("show", box.id).state, "cancelled");

  const forgetful = 'import { Sandbox } from "hutch"; console.log((await Sandbox.create()).id)';
  assert.equal(ended(execFileSync("node", ["--input-type=module", "-e", forgetful], { encoding: "utf8" }).trim()), "cancelled");
  const brief = Sandbox.create({ timeout: 3 }).then((made) => made.use(({ id }) => ended(id)));
  await assert.rejects(brief, refused(/exit code 124: timed out/));
  await assert.rejects(Sandbox.create({ steps: [{ run: "exit 3" }] }), refused(/exit code 3: a step failed/));
});

test("a node that crashes", async () => {
  const box = await Sandbox.create();
  await box.files.write("note", "kept");
  await box.checkpoint("saved");
  let stream = box.stream("echo up; sleep 999");
  await stream.next();
  process.kill(cli("status").pid, "SIGKILL");
  await assert.rejects(stream.next(), refused(/the node went away/));
  await sleep(500); // a dying process closes its sockets one by one
  await assert.rejects(box.close(), refused(/tether is gone/));

  const fork = await box.fork("saved");
  assert.equal(await fork.files.readText("note"), "kept");
  stream = fork.stream("echo up; sleep 999");
  await stream.next();
  await fork.cancel();
  await assert.rejects(stream.next(), refused(/the task was stopped/));
});

test("bad input", async () => {
  await assert.rejects(Sandbox.create({ inputs: ["."] }), /unknown option inputs/);
  await assert.rejects(Sandbox.create({ timeout: 0 }), /more than 0/);
  await assert.rejects(Sandbox.create({ memory: "1KiB" }), refused(/too little to boot/));
  await assert.rejects(Sandbox.create({ image: "nothing" }), { status: 404, code: "no_image" });
  await assert.rejects(Sandbox.create({ node: new Node({ binary: "no-hutch" }) }), refused(/put hutch on PATH/));
});

test("a long state folder", async () => {
  const home = mkdtempSync(`${tmpdir()}/${"x".repeat(120)}`);
  const node = new Node({ home });
  try {
    assert.equal((await node.call("GET /v1/status")).home, home);
  } finally {
    execFileSync("hutch", ["stop"], { env: { ...process.env, HUTCH_HOME: home } });
    rmSync(home, { recursive: true });
  }
});
