// What every page does: the time zone cookie, menus, copy buttons, forms in model cards, and the policy editor.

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
