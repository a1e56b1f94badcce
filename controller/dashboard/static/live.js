// Fetches this page again and again, swaps in the parts that changed, and sends its forms.

const POLL_MS = 400;
const GUARD_MS = 600; // a form this new takes no answer: the click was meant for the one that it replaced
const GONE = "The dashboard doesn't answer. Start `limen dashboard` again, and open the address that it prints.";

const trouble = document.getElementById("trouble");
const message = document.getElementById("message");
const shown = new Map([...document.querySelectorAll("main > div")].map((part) => [part.id, part.innerHTML]));
const drafts = new Map(); // what has been typed, by step and field
let asked = 0;
let answered = 0;
let pressed = false;

const draftKey = (field) => `${field.form.dataset.step} ${field.name}`;

function swap(part) {
  const old = document.getElementById(part.id);
  const focused = old.contains(document.activeElement) || document.activeElement === document.body;
  shown.set(part.id, part.innerHTML);
  old.replaceWith(part);
  for (const field of part.querySelectorAll("input:not([type])")) {
    field.value = drafts.get(draftKey(field)) ?? field.value;
  }
  for (const button of part.querySelectorAll("[data-guarded] button:enabled")) {
    button.disabled = true;
    setTimeout(() => (button.disabled = false), GUARD_MS);
  }
  if (focused) part.querySelector("input[name=y][required]")?.focus({ preventScroll: true });
}

function show(page) {
  trouble.textContent = page.getElementById("trouble")?.textContent ?? GONE;
  if (trouble.textContent) return;
  document.title = page.title;
  for (const part of page.querySelectorAll("main > div")) {
    // Swapping a link from under a pressed button would lose the click.
    if (shown.get(part.id) !== part.innerHTML && !(pressed && part.id === "results")) swap(part);
  }
}

async function refresh() {
  const turn = ++asked;
  const text = await fetch(location.pathname).then((reply) => reply.text()).catch(() => "");
  if (turn < answered) return;
  answered = turn;
  show(new DOMParser().parseFromString(text, "text/html"));
}

async function follow() {
  const began = performance.now();
  if (!document.hidden) await refresh();
  const drawing = trouble.textContent ? 0 : performance.now() - began; // a heavy page is asked for less often
  setTimeout(follow, Math.max(POLL_MS, Math.min(drawing, 5 * POLL_MS)));
}

function say(text, ok) {
  message.textContent = text;
  message.className = ok ? "" : "refused";
}

async function send(form, submitter) {
  const body = JSON.stringify(Object.fromEntries(new FormData(form, submitter)));
  form.ariaBusy = "true";
  try {
    const reply = await fetch(location.pathname, { method: "POST", body });
    say(await reply.text(), reply.ok);
  } catch {
    say("No answer came, so this may or may not have taken effect. Check the run's status.", false);
  }
  await refresh();
  form.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.ariaBusy && (!form.dataset.confirm || confirm(form.dataset.confirm))) send(form, event.submitter);
});
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("[data-guarded] button")) event.preventDefault();
});
document.addEventListener("input", (event) => drafts.set(draftKey(event.target), event.target.value));
for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
  document.addEventListener(type, (event) => (pressed = event.buttons === 1));
}
follow();
