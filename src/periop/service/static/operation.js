// The type-ahead choice of an operation.

import { Latest, PATIENCE_MS, element, holdStill } from "./requests.js";

// `onChoice` gets the chosen operation, or null once its name has been edited. Words added to it keep it.
export function operationSearch(box, onChoice) {
  const input = box.querySelector("input");
  const list = box.querySelector("ul");
  const status = box.querySelector("[role=status]");
  const requests = new Latest(PATIENCE_MS);
  let matches = [];
  let chosen = null;
  let active = -1;
  let isOutOfDate = false;

  function show(found) {
    matches = found;
    isOutOfDate = false;
    list.replaceChildren(
      ...found.map((match, index) =>
        element(
          "li",
          { id: `operation-${index}`, role: "option", onclick: () => choose(match) },
          match.name,
          element("small", {}, match.detail),
        ),
      ),
    );
    list.hidden = !found.length;
    input.ariaExpanded = String(!list.hidden);
    highlight(-1);
    // A phone's keyboard covers the lower half of the screen.
    if (found.length && box.getBoundingClientRect().top > innerHeight / 3) box.scrollIntoView();
  }

  function highlight(index) {
    active = index;
    [...list.children].forEach((item, position) => (item.ariaSelected = String(position === index)));
    if (index < 0) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", list.children[index].id);
    list.children[index].scrollIntoView({ block: "nearest" });
  }

  function close(message = "") {
    if (matches.length) holdStill();
    requests.cancel();
    show([]);
    status.textContent = message;
  }

  function choose(match) {
    chosen = match;
    input.value = match.name;
    close(match.detail && `The list has: ${match.detail}.`);
    onChoice(match);
  }

  input.addEventListener("input", async () => {
    if (chosen && input.value.toLowerCase().includes(chosen.name.toLowerCase())) {
      return close("Severity and specialty are kept. Change them if this makes it a bigger operation.");
    }
    chosen = null;
    onChoice(null);
    // Enter must not take the one match for what had been typed before.
    isOutOfDate = true;
    highlight(-1);
    if (!input.value.trim()) return close();
    try {
      const found = await requests.post("calculator/operations", { text: input.value });
      if (!found) return;
      show(found);
      status.textContent = found.length ? "" : "Not on the list. Choose its severity and specialty below.";
    } catch (error) {
      close(error.message);
    }
  });

  input.addEventListener("keydown", (event) => {
    if (!matches.length) return;
    if (event.key === "ArrowDown") highlight((active + 1) % matches.length);
    else if (event.key === "ArrowUp") highlight((active < 1 ? matches.length : active) - 1);
    else if (event.key === "Enter" && active >= 0) choose(matches[active]);
    else if (event.key === "Enter" && matches.length === 1 && !isOutOfDate) choose(matches[0]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });

  // Closing on blur would move the page under a finger that is on its way to something else.
  document.addEventListener("click", (event) => matches.length && !box.contains(event.target) && close());
  input.addEventListener("keydown", (event) => event.key === "Tab" && matches.length && close());

  return {
    name: () => input.value.trim(),
    clear() {
      chosen = null;
      input.value = "";
      close();
    },
  };
}
