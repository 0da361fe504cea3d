import type * as api from "../api.js";
import { Files } from "./files.js";
import { Node } from "./node.js";
import { type Command, type Options } from "./options.js";
import { type Report, type Result } from "./output.js";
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
export declare class Sandbox {
    #private;
    readonly node: Node;
    /** As it was when it last became ready, or ended. */
    task: api.Task;
    readonly id: string;
    readonly files: Files;
    private constructor();
    /** Starts a VM, and returns once it takes commands. Its steps, if it has any, set it up. */
    static create({ node, ...options }?: Options & {
        node?: Node;
    }): Promise<Sandbox>;
    /** Calls work, and then closes the sandbox. If work throws, the sandbox is cancelled, and its proposals are left to be decided. */
    use<Value>(work: (box: Sandbox) => Promise<Value> | Value): Promise<Value>;
    /** Runs a command to its end. */
    run(command: Command, { onProposal, ...options }?: RunOptions): Promise<Result>;
    /** Runs a command while it is iterated over. Leaving the loop kills the command. */
    stream(command: Command, { cwd, env, timeout }?: StreamOptions): AsyncGenerator<Report, void>;
    /** Saves files, memory and background processes. */
    checkpoint(name: string): Promise<void>;
    checkpoints(): Promise<api.Checkpoint[]>;
    /** Goes back to a checkpoint, and returns the writes since then, which stay done. */
    rewind(checkpoint: string): Promise<api.EarlierWrite[]>;
    /** Starts another sandbox from a checkpoint, or from a new one named fork. Close that one too. */
    fork(checkpoint?: string): Promise<Sandbox>;
    /** All the writes that it has proposed, without their previews. */
    proposals(): Promise<api.Proposal[]>;
    /** Ends it as succeeded, and leaves its proposals to be decided. It throws if the sandbox has failed, as by its timeout. */
    close(): Promise<api.Task>;
    /** Ends it as cancelled, and withdraws its proposals. */
    cancel(): Promise<api.Task>;
}
