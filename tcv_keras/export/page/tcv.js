// Runs an exported model in a worker, so that it never holds up the page.
//
//   const model = await load();
//   const { label, probability } = await model.predict("A warm, funny film");

import { plainText } from "./markup.js";

export const NO_CLASS = "(no class)";
const GAP = "\n\n"; // This stands for the middle of a text that is too long.

/**
 * Loads the model beside this file, or the model.tflite of another web export at `url`.
 * `onProgress` is called with the share of the model that has arrived, from 0 to 1. A `signal` can abort the loading.
 * With `isRetry`, the model is downloaded again even if the browser has kept a copy.
 */
export async function load({ url = new URL("model.tflite", import.meta.url), onProgress, signal, isRetry } = {}) {
  const worker = new WorkerLine(new URL("tcv-worker.js", import.meta.url), onProgress);
  signal?.addEventListener("abort", () => worker.close());
  try {
    return new Model(worker, await worker.ask({ load: new URL(url, document.baseURI).href, isRetry }));
  } catch (error) {
    worker.close();
    throw error;
  }
}

/**
 * The text's UTF-8 `bytes`, padded with zeros. A text that does not fit keeps as many characters of its two ends as do.
 * `place` turns the number of a character that the model read into an index of the text.
 */
export function encode(text, maxBytes) {
  const [encoder, bytes] = [new TextEncoder(), new Uint8Array(maxBytes)];
  const truncated = encoder.encodeInto(text, bytes).read < text.length;
  let [head, read] = [text, text];
  if (truncated) {
    const half = Math.floor((maxBytes - GAP.length) / 2);
    head = text.slice(0, encoder.encodeInto(text, new Uint8Array(half)).read);
    const end = encoder.encode(text.slice(-half - 1)).slice(-half);
    const tail = new TextDecoder("utf-8", { ignoreBOM: true }).decode(end.slice(end.findIndex((byte) => byte >> 6 !== 2)));
    encoder.encodeInto((read = head + GAP + tail), bytes.fill(0));
  }
  // The model counts whole characters, and a JavaScript string counts an emoji as two.
  const indices = [0];
  for (const character of read) indices.push(indices.at(-1) + character.length);
  const place = (count) => indices[count] + (indices[count] > head.length ? text.length - read.length : 0);
  return { bytes, truncated, place };
}

/** Turns the model's outputs into the fields of an answer. The model has made every decision. */
function decode(description, outputs, spanAt) {
  function spans({ flags, table }, numbers) {
    const found = [];
    for (let at = 0; numbers[at + 2]; at += 3 + flags.length) {
      const marks = Object.fromEntries(flags.map((name, column) => [name, numbers[at + 3 + column] > 0]));
      const entry = table && structuredClone(description[table][numbers[at + 2]]);
      found.push({ ...spanAt(numbers[at], numbers[at + 1]), ...entry, ...marks });
    }
    return found;
  }
  const kinds = {
    number: (_, [number]) => number,
    vector: (_, numbers) => numbers,
    flag: (_, [number]) => number > 0,
    name: ({ names }, [number]) => names[number],
    shares: ({ names }, numbers) =>
      Object.fromEntries(ranked(names, numbers).flatMap(({ label, probability }) => (probability ? [[label, probability]] : []))),
    span: (field, numbers) => spans(field, numbers)[0] ?? null,
    spans,
  };
  return Object.fromEntries(description.fields.map((field) => [field.name, kinds[field.kind](field, outputs[field.output])]));
}

function ranked(labels, probabilities) {
  return labels.map((label, at) => ({ label, probability: probabilities[at] })).sort((a, b) => b.probability - a.probability);
}

/** Moves a span of the plain text to where it next stands in the HTML or mail. One that is encoded there has no place. */
function placer(source) {
  const shown = source.replace(/<[a-z!/][^<>@]*>|&nbsp;/gi, (tag) => " ".repeat(tag.length));
  const spelt = (word) => (/^\w/.test(word) ? word : `(?:&#?\\w+;|\\u{${word.codePointAt(0).toString(16)}})`);
  let after = 0;
  return ({ text }) => {
    const words = new RegExp((text.match(/[A-Za-z0-9]+|[^\s>]/gu) ?? []).map(spelt).join("[\\s>]*"), "gu");
    words.lastIndex = after;
    const found = words.exec(shown);
    return found ? { start: found.index, end: (after = words.lastIndex) } : { start: null, end: null };
  };
}

class Model {
  #worker;

  constructor(worker, description) {
    this.#worker = worker;
    /** The contents of model.tflite.json, such as `labels` and `max_bytes`. */
    this.description = description;
  }

  /**
   * For one text, a classifier gives the answer of `tcv predict`, and a `ranking` of every label with its probability.
   * Text vectors give `vector`. For two texts, a relatedness model gives `score`. A `start` and an `end` suit `slice`.
   */
  async predict(...texts) {
    const { inputs, outputs, labels, reader, max_bytes: maxBytes } = this.description;
    if (texts.length !== inputs.length || texts.some((text) => typeof text !== "string")) {
      throw new TypeError(`This model takes ${inputs.length === 1 ? "one string" : "two strings"}.`);
    }
    const read = reader === "as_given" ? texts : texts.map(plainText);
    const encoded = read.map((text) => encode(text, maxBytes));
    const arrays = await this.#worker.ask({ run: encoded.map(({ bytes }) => bytes) });
    const named = Object.fromEntries(outputs.map((name, at) => [name, arrays[at]]));
    const answer = decode(this.description, named, (...counts) => {
      const [start, end] = counts.map(encoded[0].place);
      return { text: read[0].slice(start, end), start, end };
    });
    for (const { name, kind } of read[0] === texts[0] ? [] : this.description.fields) {
      const place = placer(texts[0]);
      if (kind.startsWith("span")) [answer[name] ?? []].flat().forEach((span) => Object.assign(span, place(span)));
    }
    answer.truncated ||= encoded.some((text) => text.truncated);
    return labels ? { ...answer, ranking: ranked(labels, named.probabilities) } : answer;
  }

  /** Frees the model's memory. */
  close() {
    this.#worker.close();
  }
}

/** Questions to a worker that answers them in order. */
class WorkerLine {
  #worker;
  #waiting = [];
  #ended;

  constructor(url, onProgress) {
    this.#worker = new Worker(url);
    this.#worker.onerror = (event) => this.close(event.message || `${url} could not be loaded.`);
    this.#worker.onmessage = ({ data }) => {
      if ("progress" in data) onProgress?.(data.progress);
      else if ("error" in data) this.#waiting.shift()?.reject(new Error(data.error));
      else this.#waiting.shift()?.resolve(data.result);
    };
  }

  ask(question) {
    if (this.#ended) return Promise.reject(this.#ended);
    this.#worker.postMessage(question);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  close(reason = "The model has been closed.") {
    this.#worker.terminate();
    this.#ended ??= new Error(reason);
    for (const { reject } of this.#waiting.splice(0)) reject(this.#ended);
  }
}
