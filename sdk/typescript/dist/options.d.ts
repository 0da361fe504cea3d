import type * as api from "../api.js";
/** A string is run by /bin/sh -c, and a list without a shell. */
export type Command = string | string[];
declare const specKeys: readonly ["name", "image", "cpus", "memory", "disk", "priority", "energy", "env", "user", "use", "grants", "steps", "checkpoints"];
/** The keys of a task file. read, write and deny each add lines to grants. */
export interface Options extends Pick<api.Spec, (typeof specKeys)[number]> {
    /** In seconds. */
    timeout?: number;
    read?: string[];
    write?: string[];
    deny?: string[];
}
export declare function specOf({ read, write, deny, timeout, ...spec }: Options): api.Spec;
export declare function duration(seconds?: number): string | undefined;
export {};
