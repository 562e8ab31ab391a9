// The demo's page. The console takes the token from the address, as it does in a window of its own.

import { byId } from "./dom.js";

byId("console").setAttribute("src", `/console/${location.hash}`);
history.replaceState(null, "", location.pathname);
