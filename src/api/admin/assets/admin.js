// Conveniences on top of pages that the server renders.
"use strict";

const POLL_MILLIS = 1000;

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const shifted = new Date(date - date.getTimezoneOffset() * 60000);
    time.title = time.textContent;
    time.textContent = shifted.toISOString().slice(0, 19).replace("T", " ");
  }
}

// On a phone a row is a card, whose cells must say what they are.
function labelCells(root) {
  for (const table of root.querySelectorAll(".sheet table")) {
    const headings = [...table.tHead.rows[0].cells].map((it) => it.textContent);
    for (const cell of table.querySelectorAll("td:not([colspan], .name, .wide)")) {
      if (headings[cell.cellIndex]) cell.dataset.label = headings[cell.cellIndex];
    }
  }
}

function prepare(root) {
  showLocalTimes(root);
  labelCells(root);
  root.querySelectorAll("[data-needs-ticks]").forEach((it) => followTicks(it.form));
}

// Shows what these parts of the page have become.
async function refresh(parts) {
  const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  prepare(fresh);
  for (const part of parts) {
    if (fresh.querySelector(part)) document.querySelector(part)?.replaceWith(fresh.querySelector(part));
  }
}

// Fills an element with the fragment at its data-load, again and again while that has a data-poll.
async function load(element) {
  try {
    const reply = await fetch(element.dataset.load);
    if (!reply.ok) throw new Error((await reply.json()).error);
    element.innerHTML = await reply.text();
    prepare(element);
    if (element.querySelector("[data-poll]")) {
      element.dataset.stale = "";
      setTimeout(load, POLL_MILLIS, element);
    } else if (element.closest("[data-stale]")) {
      await refresh([".tiles", ".columns"]);
    }
  } catch (error) {
    const problem = document.createElement("p");
    problem.className = "problem";
    problem.textContent = error.message;
    element.replaceChildren(problem);
  }
}

// The clipboard API is missing on plain HTTP, unless the host is local.
async function copy(button) {
  const source = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    getSelection().selectAllChildren(source);
    if (!document.execCommand("copy")) return;
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Returns whether the file was stored. The server first asks about one that would cost something.
async function store(address, key, file) {
  const send = async (seen) => {
    try {
      return await fetch(`${address}&${new URLSearchParams({ key, type: file.type, seen })}`, {
        method: "POST",
        headers: { "content-type": "application/octet-stream" },
        body: file,
      });
    } catch {
      throw new Error("the connection was lost, or the file could not be read; choose it again");
    }
  };
  let reply = await send("");
  while (reply.status === 412) {
    const { error: question, seen } = await reply.json();
    if (!confirm(question)) return false;
    reply = await send(seen);
  }
  if (!reply.ok) throw new Error((await reply.json()).error);
  return true;
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// One file's failure holds up no other, and the report has a line for each.
async function upload(input) {
  const [files, status] = [[...input.files], document.getElementById("uploading")];
  const place = new URL(input.dataset.upload, location).searchParams;
  const [summary, list] = [make("strong"), make("ul", { className: "names" })];
  const counts = { stored: 0, skipped: 0, failed: 0 };
  Object.assign(status, { hidden: false, className: "notice" }).replaceChildren(summary, list);
  input.disabled = true;
  for (const [at, file] of files.entries()) {
    summary.textContent = `Uploading ${file.name} (${at + 1} of ${files.length})…`;
    const key = (place.get("prefix") ?? "") + file.name;
    const href = `/object?${new URLSearchParams({ bucket: place.get("bucket"), key })}`;
    try {
      const outcome = (await store(input.dataset.upload, key, file)) ? "stored" : "skipped";
      counts[outcome]++;
      list.append(make("li", {}, outcome === "stored" ? make("a", { href }, file.name) : file.name, `: ${outcome}`));
    } catch (error) {
      counts.failed++;
      list.prepend(make("li", { className: "reason" }, `${file.name}: failed, ${error.message}`));
    }
  }
  // The report must outlive a server that has gone.
  await refresh(["#objects"]).catch(() => {});
  const parts = Object.entries(counts).filter(([, count]) => count);
  summary.textContent = `Uploads: ${parts.map(([outcome, count]) => `${count} ${outcome}`).join(", ")}.`;
  status.className = counts.failed ? "problem" : "notice";
  Object.assign(input, { disabled: false, value: "" });
}

function followTicks(form) {
  const ticked = form.querySelectorAll("td :checked").length;
  form.querySelector("[data-needs-ticks]").disabled = !ticked;
  form.querySelector("[data-tick-all]").checked = ticked === form.querySelectorAll("td [type=checkbox]").length;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-upload]") && target.files.length) upload(target);
  if (target.matches("[data-tick-all]")) {
    target.form.querySelectorAll("td [type=checkbox]").forEach((it) => (it.checked = target.checked));
  }
  if (target.form?.querySelector("[data-needs-ticks]")) followTicks(target.form);
});

// Coming back to a page brings back its ticks.
addEventListener("pageshow", () => document.querySelectorAll("[data-needs-ticks]").forEach((it) => followTicks(it.form)));

// A double click must not make a change twice. Coming back to the page allows it again.
let sentForms = new WeakSet();
addEventListener("pageshow", () => (sentForms = new WeakSet()));
document.addEventListener("submit", (event) => {
  if (sentForms.has(event.target)) event.preventDefault();
  if (event.target.method === "post") sentForms.add(event.target);
});

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  if (event.target.matches("[data-instead]")) {
    const element = event.target.closest("[data-load]");
    element.dataset.load = event.target.dataset.instead;
    load(element);
  }
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

// A page that answers a form takes another address, so that a reload does not send the form again.
const landing = document.querySelector("[data-lands-at]");
if (landing) history.replaceState(null, "", landing.dataset.landsAt);

// The field that a refusal is about, or else its form's only one.
const mistake = document.getElementById("mistake");
if (mistake) {
  const fields = [...(mistake.closest("form")?.querySelectorAll("input:not([type=hidden], [type=checkbox]), textarea") ?? [])];
  const field = fields.length === 1 ? fields[0] : fields.find((it) => it.name === mistake.dataset.field);
  field?.setAttribute("aria-invalid", "true");
  field?.setAttribute("aria-describedby", mistake.id);
  field?.focus({ preventScroll: true });
  mistake.scrollIntoView({ block: "center" });
}

prepare(document);
document.querySelectorAll("[data-load]").forEach(load);
