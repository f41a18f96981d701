// The file stays in the browser, and goes to the server with each step. See uploads/orders.py.

import { Latest, replaceContents } from "./requests.js";

const byId = (id) => document.getElementById(id);
const [start, columns, product] = ["start", "columns", "product"].map(byId);
const requests = new Latest();
// Until the server has looked over a choice of column, the page cannot ask for its unit or show its values.
let isUnchecked = false;

function order(step) {
  const chosen = new FormData(start);
  const choices = { inputs: {}, roles: {} };
  for (const slot of columns.querySelectorAll(".slot")) {
    const mapped = [...slot.querySelectorAll("[data-written]")].filter((menu) => menu.value);
    choices[slot.dataset.group][slot.dataset.name] = {
      ...JSON.parse(slot.querySelector(".source").value || "{}"),
      unit: slot.querySelector(".unit")?.value || null,
      values: Object.fromEntries(mapped.map((menu) => [JSON.parse(menu.dataset.written), JSON.parse(menu.value)])),
    };
  }
  return {
    step,
    file_name: byId("file").files[0].name,
    job: chosen.get("job"),
    models: chosen.getAll("models"),
    as_workbook: JSON.parse(byId("as-workbook")?.value ?? "null"),
    ...Object.fromEntries(
      ["sheet", "header_row", "decimal", "date_order", "duplicates"].map((name) => [name, chosen.get(name).trim() || null]),
    ),
    ...choices,
  };
}

async function partsOf(response) {
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(10);
  return { html: JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), file: bytes.subarray(end + 1) };
}

async function fileContents() {
  const [file] = byId("file").files;
  const most = Number(byId("file").dataset.mostBytes);
  if (file.size > most) throw new Error(`${file.name} is larger than the ${most / 2 ** 20} MB that an upload may be.`);
  // A browser will not read a file that has been saved since it was chosen.
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    // Choosing the same name again would raise no event, and so keep what was confirmed for the old contents.
    byId("file").value = "";
    columns.replaceChildren();
    throw new Error("The file has changed. Choose it again.");
  }
  return file;
}

// Gives the server's answer, or nothing if it refused or has been asked something newer.
async function send(step, progress) {
  forgetProduct();
  byId("progress").textContent = progress;
  try {
    const line = JSON.stringify(order(step));
    const body = fileContents().then((file) => new Blob([line, "\n", file]));
    const answer = await requests.post("spreadsheet", body, partsOf);
    if (answer) byId("progress").textContent = "";
    return answer;
  } catch (error) {
    byId("progress").textContent = "";
    byId("trouble").textContent = error.message;
    byId("trouble").focus();
    if (error.message.includes(byId("reading").querySelector("summary").textContent)) byId("reading").open = true;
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

start.addEventListener("input", ({ target }) => {
  forgetProduct();
  const models = [...start.querySelectorAll("[name=models]")];
  if (target.name === "models" && start.elements.job.value === "monitor") {
    for (const box of models) box.checked &&= box === target;
  }
  // Settling how numbers or dates are written keeps the columns that have been confirmed.
  if (!["decimal", "date_order"].includes(target.name)) columns.replaceChildren();
});

start.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await inspect()) {
    byId("columns-title").focus();
    byId("columns-title").scrollIntoView();
  }
});

columns.addEventListener("input", ({ target }) => {
  if (target.matches(".source")) for (const about of target.closest(".slot").querySelectorAll(".about")) about.remove();
  if (isUnchecked || target.matches(".source, .unit")) inspect();
  else forgetProduct();
});

columns.addEventListener("submit", async (event) => {
  event.preventDefault();
  // The last change may have something to show before the job is run.
  if (isUnchecked && !((await inspect()) && columns.reportValidity())) return;
  const answer = await send("run", "Working. A large file can take a minute…");
  if (!answer) return;
  product.innerHTML = answer.html;
  byId("download").href = URL.createObjectURL(new Blob([answer.file], { type: "application/octet-stream" }));
  byId("product-title").focus();
  product.scrollIntoView();
});
