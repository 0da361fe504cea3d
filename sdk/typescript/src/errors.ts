/** Something that hutch refused or could not finish. A command's own exit code is never one. */
export class HutchError extends Error {
  override name = "HutchError";

  constructor(
    message: string,
    /** Of the node's refusal, such as 404. */
    readonly status?: number,
    /** Such as no_image. */
    readonly code?: string,
  ) {
    super(message);
  }
}
