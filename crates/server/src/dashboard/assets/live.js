// Sends requests to the service, and keeps the fragments of the page up to date.

import { patchElement } from "./patch.js";

// Durations are in milliseconds.
const POLL_INTERVAL = 500;
const RETRY_DELAY = 2000;
// Longer than the service's long-poll timeout, so that it expires only on a dead connection.
const POLL_TIMEOUT = 75_000;
// An element whose update takes this long is marked as busy.
const BUSY_DELAY = 1500;

const sleep = (duration) => new Promise((resolve) => setTimeout(resolve, duration));
const emitEvent = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

export async function sendRequest(path, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.token}` };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  const text = await response.text();
  const json = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (response.status === 401) emitEvent("unauthorized");
  if (response.ok) return json;
  const message = json.error ? `${json.error}; ${json.help}` : `the service answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

// Loads the fragments of one route. It has at most one request in flight, and repeats it if refreshed meanwhile.
export class FragmentLoader {
  #url;
  #isStale = false;
  #request;

  // `getUrl` returns a falsy value while the route is not needed. The elements in `slowIds` are emptied when the URL changes.
  constructor(getUrl, slowIds = []) {
    this.getUrl = getUrl;
    this.slowElements = slowIds.map((id) => document.getElementById(id));
  }

  refresh() {
    const url = this.getUrl();
    if (!url || url !== this.#url) {
      this.#request?.abort();
      this.#request = undefined;
    }
    if (!url) return;
    if (url !== this.#url) for (const element of this.slowElements) element.replaceChildren();
    this.#url = url;
    this.#isStale = true;
    if (!this.#request) this.#run((this.#request = new AbortController()));
  }

  async #run({ signal }) {
    const setBusy = (isBusy) => this.slowElements.forEach((element) => (element.ariaBusy = isBusy));
    while (this.#isStale && !signal.aborted) {
      this.#isStale = false;
      const timer = setTimeout(() => signal.aborted || setBusy(true), BUSY_DELAY);
      try {
        const fragments = await sendRequest(this.#url, { signal });
        if (signal.aborted) return;
        for (const [id, html] of Object.entries(fragments)) patchElement(document.getElementById(id), html);
        setBusy(false);
        emitEvent("patched");
      } catch {
        if (signal.aborted) return;
        this.#isStale = true;
        setBusy(true);
        await sleep(RETRY_DELAY);
      } finally {
        clearTimeout(timer);
      }
    }
    if (!signal.aborted) this.#request = undefined;
  }
}

// Long-polls the status. Emits "changed" when the state may have changed, and "disconnected" when a request fails.
export async function pollStatus() {
  let tag;
  while (sessionStorage.token) {
    try {
      const query = tag === undefined ? "" : `?${new URLSearchParams({ after: tag })}`;
      const status = await sendRequest(`api/v1/status${query}`, { signal: AbortSignal.timeout(POLL_TIMEOUT) });
      tag = status.tag;
      emitEvent("changed", status);
      await sleep(POLL_INTERVAL);
    } catch {
      tag = undefined;
      emitEvent("disconnected");
      await sleep(RETRY_DELAY);
    }
  }
}
