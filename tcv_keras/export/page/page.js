// The page around tcv.js. It is a classic script so that it also runs, and explains itself, when opened as a file.
"use strict";

const SHOWN_LABELS = 5;
const NAMED_LABELS = 6;
const STALLED_MILLISECONDS = 15_000;
const NO_CLASS = "(no class)";
const UNREADABLE = { empty: "There is no word in this text.", markup: "This is the source of a page or a mail. Paste its text." };
const UNFAMILIAR = "This text is unlike those that the model learned from.";

const element = (id) => document.getElementById(id);
const write = (id, text) => (element(id).textContent = text);
const percent = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1 });
const oneOf = new Intl.ListFormat("en", { type: "disjunction" });

// For each kind of model: what the page says, and how it turns texts into a verdict and rows with a bar.
const VIEWS = {
  probabilities: (description) => ({
    purpose: `This model ${description.multi_label ? "tags a text with any of" : "sorts a text into"} ${namesOf(description.labels)}.`,
    boxes: ["text"],
    answer: async (model, [text]) => classified(await model.predict(text), text, description),
  }),
  score: ({ score_range: [low, high] }) => ({
    purpose: `This model scores a pair of texts from ${low}, for unrelated, to ${high}.`,
    boxes: ["text", "other-text"],
    async answer(model, texts) {
      const { score, truncated } = await model.predict(...texts);
      const row = { name: `Score, from ${low} to ${high}`, value: score.toFixed(2), share: (score - low) / (high - low || 1) };
      return { verdict: `${row.value} of ${high}`, heading: "Relatedness", rows: [{ ...row, chosen: true }], truncated };
    },
  }),
  vector: () => ({
    purpose: "This model gives each text a vector. Their cosine is near 1 if the texts are alike.",
    boxes: ["text", "other-text"],
    async answer(model, texts) {
      const [one, other] = await Promise.all(texts.map((text) => model.predict(text)));
      if (![one, other].every(({ vector }) => vector.some(Boolean))) {
        return { verdict: "No answer", isDoubtful: true, reason: "The model knows no word of one of the texts.", rows: [] };
      }
      const cosine = one.vector.reduce((sum, value, at) => sum + value * other.vector[at], 0);
      const row = { name: "Cosine", value: cosine.toFixed(2), share: Math.max(cosine, 0), chosen: true };
      return { verdict: row.value, heading: "Similarity", rows: [row], truncated: one.truncated || other.truncated };
    },
  }),
};

function namesOf(labels) {
  const names = labels.filter((label) => label !== NO_CLASS);
  const rest = names.length - NAMED_LABELS;
  return oneOf.format(rest > 1 ? [...names.slice(0, NAMED_LABELS), `${rest} others`] : names);
}

function classified(answer, text, { multi_label: several, threshold, class_thresholds: byClass = {} }) {
  const { label, probability, labels, ranking, unfamiliar, truncated, entities, paragraph } = answer;
  if (answer.reason in UNREADABLE) return { verdict: "No label", isDoubtful: true, reason: UNREADABLE[answer.reason] };
  const given = label === null ? [] : several ? Object.keys(labels) : [label];
  const isBranch = given.length && !several && probability > ranking[0].probability;
  const rows = [...(isBranch ? [{ label, probability }] : []), ...ranking].map((each) => ({
    name: each.label,
    value: percent.format(each.probability),
    share: each.probability,
    chosen: given.includes(each.label),
  }));
  let reason = unfamiliar ? `${UNFAMILIAR} The answer may well be wrong.` : "";
  if (!given.length) {
    const needed = `The likeliest label has ${rows[0].value}, and the model answers only from ${percent.format(Math.max(new Map(Object.entries(byClass)).get(answer.ranking[0].label) ?? threshold ?? 0, several ? 0.5 : 0))}.`;
    reason = unfamiliar ? UNFAMILIAR : answer.reason === "no_class" ? "This text seems to have none of the labels." : needed;
  }
  return {
    verdict: given.length ? (unfamiliar ? "Perhaps " : "") + given.join(", ") : "No label",
    isDoubtful: unfamiliar || !given.length,
    heading: unfamiliar ? "The nearest labels, though none may fit" : "The likeliest labels",
    rows: rows.filter((row, rank) => row.chosen || rank < SHOWN_LABELS),
    reason,
    truncated,
    entities,
    paragraph: given.length && paragraph?.text !== text.trim() ? paragraph : null,
  };
}

let attempt; // Aborting this stops the model that is loading or running.

async function start() {
  const isRetry = Boolean(attempt);
  attempt?.abort();
  const { signal } = (attempt = new AbortController());
  let stalling;
  function showProgress(share) {
    clearTimeout(stalling);
    document.body.classList.remove("stalled");
    element("progress").value = share;
    write("loading-step", share < 1 ? `Downloading the model… ${Math.floor(100 * share)}%` : "Starting the model…");
    stalling = setTimeout(() => {
      write("loading-step", "Nothing has arrived for a while. Check your connection, and wait or try again.");
      document.body.classList.add("stalled");
    }, STALLED_MILLISECONDS);
  }
  signal.addEventListener("abort", () => clearTimeout(stalling));
  document.body.dataset.state = "loading";
  showProgress(0);
  try {
    if (location.protocol === "file:") {
      throw new Error(
        "Browsers run a model only from a web server. In this folder, run “python -m http.server --bind 127.0.0.1”, " +
          "and open the address that it prints.",
      );
    }
    // A browser remembers a module that failed to load, unless its address changes.
    const { load } = await import(isRetry ? `./tcv.js?${Date.now()}` : "./tcv.js");
    const model = await load({ onProgress: showProgress, signal, isRetry });
    follow(model, introduce(model.description), signal);
  } catch (error) {
    if (!signal.aborted) fail("The model could not be loaded", error);
  }
  clearTimeout(stalling);
}

/** Says what the model does, offers the owner's examples, and returns the view. */
function introduce(description) {
  const view = VIEWS[description.output](description);
  const takesTwo = view.boxes.length === 2;
  write("purpose", description.description || view.purpose);
  write("hint", takesTwo ? "The answer appears when both boxes have a text." : "The answer appears as you type.");
  if (takesTwo) write("text-name", "First text");
  element("second").hidden = !takesTwo;
  const buttons = description.examples.map((texts) => {
    const button = Object.assign(document.createElement("button"), { textContent: texts.join(" · "), dir: "auto" });
    button.addEventListener("click", () => {
      element("restore").hidden = !ownTexts.some((text) => text.trim());
      fill(texts);
    });
    return button;
  });
  element("examples").replaceChildren(element("examples").firstElementChild, ...buttons);
  element("examples").hidden = !buttons.length;
  document.body.dataset.state = "ready";
  return view;
}

const boxes = [...document.querySelectorAll("textarea")];
let ownTexts = []; // What the visitor last typed, which an example replaces only for a while.

function fill(texts) {
  boxes.forEach((box, at) => (box.value = texts[at] ?? ""));
  element("texts").dispatchEvent(new Event("input"));
  element("texts").scrollIntoView({ block: "nearest" });
}

function fitBoxes() {
  for (const box of boxes) {
    box.style.height = "";
    if (box.value) box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
  }
}

/** Answers one text at a time. Whatever is typed meanwhile is answered next, and no queue builds up. */
function follow(model, view, signal) {
  const typed = () => view.boxes.map((id) => element(id).value);
  const isComplete = () => typed().every((text) => text.trim());
  let isBusy = false;
  let isStale = false;
  async function update() {
    isStale = true;
    if (!isComplete()) show(null);
    if (isBusy) return;
    element("result").setAttribute("aria-busy", (isBusy = true));
    try {
      while (isStale && isComplete()) {
        isStale = false;
        const began = performance.now();
        const answer = await view.answer(model, typed());
        if (isComplete()) show(answer, performance.now() - began);
      }
    } catch (error) {
      if (!signal.aborted) fail("The model stopped working", error);
    }
    element("result").setAttribute("aria-busy", (isBusy = false));
  }
  element("texts").addEventListener("input", update, { signal });
  update();
}

function show(answer, milliseconds) {
  const { verdict = "", isDoubtful = false, reason = "", heading = "", rows = [], entities = [], truncated, paragraph } = answer ?? {};
  const list = element("rows");
  // The items are kept, so that their bars slide.
  while (list.children.length > rows.length) list.lastElementChild.remove();
  while (list.children.length < rows.length) list.append(element("row").content.firstElementChild.cloneNode(true));
  rows.forEach(({ name, value, share, chosen }, at) => {
    const item = list.children[at];
    item.classList.toggle("chosen", chosen);
    item.querySelector(".name").textContent = name;
    item.querySelector(".value").textContent = value;
    item.querySelector(".bar").style.width = `${100 * share}%`;
  });
  write("verdict", verdict);
  write("reason", reason);
  write("rows-title", heading);
  write("time", rows.length ? `${Math.ceil(milliseconds)} ms` : "");
  element("verdict").classList.toggle("doubtful", isDoubtful);
  element("things").replaceChildren(...[...new Map(entities.map((each) => [each.name, each])).values()].map(thingItem));
  write("paragraph-title", paragraph?.quoted ? "Decided by this part of the quoted message" : "Decided by this paragraph");
  write("paragraph-text", paragraph?.text ?? "");
  element("paragraph").hidden = !paragraph;
  element("truncated").hidden = !truncated;
  element("answer").hidden = !answer;
  element("hint").hidden = Boolean(answer);
}

function thingItem({ text, name, concepts: [concept], alternatives = [], guessed }) {
  const [item, mark] = ["li", "mark"].map((tag) => document.createElement(tag));
  mark.textContent = text;
  const isCountable = /^\p{Ll}.*[^s]$/u.test(concept);
  const kind = isCountable ? `${/^[aeiou]/.test(concept) ? "an" : "a"} ${concept}` : `listed under ${concept}`;
  const names = [name, ...alternatives.map((other) => other.name)];
  const isNamed = name.toLowerCase() === text.toLowerCase();
  item.append(mark, alternatives.length ? ` may be ${oneOf.format(names)}` : ` ${guessed ? "may be" : "is"} ${isNamed ? "" : `${name}, `}${kind}`);
  return item;
}

function fail(title, error) {
  write("failure-title", title);
  write("failure-cause", error.message);
  document.body.dataset.state = "failed";
}

element("retry").addEventListener("click", () => {
  boxes[0].focus(); // The button is about to go, and would take the focus with it.
  start();
});
element("restore").addEventListener("click", () => {
  boxes[0].focus();
  element("restore").hidden = true;
  fill(ownTexts);
});
element("texts").addEventListener("input", ({ target }) => {
  if (boxes.includes(target)) {
    ownTexts = boxes.map((box) => box.value);
    element("restore").hidden = true;
  }
  fitBoxes();
});
addEventListener("resize", fitBoxes);
start();
