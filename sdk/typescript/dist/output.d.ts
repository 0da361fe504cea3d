import type * as api from "../api.js";
export type Report = 
/** A piece of what the command has printed. It may end within a line or a character. */
{
    type: "output";
    stream: "stdout" | "stderr";
    data: Uint8Array;
}
/** A write that holds the command up until a person decides. */
 | {
    type: "waiting";
    proposal: api.Proposal;
}
/** The last one. reason is what the code alone does not tell, such as a timeout. */
 | {
    type: "exit";
    code: number;
    reason: string;
};
/** A command that has ended. Bytes that are not UTF-8 are replaced. */
export interface Result {
    exitCode: number;
    stdout: string;
    stderr: string;
    reason: string;
}
export declare function reports(events: AsyncIterable<api.Event>): AsyncGenerator<Report, void>;
export declare function gather(reported: AsyncIterable<Report>, onProposal: (proposal: api.Proposal) => unknown): Promise<Result>;
export declare function asks({ state }: api.Proposal): boolean;
export declare function announce({ id }: api.Proposal): void;
