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

// Fills an element with the fragment at its data-load, again and again while that has a data-poll.
async function load(element) {
  try {
    const reply = await fetch(element.dataset.load);
    if (!reply.ok) throw new Error((await reply.json()).error);
    element.innerHTML = await reply.text();
    showLocalTimes(element);
    if (element.querySelector("[data-poll]")) setTimeout(load, POLL_MILLIS, element);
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

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

showLocalTimes(document);
document.querySelectorAll("[data-load]").forEach(load);
