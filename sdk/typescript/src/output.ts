// What a command reports.

import type * as api from "../api.js";
import { HutchError } from "./errors.js";

const maxOutput = 16 << 20;

export type Report =
  /** A piece of what the command has printed. It may end within a line or a character. */
  | { type: "output"; stream: "stdout" | "stderr"; data: Uint8Array }
  /** A write that holds the command up until a person decides. */
  | { type: "waiting"; proposal: api.Proposal }
  /** The last one. reason is what the code alone does not tell, such as a timeout. */
  | { type: "exit"; code: number; reason: string };

/** A command that has ended. Bytes that are not UTF-8 are replaced. */
export interface Result {
  exitCode: number;
  stdout: string;
  stderr: string;
  reason: string;
}

export async function* reports(events: AsyncIterable<api.Event>): AsyncGenerator<Report, void> {
  let reason = "";
  const asked = new Set<string>(); // each vote is an event too
  for await (const { exit_code, stream, data = "", proposal } of events) {
    if (exit_code !== undefined) {
      yield { type: "exit", code: exit_code, reason };
      return;
    }
    if (stream === "hutch") {
      reason = Buffer.from(data, "base64").toString();
    } else if (stream === "stdout" || stream === "stderr") {
      if (data !== "") yield { type: "output", stream, data: Buffer.from(data, "base64") };
    } else if (proposal && asks(proposal) && !asked.has(`${proposal.id} ${proposal.revision}`)) {
      asked.add(`${proposal.id} ${proposal.revision}`);
      yield { type: "waiting", proposal };
    }
  }
  throw new HutchError("the node went away before the command ended");
}

export async function gather(reported: AsyncIterable<Report>, onProposal: (proposal: api.Proposal) => unknown): Promise<Result> {
  const printed = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
  const sizes = { stdout: 0, stderr: 0 };
  let exit = { code: 0, reason: "" }; // reports ends with the real one, or throws
  for await (const report of reported) {
    if (report.type === "exit") {
      exit = report;
    } else if (report.type === "waiting") {
      await onProposal(report.proposal);
    } else {
      printed[report.stream].push(report.data);
      sizes[report.stream] += report.data.length;
      if (sizes[report.stream] > maxOutput) {
        throw new HutchError(`the command was killed for printing over ${maxOutput >> 20}MiB (use stream, or send its output to a file)`);
      }
    }
  }
  return { exitCode: exit.code, stdout: Buffer.concat(printed.stdout).toString(), stderr: Buffer.concat(printed.stderr).toString(), reason: exit.reason };
}

export function asks({ state }: api.Proposal): boolean {
  return state === "pending" || state === "stale";
}

export function announce({ id }: api.Proposal): void {
  console.warn(`hutch: proposal ${id} waits (hutch proposals ${id}; hutch approve ${id}; hutch deny ${id})`);
}
