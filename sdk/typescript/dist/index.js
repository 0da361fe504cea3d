// Sandboxes on a hutch node, and tasks on a fleet. docs/guides/sdks.md is the manual.
export { HutchError } from "./errors.js";
export { Fleet } from "./fleet.js";
export { Node } from "./node.js";
export { Sandbox } from "./sandbox.js";
