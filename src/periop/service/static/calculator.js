// Sends the answers to the server and shows what comes back. No risk is worked out or worded here.

import { operationSearch } from "./operation.js";
import { preferences } from "./preferences.js";
import { Latest, PATIENCE_MS, element, holdStill, replaceContents } from "./requests.js";

const TYPING_PAUSE_MS = 450;

const byId = (id) => document.getElementById(id);
const form = byId("answers");
const questions = [...form.querySelectorAll("fieldset.question")];
const modelBoxes = [...byId("models").querySelectorAll("input")];
const requests = new Latest(PATIENCE_MS);
const laboratoryUnits = [...form.querySelectorAll("select.unit:not([data-per-patient])")];
const kept = preferences(
  new Map([
    ["lead", byId("lead")],
    ...modelBoxes.map((box) => [`model ${box.value}`, box]),
    ...laboratoryUnits.map((menu) => [`unit ${menu.closest(".question").id} ${menu.ariaLabel}`, menu]),
  ]),
);

const newPatient = () => ({ record: null, operation: null, seenRisk: false, estimateFollowedRisk: false });
let patient = newPatient();
let pause;
let updating;

const chosenModels = () => modelBoxes.filter((box) => box.checked);
const unknownBox = (question) => question.querySelector(".unknown input");
const answerTo = (question) => question.querySelector(".answer:checked, .answer:not([type=radio])")?.value ?? "";

function setAnswer(question, value) {
  for (const control of question.querySelectorAll(".answer")) {
    if (control.type === "radio") control.checked = control.value === value;
    else control.value = value;
  }
}

// A band and its measurement are two ways to give one answer, so the later one stands.
function clearOtherAnswers(question, given) {
  for (const control of question.querySelectorAll(".answer")) {
    if (control.type !== given.type) Object.assign(control, control.type === "radio" ? { checked: false } : { value: "" });
  }
}

function showQuestions() {
  const chosen = chosenModels();
  const anyChosen = (names) => chosen.some((box) => JSON.parse(names).includes(box.value));
  const isLead = (box) => box.value === byId("lead").value;
  const [first, ...others] = [...chosen.filter(isLead), ...chosen.filter((box) => !isLead(box))];
  byId("chosen").textContent = first ? first.dataset.title + (others.length ? `, and ${others.length} more` : "") : "None";
  for (const question of questions) {
    const needed = anyChosen(question.dataset.neededBy);
    question.hidden = !needed && !anyChosen(question.dataset.optionalIn);
    question.querySelector(".optional").hidden = needed;
    const unknown = question.querySelector(".unknown");
    if (unknown) unknown.hidden = !("estimate" in question.dataset || anyChosen(question.dataset.filledBy));
  }
  form.querySelector("[data-action=rest-unknown]").hidden = fillable().length < 3;
  if (byId("operation")) byId("operation").hidden = fromOperation().every((question) => question.hidden);
}

const fromOperation = () => questions.filter((question) => "fromOperation" in question.dataset);
const fillable = () =>
  questions.filter((each) => !each.hidden && !("estimate" in each.dataset) && each.querySelector(".unknown:not([hidden])"));

function sheet() {
  const [answers, units, unknown] = [{}, {}, []];
  for (const question of questions.filter((each) => !each.hidden)) {
    const unit = question.querySelector(".unit");
    answers[question.id] = answerTo(question);
    if (unit && !question.querySelector(".answer:checked")) units[question.id] = unit.dataset.unit ?? unit.value;
    if (unknownBox(question)?.checked) unknown.push(question.id);
  }
  const asksOperation = search && !byId("operation").hidden;
  return {
    edition: form.dataset.edition,
    models: chosenModels().map((box) => box.value),
    answers,
    units,
    unknown,
    operation: asksOperation ? search.name() : "",
    listed: (asksOperation && patient.operation?.name) || "",
    lead: byId("lead").value,
    record: patient.record,
    estimate_followed_risk: patient.estimateFollowedRisk,
  };
}

// From the moment an answer changes, what is on the page is out of date and cannot be printed.
function markStale() {
  clearTimeout(pause);
  requests.cancel();
  updating = null;
  byId("results-body").ariaBusy = byId("glance").ariaBusy = "true";
  byId("handout").replaceChildren();
}

function update() {
  markStale();
  updating = requests.post("calculator/results", sheet()).then((parts) => parts && show(parts), showFailure);
  return updating;
}

function show({ results, glance, handout, faults, hints, doubts, shows_risk }) {
  patient.seenRisk ||= shows_risk;
  replaceContents(byId("results-body"), results);
  byId("glance").innerHTML = glance;
  byId("handout").innerHTML = handout;
  byId("results-body").ariaBusy = byId("glance").ariaBusy = "false";
  keepGlanceOutOfTabOrder();
  for (const question of questions) {
    for (const [kind, remarks] of Object.entries({ fault: faults, hint: hints, doubt: doubts })) {
      const [line, remark] = [question.querySelector(`.${kind}`), remarks[question.id] ?? ""];
      if (line.textContent !== remark) line.textContent = remark;
    }
    question.querySelector("input[type=text]")?.setAttribute("aria-invalid", question.id in faults);
  }
  return true;
}

function showFailure(error) {
  const retry = element("button", { type: "button", onclick: update }, "Try again");
  byId("results-body").replaceChildren(element("p", { className: "notice" }, error.message), retry);
  byId("glance").replaceChildren(element("button", { type: "button", onclick: update }, "No result. Ask again"));
  byId("results-body").ariaBusy = byId("glance").ariaBusy = "false";
}

// The results come straight after the last question, so a keyboard has no need of the short cut.
const keepGlanceOutOfTabOrder = () => byId("glance").querySelector("a")?.setAttribute("tabindex", -1);

form.addEventListener("input", ({ target }) => {
  const question = target.closest(".question");
  if (target === unknownBox(question)) setAnswer(question, "");
  else if (target.matches(".answer")) {
    clearOtherAnswers(question, target);
    if (unknownBox(question)) unknownBox(question).checked = false;
  }
  if ("estimate" in question.dataset && patient.seenRisk) patient.estimateFollowedRisk = true;
  if (target.type !== "text") return update();
  // "7" on the way to "70" is not an answer.
  markStale();
  pause = setTimeout(update, TYPING_PAUSE_MS);
});
form.addEventListener("change", () => updating || update());
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input.answer")) return;
  event.preventDefault();
  const shown = [...form.querySelectorAll(".question:not([hidden])")];
  const next = shown[shown.indexOf(event.target.closest(".question")) + 1];
  (next?.querySelector(".answer:checked") ?? next?.querySelector("input, select") ?? byId("results")).focus();
});

byId("models").addEventListener("input", ({ target }) => {
  if (target === byId("lead")) {
    modelBoxes.find((box) => box.value === target.value).checked = true;
    patient.record = null;
  }
  showQuestions();
  update();
});
byId("results").addEventListener("input", ({ target }) => {
  patient.record = target.value;
  update();
});

function chooseOperation(operation) {
  if (!operation && !patient.operation) return;
  for (const question of fromOperation()) {
    const name = question.dataset.input;
    // What the last operation filled in goes with it; what the clinician chose stays.
    if (answerTo(question) === patient.operation?.answers[name]) setAnswer(question, "");
    if (!operation?.answers[name]) continue;
    setAnswer(question, operation.answers[name]);
    if (unknownBox(question)) unknownBox(question).checked = false;
  }
  patient.operation = operation;
  update();
}
const search = byId("operation") && operationSearch(byId("operation"), chooseOperation);

function startAgain() {
  for (const question of questions) setAnswer(question, "");
  for (const box of form.querySelectorAll(".unknown input")) box.checked = false;
  for (const unit of form.querySelectorAll("[data-per-patient]")) unit.selectedIndex = 0;
  search?.clear();
  patient = newPatient();
  byId("results-body").replaceChildren();
  byId("glance").replaceChildren();
  showQuestions();
  update();
}

const isCurrent = async () => (await (updating ?? update())) === true;

const actions = {
  new() {
    startAgain();
    document.querySelector("h1").focus();
    scrollTo(0, 0);
    holdStill();
  },
  forget() {
    // A number that was typed under one unit must not be read under another.
    const before = laboratoryUnits.map((menu) => menu.value);
    kept.forget();
    laboratoryUnits.forEach((menu, index) => menu.value === before[index] || setAnswer(menu.closest(".question"), ""));
    showQuestions();
    update();
  },
  clear(button) {
    const question = button.closest(".question");
    setAnswer(question, "");
    question.querySelector(".answer").focus();
    update();
  },
  "rest-unknown"() {
    for (const question of fillable()) unknownBox(question).checked = !answerTo(question).trim();
    update();
  },
  async copy() {
    if (!(await isCurrent()) || !byId("note")) return;
    // Browsers offer the clipboard only over HTTPS and on this computer; elsewhere the older way still works.
    const copied = await (navigator.clipboard?.writeText(byId("note").textContent) ?? Promise.reject()).then(
      () => true,
      () => {
        byId("line").open = true;
        getSelection().selectAllChildren(byId("note"));
        return document.execCommand("copy");
      },
    );
    byId("copied").textContent = copied ? "Copied." : "The browser would not copy it. It is selected below.";
  },
  async print() {
    if ((await isCurrent()) && byId("handout").children.length) print();
  },
};

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  if (button) return actions[button.dataset.action](button);
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const place = byId(link.hash.slice(1));
  place.scrollIntoView();
  holdStill();
  (place.matches(".question") ? place.querySelector(".answer") : place).focus({ preventScroll: true });
});

new IntersectionObserver(([results]) => byId("glance").classList.toggle("needless", results.isIntersecting), {
  rootMargin: "0px 0px -30% 0px",
}).observe(byId("results"));

// Going back must not bring back the last patient.
addEventListener("pageshow", (event) => event.persisted && startAgain());
showQuestions();
update();
