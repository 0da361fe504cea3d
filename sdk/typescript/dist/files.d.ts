import type { Node } from "./node.js";
/** Single files in a sandbox. A relative path starts from /task. Links are followed. */
export declare class Files {
    #private;
    constructor(node: Node, task: string);
    /** A file that is missing gives a HutchError with the status 404. */
    read(path: string): Promise<Uint8Array>;
    readText(path: string): Promise<string>;
    /** Makes the folders above the file too. One that exists keeps its owner and mode, but becomes executable if mode is. */
    write(path: string, content: string | Uint8Array, mode?: number): Promise<void>;
}
