// Tasks on a fleet. Each call runs hutch fleet, so keys, signing and encryption have one implementation.

import type * as api from "../api.js";
import { lines } from "./lines.js";
import { type Command, type Options, specOf } from "./options.js";
import { failure, type ProgramOptions, run, start } from "./program.js";

export interface FleetOptions extends ProgramOptions {
  /** As --hub. */
  hub?: string;
  /** As --hub-ca. */
  hubCA?: string;
}

export interface DispatchOptions extends Options {
  nodes?: string[];
  labels?: Record<string, string>;
  /** Every node that matches, and not only the best. */
  all?: boolean;
  /** Files and folders of this machine, to copy into /task. */
  inputs?: string[];
}

export interface EventOptions {
  /** A cursor, or "now". Without it, the oldest event comes first. */
  after?: string;
  kinds?: string[];
  node?: string;
  /** Wait for more, and outlast restarts of the hub; true by default. */
  follow?: boolean;
}

/** The fleet of the operator's key in the state folder. */
export class Fleet {
  readonly #options: FleetOptions;

  constructor(options: FleetOptions = {}) {
    this.#options = options;
  }

  /** Starts a command, after any steps, on the best node that matches or on all. It returns the tasks' ids. */
  async dispatch(command: Command, { nodes = [], labels = {}, all = false, inputs = [], ...options }: DispatchOptions = {}): Promise<string[]> {
    const spec: api.Spec = { ...specOf(options), steps: [...(options.steps ?? []), { run: command }] };
    const flags = [
      ...nodes.map((name) => `--node=${name}`),
      ...inputs.map((path) => `--in=${path}`),
      ...Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`),
    ];
    const { code, stdout, stderr } = await run(this.#options, this.#args("run", "--detach", `--all=${all}`, ...flags, "-"), taskFile(spec));
    const ids = stdout.match(/\S+/g) ?? [];
    if (code !== 0) throw failure(stderr + ids.map((id) => `task ${id} was dispatched\n`).join(""), code);
    relay(stderr);
    return ids;
  }

  /** Returns a task once it has ended, however that was. out is a folder for its /out, and timeout is in seconds. */
  async wait(task: string, { out, timeout }: { out?: string; timeout?: number } = {}): Promise<api.Task> {
    const { code, stdout, stderr } = await run(this.#options, this.#args("wait", "--json", ...flag("out", out), "--", task), "", timeout);
    const ended: api.Task | undefined = stdout ? JSON.parse(stdout) : undefined;
    if (ended === undefined || ended.exit_code !== code) throw failure(stderr, code); // the command exits as the task did, unless it fails itself
    return ended;
  }

  /** Ends a task, and withdraws its proposals. */
  async cancel(task: string): Promise<void> {
    const { code, stderr } = await run(this.#options, this.#args("cancel", "--", task));
    if (code !== 0) throw failure(stderr, code);
    relay(stderr);
  }

  /** Yields the fleet's events, oldest first. */
  async *events({ after, kinds = [], node, follow = true }: EventOptions = {}): AsyncGenerator<api.NodeEvent, void> {
    const flags = [...flag("after", after), ...flag("node", node), ...kinds.map((kind) => `--kind=${kind}`)];
    const { child, ended } = start(this.#options, this.#args("events", "--json", `--follow=${follow}`, ...flags));
    let said = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      said = text;
      relay(text);
    });
    try {
      for await (const line of lines(child.stdout)) yield JSON.parse(line);
      const code = await ended;
      if (code !== 0) throw failure(said, code);
    } finally {
      child.kill();
    }
  }

  #args(verb: string, ...rest: string[]): string[] {
    return ["fleet", verb, ...flag("hub", this.#options.hub), ...flag("hub-ca", this.#options.hubCA), ...rest];
  }
}

function flag(name: string, value?: string): string[] {
  return value === undefined ? [] : [`--${name}=${value}`];
}

/** Passes on what the command says, such as that a node or the hub is away. */
function relay(said: string): void {
  if (said !== "") console.warn(said.trimEnd());
}

/** It is read as YAML, which needs some characters escaped that JSON does not. */
function taskFile(spec: api.Spec): string {
  return JSON.stringify(spec).replace(/[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
