// The conformance suite imports `fs.globSync`, which came with Node.js 22, for a command that the
// tests do not use. This lets it load on Node.js 20, the oldest that Senate's client supports.
import fs from "node:fs";
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";

const WITH_GLOB_SYNC = 'data:text/javascript,export * from "node:fs"; export let globSync;';

export function resolve(specifier, context, next) {
  const isSuite = context.parentURL?.includes("/@modelcontextprotocol/conformance/dist/");
  return next(isSuite && specifier === "fs" ? WITH_GLOB_SYNC : specifier, context);
}

if (isMainThread && !fs.globSync) register(import.meta.url);
