// The package as Node imports it. Node has had a WebSocket of its own since version 22.

import { createRequire } from "node:module";
import { platform } from "../transport.js";

if (!globalThis.WebSocket) platform.WebSocket = createRequire(import.meta.url)("ws");

export * from "../index.js";
