/** Something that hutch refused or could not finish. A command's own exit code is never one. */
export class HutchError extends Error {
    status;
    code;
    name = "HutchError";
    constructor(message, 
    /** Of the node's refusal, such as 404. */
    status, 
    /** Such as no_image. */
    code) {
        super(message);
        this.status = status;
        this.code = code;
    }
}
