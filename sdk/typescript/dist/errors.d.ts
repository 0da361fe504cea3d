/** Something that hutch refused or could not finish. A command's own exit code is never one. */
export declare class HutchError extends Error {
    /** Of the node's refusal, such as 404. */
    readonly status?: number | undefined;
    /** Such as no_image. */
    readonly code?: string | undefined;
    name: string;
    constructor(message: string, 
    /** Of the node's refusal, such as 404. */
    status?: number | undefined, 
    /** Such as no_image. */
    code?: string | undefined);
}
