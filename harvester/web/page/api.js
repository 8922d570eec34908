// Asks the server, and asks the user for the token if the server wants one.

import { query } from "page/address.js";
import { h } from "page/dom.js";
import { sentence } from "page/words.js";

let asking = null;

export async function get(route, values = {}) {
  const token = sessionStorage.token;
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(`${route}?${query(values)}`, { headers }).catch(() => {
    throw new Error("The server does not answer. Is harvester serve still running?");
  });
  if (reply.status === 401) {
    if (token === sessionStorage.token) await (asking ??= askForToken(Boolean(token)));
    asking = null;
    return get(route, values);
  }
  if (reply.ok) return reply.json();
  const { error, fix } = await reply.json().catch(() => ({ error: `the server replied ${reply.status}` }));
  throw new Error(`${sentence(error)}. ${fix ?? ""}`);
}

function askForToken(wasWrong) {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", "aria-label": "Token" });
  const hint = wasWrong ? "That token was not accepted." : "This server needs its access token.";
  const form = h("form", { method: "dialog" }, h("p", null, hint), input, h("button.primary", null, "Continue"));
  const dialog = h("dialog", { "aria-label": "Sign in" }, h("h2", null, "Sign in"), form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      sessionStorage.token = input.value.trim();
      dialog.remove();
      resolve();
    });
  });
}
