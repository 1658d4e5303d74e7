// Sign-in, navigation, and the handlers for buttons and keys.

import { FragmentLoader, sendRequest, pollStatus } from "./live.js";
import { patchElement } from "./patch.js";

const INITIAL_ROW_COUNT = 50;
const TOAST_DURATION = 10_000;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const hiddenBanners = new Set();
let view, node, pendingRequest, toastTimer;
let rows = INITIAL_ROW_COUNT;

const buildUrl = (name, query) => `dashboard/${name}?${new URLSearchParams(query)}`;
// A background tab updates the ranking, which sets its title, and requests no slow fragments.
const onlyInView = (name, getUrl) => () => view === name && !document.hidden && getUrl();
const ranking = new FragmentLoader(() => buildUrl("hosts", { search: byId("search").value, rows }));
const loaders = [
  ranking,
  new FragmentLoader(() => buildUrl("health")),
  new FragmentLoader(onlyInView("overview", () => buildUrl("advice")), ["advice"]),
  new FragmentLoader(onlyInView("overview", () => buildUrl("history", { range: byId("range").value })), ["history"]),
  new FragmentLoader(onlyInView("host", () => buildUrl("host", { node })), ["host-head", "host-journal"]),
  new FragmentLoader(onlyInView("host", () => buildUrl("alerts", { node })), ["host-alerts"]),
  new FragmentLoader(onlyInView("host", () => buildUrl("advice", { node })), ["host-advice"]),
  new FragmentLoader(onlyInView("host", () => buildUrl("explanation", { node, latest: byId("latest").value })), ["explanation"]),
  new FragmentLoader(onlyInView("journal", () => buildUrl("journal")), ["journal"]),
];

function refreshAll() {
  if (!byId("console").hidden) for (const loader of loaders) loader.refresh();
}

// Applies the client-side state that the fragments do not contain.
function applyClientState() {
  for (const row of byId("hosts").querySelectorAll(".host")) row.ariaCurrent = row.dataset.node === node || null;
  for (const banner of byId("banners").children) banner.hidden = hiddenBanners.has(banner.dataset.key);
  const flags = Number(byId("answer").firstElementChild?.dataset.flags);
  document.title = flags ? `(${flags}) bagwatch` : "bagwatch";
}

function navigate() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  view = ["host", "journal", "sources"].find((name) => parameters.has(name)) ?? "overview";
  node = parameters.get("host");
  for (const pane of main.children) pane.hidden = pane.dataset.view !== view;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = (tab.hash.slice(1) || "overview") === view ? "page" : null;
  byId("console").dataset.showing = view;
  main.scrollTo(0, 0);
  scrollTo(0, 0);
  applyClientState();
  refreshAll();
}

function showToast(text, undo) {
  const message = Object.assign(document.createElement("span"), { textContent: text });
  const button = Object.assign(document.createElement("button"), { textContent: "Undo", onclick: undo });
  byId("toast").replaceChildren(message, ...(undo ? [button] : []));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_DURATION);
}

async function postAction(path, body, successMessage) {
  try {
    const { id } = await sendRequest(`api/v1/${path}`, { body });
    showToast(successMessage, path === "verdicts" && (() => withdrawEntry(id)));
  } catch (error) {
    showToast(`That did not work: ${error.message}.`);
  }
  refreshAll();
}

const withdrawEntry = (id) => postAction(`entries/${id}/withdraw`, {}, "Withdrawn. It no longer counts.");

// The request is built when the dialog opens, so that updates behind the dialog cannot change its subject.
function openDialog(button) {
  const { action } = button.dataset;
  const label = button.textContent;
  const subject = button.closest("[data-source]")?.dataset.source ?? node;
  const request = {
    close: ["flags/close", { node: subject }, `Closed the flag on ${subject}.`],
    forget: ["sources/forget", { name: subject }, `Forgot ${subject}.`],
  }[action];
  pendingRequest = request ?? ["verdicts", { node: subject, verdict: action }, `Recorded for ${subject}: ${label.toLowerCase()}.`];
  byId("question").textContent = `${label}: ${subject}`;
  byId("effect").textContent = button.title + (request ? "" : " You can withdraw this later.");
  dialog.querySelector(".primary").textContent = request ? label : "Record";
  dialog.showModal();
  dialog.querySelector(".primary").focus();
}

// Reloading removes all network data from the page.
function signOut() {
  delete sessionStorage.token;
  location.reload();
}

const actions = {
  ask: openDialog,
  signOut,
  cancel: () => dialog.close(),
  confirm() {
    dialog.close();
    postAction(...pendingRequest);
  },
  withdraw: (button) => withdrawEntry(button.dataset.entry),
  restore: (button) => postAction(`entries/${button.dataset.entry}/restore`, {}, "Restored. It counts again."),
  more() {
    rows *= 4;
    ranking.refresh();
  },
  hide(button) {
    hiddenBanners.add(button.closest(".banner").dataset.key);
    applyClientState();
  },
};

document.addEventListener("click", ({ target }) => {
  const control = target.closest("[data-do], [data-node]");
  if (control?.dataset.do) actions[control.dataset.do](control);
  else if (control) location.hash = new URLSearchParams({ host: control.dataset.node });
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.open || byId("console").hidden) return;
  const focusTargets = [byId("search"), ...byId("hosts").querySelectorAll("button")];
  const isTyping = target.matches("input, select");
  const offset = (focusTargets.includes(target) && { ArrowDown: 1, ArrowUp: -1 }[key]) || (!isTyping && { j: 1, k: -1 }[key]);
  if (offset) focusTargets[Math.max(focusTargets.indexOf(target), 0) + offset]?.focus();
  else if (key === "/" && !isTyping) focusTargets[0].select();
  else if (key === "Enter" && target === focusTargets[0]) focusTargets[1]?.click();
  else if (key === "Escape" && !isTyping) location.hash = "";
  else if (key === "ArrowRight" && !isTyping && focusTargets.includes(target)) main.focus();
  else return;
  event.preventDefault();
});

byId("search").addEventListener("input", () => {
  rows = INITIAL_ROW_COUNT;
  ranking.refresh();
});
for (const id of ["range", "latest"]) byId(id).addEventListener("change", refreshAll);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refreshAll);
document.addEventListener("patched", applyClientState);

// Errors of the model file, the webhook and followed logs, which only the status reports.
function buildErrorBanners(status) {
  const texts = [status.model_error, status.webhook_error, ...Object.values(status.follow_errors)];
  const banner = (textContent) => Object.assign(document.createElement("p"), { className: "banner error", textContent });
  return texts.filter(Boolean).map((text) => banner(text[0].toUpperCase() + text.slice(1)).outerHTML).join("");
}

document.addEventListener("changed", ({ detail: status }) => {
  patchElement(byId("component-errors"), buildErrorBanners(status));
  byId("lost").hidden = true;
  byId("connection-status").textContent = "Live";
  refreshAll();
});

document.addEventListener("disconnected", () => {
  if (!byId("lost").hidden) return;
  const time = new Date().toISOString().slice(11, 19);
  byId("lost").textContent = `The connection was lost at ${time} UTC, so what is shown may be out of date. Trying again.`;
  byId("lost").hidden = false;
  byId("connection-status").textContent = "Offline";
});

document.addEventListener("unauthorized", () => byId("console").hidden || signOut());

function showConsole() {
  byId("sign-in").hidden = true;
  byId("console").hidden = false;
  byId("address").textContent = new URL("api/v1/events", location).href;
  navigate();
  pollStatus();
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  try {
    sessionStorage.token = token;
    await sendRequest("api/v1/status");
    byId("token").value = "";
    if (byId("console").hidden) showConsole();
  } catch (error) {
    delete sessionStorage.token;
    // fetch rejects a header with other characters, without sending the request.
    const isWrong = error.status === 401 || /[^ -~]/.test(token);
    byId("sign-in-error").textContent = isWrong ? "That is not the token." : `Cannot sign in: ${error.message}.`;
    byId("token").select();
  }
});

if (sessionStorage.token) showConsole();
else {
  byId("sign-in").hidden = false;
  byId("token").focus();
}
