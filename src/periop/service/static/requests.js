// Requests of which only the newest matters.

const UNREACHABLE = "The server cannot be reached. Check that periop is still running, then try again.";
const SILENT = "The server is not answering. Your answers are still here.";
const lost = () => Promise.reject(new Error(UNREACHABLE));

export class Latest {
  #controller = new AbortController();
  #patience;

  // Without `patience`, in milliseconds, a request waits as long as the server takes.
  constructor(patience) {
    this.#patience = patience;
  }

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  // Gives what `read` makes of the response, or null if a newer request has taken this one's place.
  // The body may be a promise, and the request can be replaced while it waits for that too.
  async post(address, awaited, read = (response) => response.json()) {
    this.cancel();
    const controller = this.#controller;
    const { signal } = controller;
    const isReplaced = () => controller !== this.#controller;
    const timeout = this.#patience && setTimeout(() => controller.abort(), this.#patience);
    try {
      const body = await awaited;
      const isFile = body instanceof Blob;
      const response = await fetch(address, {
        method: "POST",
        headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
        body: isFile ? body : JSON.stringify(body),
        signal,
      }).catch(lost);
      if (!response.ok) throw new Error(await reasonIn(response));
      const answer = await read(response).catch(lost);
      return isReplaced() ? null : answer;
    } catch (error) {
      if (isReplaced()) return null;
      throw signal.aborted ? new Error(SILENT) : error;
    } finally {
      clearTimeout(timeout);
    }
  }
}

async function reasonIn(response) {
  try {
    return (await response.json()).errors.map((fault) => fault.message).join("\n");
  } catch {
    return `The server refused the request (${response.status} ${response.statusText}).`;
  }
}

// Swaps an element's contents, keeping the keyboard's place and whatever the user has unfolded.
export function replaceContents(element, html) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  const unfolded = [...element.querySelectorAll("details[open][id]")].map((details) => details.id);
  element.innerHTML = html;
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

export const PATIENCE_MS = 8000;
const DOUBLE_TAP_MS = 600;
let stillness;

// Call this when the page moves under a finger: see `.moving` in the style sheet.
export function holdStill() {
  document.body.classList.add("moving");
  clearTimeout(stillness);
  stillness = setTimeout(() => document.body.classList.remove("moving"), DOUBLE_TAP_MS);
}

export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}
