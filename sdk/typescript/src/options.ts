// Turns a caller's options into a task's description.

import type * as api from "../api.js";

/** A string is run by /bin/sh -c, and a list without a shell. */
export type Command = string | string[];

const specKeys = ["name", "image", "cpus", "memory", "disk", "priority", "energy", "env", "user", "use", "grants", "steps", "checkpoints"] as const;

/** The keys of a task file. read, write and deny each add lines to grants. */
export interface Options extends Pick<api.Spec, (typeof specKeys)[number]> {
  /** In seconds. */
  timeout?: number;
  read?: string[];
  write?: string[];
  deny?: string[];
}

export function specOf({ read = [], write = [], deny = [], timeout, ...spec }: Options): api.Spec {
  const unknown = Object.keys(spec).find((key) => !specKeys.some((known) => known === key));
  if (unknown !== undefined) throw new TypeError(`unknown option ${unknown} (use ${specKeys.join(", ")}, timeout, read, write or deny)`);
  const lines = [...read.map((line) => ({ read: line })), ...write.map((line) => ({ write: line })), ...deny.map((line) => ({ deny: line }))];
  return { ...spec, grants: [...(spec.grants ?? []), ...lines], timeout: duration(timeout) };
}

export function duration(seconds?: number): string | undefined {
  if (seconds === undefined) return undefined;
  if (!Number.isFinite(seconds) || seconds <= 0) throw new RangeError(`timeout is ${seconds} (give more than 0 seconds)`);
  return `${Math.ceil(seconds * 1000)}ms`;
}
