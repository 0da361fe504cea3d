import type { IncomingMessage } from "node:http";
import type * as api from "../api.js";
import { HutchError } from "./errors.js";
import { Files } from "./files.js";
import { Node } from "./node.js";
import { type Command, duration, type Options, specOf } from "./options.js";
import { announce, asks, gather, type Report, type Result, reports } from "./output.js";

export interface StreamOptions {
  /** /task by default. A relative one starts from there. */
  cwd?: string;
  env?: Record<string, string>;
  /** After this many seconds the command is killed, with exit code 124. */
  timeout?: number;
}

export interface RunOptions extends StreamOptions {
  /** Gets each write that waits for a person. */
  onProposal?: (proposal: api.Proposal) => unknown;
}

/** A VM that takes commands. Closing it makes it succeed. The end of this process cancels it. */
export class Sandbox {
  readonly id: string;
  readonly files: Files;
  #tether?: IncomingMessage;

  private constructor(
    readonly node: Node,
    /** As it was when it last became ready, or ended. */
    public task: api.Task,
  ) {
    this.id = task.id;
    this.files = new Files(node, task.id);
  }

  /** Starts a VM, and returns once it takes commands. Its steps, if it has any, set it up. */
  static async create({ node = new Node(), ...options }: Options & { node?: Node } = {}): Promise<Sandbox> {
    const spec: api.Spec = { ...specOf(options), sandbox: true };
    return Sandbox.#adopt(node, await node.call("POST /v1/tasks", {}, { spec }));
  }

  static async #adopt(node: Node, task: api.Task): Promise<Sandbox> {
    const box = new Sandbox(node, task);
    try {
      box.#tether = await node.open("POST /v1/tasks/{task}/tether", { task: task.id });
      box.#tether.socket.setTimeout(0).unref(); // a sandbox that was forgotten does not keep the process alive
      await box.#awaitReady();
    } catch (error) {
      await box.#abandon();
      throw error;
    }
    return box;
  }

  async #awaitReady(): Promise<void> {
    for await (const { task, proposal } of this.node.events("GET /v1/tasks/{task}/events?follow=1", { task: this.id }, undefined, true)) {
      if (proposal && asks(proposal)) announce(proposal);
      this.task = task ?? this.task;
      if (task?.ready) return;
      if (task?.reason?.startsWith("waits")) console.warn(`hutch: sandbox ${this.id} ${task.reason}`);
    }
    throw this.#failure();
  }

  #failure(): HutchError {
    const { exit_code, reason = `a step failed (see hutch logs ${this.id})` } = this.task;
    if (exit_code === null) return new HutchError(`the node went away before sandbox ${this.id} was ready`);
    return new HutchError(`sandbox ${this.id} has ended with exit code ${exit_code}: ${reason}`);
  }

  /** Calls work, and then closes the sandbox. If work throws, the sandbox is cancelled, and its proposals are left to be decided. */
  async use<Value>(work: (box: Sandbox) => Promise<Value> | Value): Promise<Value> {
    let value: Value;
    try {
      value = await work(this);
    } catch (error) {
      await this.#abandon();
      throw error;
    }
    await this.close();
    return value;
  }

  /** Runs a command to its end. */
  run(command: Command, { onProposal = announce, ...options }: RunOptions = {}): Promise<Result> {
    return gather(this.stream(command, options), onProposal);
  }

  /** Runs a command while it is iterated over. Leaving the loop kills the command. */
  async *stream(command: Command, { cwd = "/task", env, timeout }: StreamOptions = {}): AsyncGenerator<Report, void> {
    const request: api.Exec = { args: typeof command === "string" ? ["/bin/sh", "-c", command] : command, cwd, env, timeout: duration(timeout) };
    yield* reports(this.node.events("POST /v1/tasks/{task}/exec", { task: this.id }, request, true));
  }

  /** Saves files, memory and background processes. */
  async checkpoint(name: string): Promise<void> {
    await this.node.call("POST /v1/tasks/{task}/checkpoints?name={name}", { task: this.id, name });
  }

  checkpoints(): Promise<api.Checkpoint[]> {
    return this.node.call("GET /v1/tasks/{task}/checkpoints", { task: this.id });
  }

  /** Goes back to a checkpoint, and returns the writes since then, which stay done. */
  async rewind(checkpoint: string): Promise<api.EarlierWrite[]> {
    const now: api.Task = await this.node.call("GET /v1/tasks/{task}", { task: this.id });
    if (now.exit_code !== null) throw new HutchError(`sandbox ${this.id} has ended (fork it instead)`); // it would come back with no tether
    const restored: api.Restored = await this.node.call("POST /v1/tasks/{task}/rewind", { task: this.id }, { checkpoint } satisfies api.Restore);
    await this.#awaitReady();
    return restored.sent ?? [];
  }

  /** Starts another sandbox from a checkpoint, or from a new one named fork. Close that one too. */
  async fork(checkpoint?: string): Promise<Sandbox> {
    if (checkpoint === undefined) await this.checkpoint("fork");
    const request: api.Restore = { checkpoint: checkpoint ?? "fork" };
    const restored: api.Restored = await this.node.call("POST /v1/tasks/{task}/fork", { task: this.id }, request);
    return Sandbox.#adopt(this.node, restored.task);
  }

  /** All the writes that it has proposed, without their previews. */
  proposals(): Promise<api.Proposal[]> {
    return this.node.call("GET /v1/tasks/{task}/proposals", { task: this.id });
  }

  /** Ends it as succeeded, and leaves its proposals to be decided. It throws if the sandbox has failed, as by its timeout. */
  async close(): Promise<api.Task> {
    if (this.#tether !== undefined) {
      await this.#end("POST /v1/tasks/{task}/close");
      if (this.task.state !== "succeeded") throw this.#failure();
    }
    return this.task;
  }

  /** Ends it as cancelled, and withdraws its proposals. */
  async cancel(): Promise<api.Task> {
    await this.#end("POST /v1/tasks/{task}/cancel");
    return this.task;
  }

  async #abandon(): Promise<void> {
    // Another error is on its way to the caller, and dropping the tether ends the sandbox too.
    await this.#end("POST /v1/tasks/{task}/end").catch(() => {});
  }

  async #end(route: string): Promise<void> {
    try {
      this.task = await this.node.call(route, { task: this.id });
    } finally {
      this.#tether?.destroy();
      this.#tether = undefined;
    }
  }
}
