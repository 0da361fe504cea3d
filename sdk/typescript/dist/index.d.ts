export type * as api from "../api.js";
export { HutchError } from "./errors.js";
export type { Files } from "./files.js";
export { type DispatchOptions, type EventOptions, Fleet, type FleetOptions } from "./fleet.js";
export { Node, type NodeOptions } from "./node.js";
export type { Command, Options } from "./options.js";
export type { Report, Result } from "./output.js";
export { type RunOptions, Sandbox, type StreamOptions } from "./sandbox.js";
