import type * as api from "../api.js";
import { type ProgramOptions } from "./program.js";
export interface NodeOptions extends ProgramOptions {
    /** How many seconds the node may stay silent, except while a command runs; 600 by default. */
    timeout?: number;
}
/** What fills the braces in a route. */
type Values = Record<string, string>;
/** A node on this machine. A call that finds none starts it, and is never sent twice. */
export declare class Node {
    #private;
    constructor({ timeout, ...options }?: NodeOptions);
    /** The writes that wait for a person, or to be sent. */
    proposals(): Promise<api.Proposal[]>;
    /** Votes for a proposal as it was read. The node refuses if it has changed since. */
    approve(proposal: api.Proposal): Promise<api.Proposal>;
    /** Refuses a proposal. Its task is told the reason. */
    deny(proposal: api.Proposal, reason?: string): Promise<api.Proposal>;
    /** Calls any route that answers in JSON. route is its method and path, and values fill the braces in that. */
    call<Answer>(route: string, values?: Values, body?: object): Promise<Answer>;
    /** Is call for an answer in any form. A body of bytes is sent as it is. */
    read(route: string, values?: Values, body?: object): Promise<Uint8Array>;
}
export {};
