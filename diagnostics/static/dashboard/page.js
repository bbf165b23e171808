// What every page does: the time zone cookie, menus, rows, filters, forms, copy buttons, and the policy editor.

const YEAR_SECONDS = 365 * 24 * 60 * 60;
// A choice: a selected line is scrolled to be the fifth in view, so that the lines before it show too.
const SELECTED_LINE_POSITION = 5;

// Time zone

// The server writes times in this zone, from the next page on.
const viewerZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `holacache_zone=${viewerZone}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;

// Menus close on a click outside them, and on Escape.

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(target)) {
      menu.open = false;
    }
  }
});

document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") {
    return;
  }
  const menu = document.querySelector("details.menu[open]");
  if (menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

// A click anywhere in a row follows its link, unless it selects text or is on another link.

document.addEventListener("click", ({ target }) => {
  const row = target.closest("tr[data-url]");
  if (row && !target.closest("a") && getSelection().isCollapsed) {
    location.assign(row.dataset.url);
  }
});

// A picker filters the page at once.

document.addEventListener("change", ({ target }) => {
  target.closest("form.pickers")?.submit();
});

// Forms

// A choice: after this long, as after a download, a form can be sent again.
const RESEND_MILLISECONDS = 5000;
const sentForms = new Set();

// The server acts once anyway. But a second click would replace its first answer, which may show a new key.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") {
    return;
  }
  if (sentForms.has(form)) {
    event.preventDefault();
    return;
  }
  sentForms.add(form);
  setTimeout(() => sentForms.delete(form), RESEND_MILLISECONDS);
});

// Back fetches a form again, and the browser puts the old values into it. So its address must name their revision.
const pinnedForm = document.querySelector("form[data-pinned-url]");
if (pinnedForm) {
  history.replaceState(null, "", pinnedForm.dataset.pinnedUrl);
}

// Copy buttons

async function copySnippet(button) {
  const code = button.closest(".snippet").querySelector("pre");
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // There is no clipboard over plain HTTP, and a browser may refuse it. The selection then stands in for it.
    button.textContent = "Selected";
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) {
    copySnippet(target);
  }
});

// Forms in model cards

// Only one is open at a time, since their fields share ids.
document.addEventListener("htmx:beforeSwap", () => {
  for (const slot of document.querySelectorAll(".slot")) {
    slot.replaceChildren();
  }
});

function showFailure({ detail }) {
  if (!detail.target.matches(".slot")) {
    return;
  }
  const answer = new DOMParser().parseFromString(detail.xhr.responseText, "text/html");
  const message = document.createElement("p");
  message.className = "message error";
  message.role = "alert";
  message.textContent =
    answer.querySelector("#explanation")?.textContent ?? "The form could not be loaded from the server. Try again.";
  detail.target.replaceChildren(message);
}

document.addEventListener("htmx:responseError", showFailure);
document.addEventListener("htmx:sendError", showFailure);

document.addEventListener("htmx:afterSettle", ({ target }) => {
  const firstControl = target.querySelector(".field select, .field input, a.button");
  firstControl?.focus();
});

// The policy editor

const editor = document.querySelector(".editor textarea");

// Lines count from 1.
function selectLine(lineNumber) {
  const lines = editor.value.split("\n");
  let start = 0;
  for (const earlierLine of lines.slice(0, lineNumber - 1)) {
    start += earlierLine.length + "\n".length;
  }
  const line = lines[lineNumber - 1] ?? "";
  editor.focus();
  editor.setSelectionRange(start, start + line.length);

  const lineHeight = parseFloat(getComputedStyle(editor).lineHeight);
  editor.scrollTop = (lineNumber - SELECTED_LINE_POSITION) * lineHeight;
}

function showLineNumbers(gutter) {
  const lineNumbers = editor.value.split("\n").map((_, index) => index + 1);
  gutter.textContent = lineNumbers.join("\n");
}

// Each error has a button that selects its line.
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-line]")) {
    selectLine(Number(target.dataset.line));
  }
});

if (editor) {
  const gutter = editor.previousElementSibling;
  showLineNumbers(gutter);
  editor.addEventListener("input", () => showLineNumbers(gutter));
  editor.addEventListener("scroll", () => {
    gutter.scrollTop = editor.scrollTop;
  });

  const firstError = document.querySelector("[data-line]");
  if (firstError) {
    selectLine(Number(firstError.dataset.line));
  }
}
