// Runs the hutch command, which knows where the node is and holds an operator's key.

import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { HutchError } from "./errors.js";

export interface ProgramOptions {
  /** The state folder. Without it, it is the one that the hutch command would use. */
  home?: string;
  /** The hutch command, if it is not on PATH. */
  binary?: string;
}

/** @internal */
export function start({ home, binary = "hutch" }: ProgramOptions, args: string[], stdin = "") {
  const child = spawn(binary, args, { env: home === undefined ? process.env : { ...process.env, HUTCH_HOME: home } });
  const ended = new Promise<number | null>((resolve, reject) => {
    child.on("close", resolve);
    child.on("error", (error) => reject(new HutchError(`run ${binary}: ${error.message} (put hutch on PATH, or give its path as binary)`)));
  });
  ended.catch(() => {}); // a caller may await it only after the output
  child.stdin.on("error", () => {}).end(stdin); // a command that fails before it reads says why
  return { child, ended };
}

/** @internal */
export async function run(options: ProgramOptions, args: string[], stdin?: string, timeout?: number) {
  const { child, ended } = start(options, args, stdin);
  const longest = 2 ** 31 - 1; // a timer that is set for longer fires at once
  const timer = timeout === undefined || timeout * 1000 > longest ? undefined : setTimeout(() => child.kill(), timeout * 1000);
  const [code, stdout, stderr] = await Promise.all([ended, text(child.stdout), text(child.stderr)]).finally(() => clearTimeout(timer));
  if (child.killed) throw new HutchError(`hutch ${args.join(" ")} did not finish in ${timeout} s`);
  return { code, stdout, stderr };
}

/** @internal */
export function failure(stderr: string, code: number | null): HutchError {
  return new HutchError(stderr.trim().replace(/^hutch: /, "") || `hutch ended with exit code ${code}`);
}
