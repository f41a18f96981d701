// The file stays in the browser, and goes to the server with each step. See uploads/orders.py.

import { Latest, element, replaceContents } from "./requests.js";

const byId = (id) => document.getElementById(id);
const [start, columns, product] = ["start", "columns", "product"].map(byId);
const requests = new Latest();
// Until the server has looked over a choice of column, the page cannot ask for its unit or show its values.
let isUnchecked = false;

const READING = ["sheet", "header_row", "decimal", "date_order", "totals", "duplicates"];
// What has been confirmed for this file. It outlasts a change of job or model.
let kept = { inputs: {}, roles: {}, options: {} };
let mapping = "";

function choiceIn(slot) {
  const source = JSON.parse(slot.querySelector(".source").value || "{}");
  for (const menu of slot.querySelectorAll("[data-part]")) source[menu.dataset.part] = menu.value;
  const rest = JSON.parse(slot.dataset.rest);
  const values = new Map(Object.entries(rest.values ?? {}));
  for (const menu of slot.querySelectorAll("[data-written]")) {
    if (menu.value) values.set(JSON.parse(menu.dataset.written), JSON.parse(menu.value));
  }
  const unit = (slot.querySelector(".unit")?.value ?? rest.unit) || null;
  return { ...rest, ...source, unit, values: Object.fromEntries(values) };
}

function keepChoices() {
  for (const slot of columns.querySelectorAll(".slot")) {
    // A line that is merely still empty is no choice, and must not outrank a name in another sheet.
    const isChosen = slot.querySelector(".source").value || slot.dataset.changed;
    if (isChosen) kept[slot.dataset.group][slot.dataset.name] = choiceIn(slot);
  }
  for (const field of columns.querySelectorAll("[data-option]")) {
    const entered = field.type === "checkbox" ? field.checked && "yes" : field.value;
    if (entered) kept.options[field.dataset.option] = entered;
    else delete kept.options[field.dataset.option];
  }
}

function forgetChoices() {
  kept = { inputs: {}, roles: {}, options: {} };
  columns.replaceChildren();
}

function order(step, wanted) {
  const chosen = new FormData(start);
  keepChoices();
  return {
    step,
    product: wanted,
    file_name: byId("file").files[0].name,
    job: chosen.get("job"),
    models: chosen.getAll("models"),
    own_risks: chosen.has("own_risks"),
    as_workbook: JSON.parse(byId("as-workbook")?.value ?? "null"),
    mapping,
    ...Object.fromEntries(READING.map((name) => [name, chosen.get(name).trim() || null])),
    ...kept,
  };
}

const addressOf = (bytes) => URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));

async function partsOf(response) {
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(10);
  return { html: JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), file: bytes.subarray(end + 1) };
}

async function fileContents() {
  const [file] = byId("file").files;
  const most = Number(byId("file").dataset.mostBytes);
  if (file.size > most) throw new Error(`${file.name} is larger than the ${most / 2 ** 20} MB that an upload may be. ${byId("file").dataset.instead}`);
  // A browser will not read a file that has been saved since it was chosen.
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    // Choosing the same name again would raise no event, and so keep what was confirmed for the old contents.
    byId("file").value = "";
    forgetChoices();
    throw new Error("The file has changed. Choose it again.");
  }
  return file;
}

// Gives the server's answer, or nothing if it refused or has been asked something newer.
async function send(step, progress, wanted = "main") {
  if (wanted === "main") forgetProduct();
  byId("progress").textContent = progress;
  try {
    const line = JSON.stringify(order(step, wanted));
    const body = fileContents().then((file) => new Blob([line, "\n", file]));
    const answer = await requests.post("spreadsheet", body, partsOf);
    if (answer) byId("progress").textContent = "";
    return answer;
  } catch (error) {
    byId("progress").textContent = "";
    byId("trouble").textContent = error.message;
    byId("trouble").focus();
    for (const folded of document.querySelectorAll("#reading, #options")) {
      folded.open ||= error.message.includes(`"${folded.querySelector("summary").textContent}"`);
    }
  }
}

// A download made from other choices than those on the page would mislead.
function forgetProduct() {
  requests.cancel();
  if (byId("download")) URL.revokeObjectURL(byId("download").href);
  product.replaceChildren();
  byId("trouble").textContent = byId("progress").textContent = "";
}

async function inspect() {
  isUnchecked = true;
  const answer = await send("inspect", "Reading the file…");
  if (!answer) return;
  isUnchecked = false;
  replaceContents(columns, answer.html);
  return answer;
}

start.addEventListener("input", async ({ target }) => {
  forgetProduct();
  if (target.matches("[name=models], [name=own_risks]") && start.querySelector("[name=job]:checked:not([data-several])")) {
    for (const box of start.querySelectorAll("[name=models], [name=own_risks]")) box.checked &&= box === target;
  }
  if (target.id === "file") for (const name of READING) start.elements[name].value = "";
  if (target.type === "file") forgetChoices();
  // Settling how numbers, dates or odd rows are read leaves the columns on the page.
  else if (READING.slice(2).includes(target.name)) isUnchecked = true;
  else clearColumns();
  if (target.id === "mapping") mapping = (await target.files[0]?.text()) ?? "";
});

function clearColumns() {
  keepChoices();
  columns.replaceChildren();
}

start.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await inspect()) {
    byId("columns-title").focus();
    byId("columns-title").scrollIntoView();
  }
});

columns.addEventListener("input", ({ target }) => {
  if (target.matches(".source")) {
    const slot = target.closest(".slot");
    Object.assign(slot.dataset, { rest: "{}", changed: "yes" });
    for (const about of slot.querySelectorAll(".about")) about.remove();
  }
  if (target.dataset.sets) isUnchecked = true;
  if (target.matches("select:not([data-sets])") && (isUnchecked || target.matches(".source, .unit, [data-part]"))) inspect();
  else forgetProduct();
});

columns.addEventListener("change", ({ target }) => {
  if (!target.dataset.sets) return;
  if (target.dataset.sets === "sheet") start.elements.header_row.value = "";
  start.elements[target.dataset.sets].value = target.value;
  inspect();
});

columns.addEventListener("submit", async (event) => {
  event.preventDefault();
  // The last change may have something to show before the job is run.
  if (isUnchecked && !((await inspect()) && columns.reportValidity())) return;
  const answer = await send("run", "Working. A large file can take a minute…");
  if (!answer) return;
  product.innerHTML = answer.html;
  byId("download").href = addressOf(answer.file);
  byId("product-title").focus();
  product.scrollIntoView();
});

product.addEventListener("click", async ({ target }) => {
  if (target.dataset.job) {
    start.elements.job.value = target.dataset.job;
    clearColumns();
    start.requestSubmit();
  } else if (target.dataset.product) {
    const answer = await send("run", "Making it…", target.dataset.product);
    if (!answer) return;
    const link = new DOMParser().parseFromString(answer.html, "text/html").getElementById("download");
    element("a", { href: addressOf(answer.file), download: link.download }).click();
  }
});
