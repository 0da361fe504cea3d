import { HutchError } from "./errors.js";
import { Files } from "./files.js";
import { Node } from "./node.js";
import { duration, specOf } from "./options.js";
import { announce, asks, gather, reports } from "./output.js";
/** A VM that takes commands. Closing it makes it succeed. The end of this process cancels it. */
export class Sandbox {
    node;
    task;
    id;
    files;
    #tether;
    constructor(node, 
    /** As it was when it last became ready, or ended. */
    task) {
        this.node = node;
        this.task = task;
        this.id = task.id;
        this.files = new Files(node, task.id);
    }
    /** Starts a VM, and returns once it takes commands. Its steps, if it has any, set it up. */
    static async create({ node = new Node(), ...options } = {}) {
        const spec = { ...specOf(options), sandbox: true };
        return Sandbox.#adopt(node, await node.call("POST /v1/tasks", {}, { spec }));
    }
    static async #adopt(node, task) {
        const box = new Sandbox(node, task);
        try {
            box.#tether = await node.open("POST /v1/tasks/{task}/tether", { task: task.id });
            box.#tether.socket.setTimeout(0).unref(); // a sandbox that was forgotten does not keep the process alive
            await box.#awaitReady();
        }
        catch (error) {
            await box.#abandon();
            throw error;
        }
        return box;
    }
    async #awaitReady() {
        for await (const { task, proposal } of this.node.events("GET /v1/tasks/{task}/events?follow=1", { task: this.id }, undefined, true)) {
            if (proposal && asks(proposal))
                announce(proposal);
            this.task = task ?? this.task;
            if (task?.ready)
                return;
            if (task?.reason?.startsWith("waits"))
                console.warn(`hutch: sandbox ${this.id} ${task.reason}`);
        }
        throw this.#failure();
    }
    #failure() {
        const { exit_code, reason = `a step failed (see hutch logs ${this.id})` } = this.task;
        if (exit_code === null)
            return new HutchError(`the node went away before sandbox ${this.id} was ready`);
        return new HutchError(`sandbox ${this.id} has ended with exit code ${exit_code}: ${reason}`);
    }
    /** Calls work, and then closes the sandbox. If work throws, the sandbox is cancelled, and its proposals are left to be decided. */
    async use(work) {
        let value;
        try {
            value = await work(this);
        }
        catch (error) {
            await this.#abandon();
            throw error;
        }
        await this.close();
        return value;
    }
    /** Runs a command to its end. */
    run(command, { onProposal = announce, ...options } = {}) {
        return gather(this.stream(command, options), onProposal);
    }
    /** Runs a command while it is iterated over. Leaving the loop kills the command. */
    async *stream(command, { cwd = "/task", env, timeout } = {}) {
        const request = { args: typeof command === "string" ? ["/bin/sh", "-c", command] : command, cwd, env, timeout: duration(timeout) };
        yield* reports(this.node.events("POST /v1/tasks/{task}/exec", { task: this.id }, request, true));
    }
    /** Saves files, memory and background processes. */
    async checkpoint(name) {
        await this.node.call("POST /v1/tasks/{task}/checkpoints?name={name}", { task: this.id, name });
    }
    checkpoints() {
        return this.node.call("GET /v1/tasks/{task}/checkpoints", { task: this.id });
    }
    /** Goes back to a checkpoint, and returns the writes since then, which stay done. */
    async rewind(checkpoint) {
        const now = await this.node.call("GET /v1/tasks/{task}", { task: this.id });
        if (now.exit_code !== null)
            throw new HutchError(`sandbox ${this.id} has ended (fork it instead)`); // it would come back with no tether
        const restored = await this.node.call("POST /v1/tasks/{task}/rewind", { task: this.id }, { checkpoint });
        await this.#awaitReady();
        return restored.sent ?? [];
    }
    /** Starts another sandbox from a checkpoint, or from a new one named fork. Close that one too. */
    async fork(checkpoint) {
        if (checkpoint === undefined)
            await this.checkpoint("fork");
        const request = { checkpoint: checkpoint ?? "fork" };
        const restored = await this.node.call("POST /v1/tasks/{task}/fork", { task: this.id }, request);
        return Sandbox.#adopt(this.node, restored.task);
    }
    /** All the writes that it has proposed, without their previews. */
    proposals() {
        return this.node.call("GET /v1/tasks/{task}/proposals", { task: this.id });
    }
    /** Ends it as succeeded, and leaves its proposals to be decided. It throws if the sandbox has failed, as by its timeout. */
    async close() {
        if (this.#tether !== undefined) {
            await this.#end("POST /v1/tasks/{task}/close");
            if (this.task.state !== "succeeded")
                throw this.#failure();
        }
        return this.task;
    }
    /** Ends it as cancelled, and withdraws its proposals. */
    async cancel() {
        await this.#end("POST /v1/tasks/{task}/cancel");
        return this.task;
    }
    async #abandon() {
        // Another error is on its way to the caller, and dropping the tether ends the sandbox too.
        await this.#end("POST /v1/tasks/{task}/end").catch(() => { });
    }
    async #end(route) {
        try {
            this.task = await this.node.call(route, { task: this.id });
        }
        finally {
            this.#tether?.destroy();
            this.#tether = undefined;
        }
    }
}
