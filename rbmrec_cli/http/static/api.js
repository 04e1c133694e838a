// The server's public routes, and the token that they may need.

const TIMEOUT = 120_000; // milliseconds: a large model's scores take long

/** `status` is 0 if no reply came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** One named text in the browser's storage. Where that is turned off, it lasts until a reload. */
export function stored(storage, name) {
  const key = `rbmrec ${location.pathname} ${name}`;
  let latest = null;
  return {
    get() {
      try {
        return latest ?? window[storage].getItem(key);
      } catch {
        return null;
      }
    },
    set(text) {
      latest = text;
      try {
        if (text) window[storage].setItem(key, text);
        else window[storage].removeItem(key);
      } catch {} // `latest` has it
    },
  };
}

const forTab = stored("sessionStorage", "token");
const forDevice = stored("localStorage", "token");

export const token = {
  get: () => forTab.get() || forDevice.get(),
  set(text, remember) {
    forTab.set(text);
    forDevice.set(remember ? text : "");
  },
};

/** A route's address, under whatever prefix the page has. */
export function addressOf(route, query = {}) {
  const address = new URL(route, location.href);
  address.search = new URLSearchParams(
    Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((it) => [name, it])),
  );
  return address.href;
}

async function ask(address, options) {
  // A header holds bytes, and the server compares those of UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get() ?? ""));
  const headers = bytes ? { Authorization: `Bearer ${bytes}` } : {};
  let reply;
  try {
    const signal = AbortSignal.timeout(TIMEOUT);
    reply = await fetch(address, { ...options, headers, signal, cache: "no-store" });
  } catch {
    throw new Refusal(0, "No reply came.");
  }
  const body = await reply.json().catch(() => null);
  if (reply.ok && body) return body;
  if (reply.status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Refusal(
    reply.status,
    body?.error ?? `The server answered ${reply.status}. Its log has the cause.`,
  );
}

export const get = (route, query) => ask(addressOf(route, query));

/** `body` is a file, or else goes as JSON. */
export const post = (route, body) =>
  ask(addressOf(route), {
    method: "POST",
    body: body instanceof Blob ? body : JSON.stringify(body),
  });

/** The reply of /v1/model, once `app.js` has it. */
export const model = {};
