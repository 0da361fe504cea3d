import type * as api from "../api.js";
import { type Command, type Options } from "./options.js";
import { type ProgramOptions } from "./program.js";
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
export declare class Fleet {
    #private;
    constructor(options?: FleetOptions);
    /** Starts a command, after any steps, on the best node that matches or on all. It returns the tasks' ids. */
    dispatch(command: Command, { nodes, labels, all, inputs, ...options }?: DispatchOptions): Promise<string[]>;
    /** Returns a task once it has ended, however that was. out is a folder for its /out, and timeout is in seconds. */
    wait(task: string, { out, timeout }?: {
        out?: string;
        timeout?: number;
    }): Promise<api.Task>;
    /** Ends a task, and withdraws its proposals. */
    cancel(task: string): Promise<void>;
    /** Yields the fleet's events, oldest first. */
    events({ after, kinds, node, follow }?: EventOptions): AsyncGenerator<api.NodeEvent, void>;
}
