import { address } from "./service.js";

const dark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", dark);

const spec = await (await fetch(address("openapi.json"))).json();
// Only the browser knows a proxy's path prefix, which "Try it out" needs.
spec.servers = [{ url: address(".").href.replace(/\/$/, "") }];
SwaggerUIBundle({ spec, dom_id: "#docs", validatorUrl: null, displayRequestDuration: true });
