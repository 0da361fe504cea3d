export interface ProgramOptions {
    /** The state folder. Without it, it is the one that the hutch command would use. */
    home?: string;
    /** The hutch command, if it is not on PATH. */
    binary?: string;
}
