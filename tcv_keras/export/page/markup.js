// Turns MIME and HTML into plain text, function by function as text/markup.py does. It needs no DOM.
// Of HTML's named characters it knows those of prose, and leaves the others, such as "&sum;", as they are written.

const SPACES = /[^\S\ufeff]|[\x1c-\x1f\x85]/; // These are the spaces of Python.
const ENVELOPE = /^From \S+ +(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b/;
const MAIL_HEADER = /^(?:from|sender|to|b?cc|reply-to|date|subject|received|in-reply-to|references|x-.*)$/;
const ENCODED_WORD = /=\?([^?\s\x85]*)\?([bq])\?([^?]*)\?=(?:\s+(?==\?))?/gi;
const FILE_NAME = /;\s*(?:file)?name[*\d]*\s*=/i;
const DEEPEST_PART = 20;

const anyOf = (...lines) => new RegExp(`^(?:${lines.join("|")})$`);
const OPENING_TAG = new RegExp(
  "^(?:<\\?xml[^<>]*>\\s*)?<(?:!doctype|!--|html|head|meta|style|body|div|p|span|font|table|center|section|article|blockquote|pre" +
    "|h[1-6]|[uo]l|br|img|[abiu]|strong|em)[\\s\\x85/>]",
  "i",
);
const PARAGRAPH_TAG = anyOf("p|h[1-6]|hr|table|[uod]l|pre|blockquote|section|article|header|footer|address|form");
const LINE_TAG = anyOf("br|div|tr|li|d[td]|center|caption|figcaption");
const OTHER_TAG = anyOf(
  "[abiqsu]|abbr|aside|big|body|button|cite|code|col|colgroup|del|details|em|fieldset|figure|font|head|html|img|ins",
  "kbd|label|legend|main|mark|meta|nav|nobr|noscript|option|picture|samp|script|select|small|span|strike|strong",
  "style|su[bp]|summary|svg|t[dht]|tbody|textarea|tfoot|thead|time|title|var|wbr|xml|\\w+[:-][\\w-]+",
);
const QUOTE_CLASS =
  /gmail_quote|yahoo_quoted|protonmail_quote|zmail_extra|moz-cite-prefix|moz-forward-container|OLK_SRC_BODY_SECTION|mail-editor-reference-message/;
const OUTLOOK_QUOTE = /divRplyFwdMsg|border:none;\s?border-top:solid #(?:E1E1E1|B5C4DF)/i;

// Each run of names follows the code of its first character. A dash skips a code.
const NAME_RUNS = `9 Tab NewLine 33 excl quot num dollar percnt amp apos lpar rpar ast plus comma - period sol
  58 colon semi lt equals gt quest commat 91 lbrack bsol rsqb Hat lowbar grave 123 lbrace vert rcub
  160 nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn sup2 sup3 acute micro
  para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest 198 AElig 208 ETH 215 times Oslash 222 THORN szlig
  230 aelig 240 eth 247 divide oslash 254 thorn 305 imath 321 Lstrok lstrok 338 OElig oelig 402 fnof 710 circ 732 tilde
  913 Alpha Beta Gamma Delta Epsilon Zeta Eta Theta Iota Kappa Lambda Mu Nu Xi Omicron Pi Rho - Sigma Tau Upsilon Phi Chi
  Psi Omega 945 alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigmaf sigma tau
  upsilon phi chi psi omega 977 thetasym upsih 982 piv 8194 ensp emsp 8201 thinsp - - zwnj zwj lrm rlm 8211 ndash mdash
  8216 lsquo rsquo sbquo - ldquo rdquo bdquo - dagger Dagger bull 8230 hellip 8249 lsaquo rsaquo 8364 euro 8482 trade
  8592 larr uarr rarr darr 8722 minus 8800 ne 8804 le ge`;
const NAMED = new Map();
NAME_RUNS.split(/\s+/).reduce((code, name) => +name || (NAMED.set(name, String.fromCharCode(code)), code + 1), 0);
const ACCENTS = "grave acute circ tilde macr - breve dot uml - ring dblac caron".split(" "); // These follow U+0300.
for (const [name, code] of [...ACCENTS.map((name, at) => [name, 0x300 + at]), ["cedil", 0x327], ["ogon", 0x328]]) {
  for (const letter of "ACDEGILNORSTUYZacdegilnorstuyz") {
    const accented = (letter + String.fromCharCode(code)).normalize();
    if (accented.length === 1 && accented < "\u0180") NAMED.set(letter + name, accented);
  }
}

/** The text of a whole mail or of HTML. Any other text comes back unchanged. */
export function plainText(text) {
  if (!isMail(text)) return isHtml(text) && !/^\s*<style>[^<]*<\/style>\s*$/i.test(text) ? htmlText(text) : text;
  return mailParts(text, 0)
    .map((part) => strip((part.isHtml || isHtml(part.text) ? htmlText(part.text) : part.text).replaceAll("\r\n", "\n")))
    .filter(Boolean)
    .join("\n\n");
}

const words = (text) => text.split(SPACES).filter(Boolean);

function stripEnd(text) {
  let end = text.length;
  while (end && SPACES.test(text[end - 1])) end--;
  return text.slice(0, end);
}

function strip(text) {
  let start = 0;
  while (start < text.length && SPACES.test(text[start])) start++;
  return stripEnd(text.slice(start));
}

/** The match of a sticky or global pattern from a place on. */
function matchAt(pattern, text, at) {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

function splitHeaders(mail) {
  const headers = new Map();
  let at = /^From [^\n]*\n/.exec(mail)?.[0].length ?? 0;
  for (let line; (line = matchAt(/([!-9;-~]+):([^\n]*\n?)/y, mail, at)); ) {
    let [name, value] = [line[1].toLowerCase(), line[2]];
    at += line[0].length;
    for (let folded; (folded = matchAt(/[ \t][^\n]*\n?/y, mail, at)); at += folded[0].length) value += folded[0];
    if (!headers.has(name)) headers.set(name, words(value).join(" "));
  }
  return [headers, mail.slice(at).replace(/^\r?\n/, "")];
}

function isMail(text) {
  if (text.startsWith("From ") && !ENVELOPE.test(text)) return false;
  const [headers] = splitHeaders(text);
  if (headers.has("mime-version")) return true;
  if (headers.has("from") && (headers.has("message-id") || headers.has("content-type"))) return true;
  return headers.size > 2 && headers.get("from")?.includes("@") && [...headers.keys()].every((name) => MAIL_HEADER.test(name));
}

function mailParts(mail, depth) {
  const [headers, body] = splitHeaders(mail);
  const subject = decode(headers.get("subject") ?? "", "", "").replace(ENCODED_WORD, (_, charset, kind, text) =>
    /b/i.test(kind) ? decode(text, "base64", charset) : decode(text.replaceAll("_", " "), "quoted-printable", charset),
  );
  return [{ text: subject }, ...bodyParts(headers, body, depth)];
}

function bodyParts(headers, body, depth) {
  const contentType = headers.get("content-type") ?? "";
  const kind = contentType.split(";")[0].trim().toLowerCase();
  if (kind.startsWith("multipart/") && depth < DEEPEST_PART) {
    const implied = kind === "multipart/digest" ? [["content-type", "message/rfc822"]] : [];
    const children = sections(body, contentType)
      .map(splitHeaders)
      .map(([own, rest]) => bodyParts(new Map([...implied, ...own]), rest, depth + 1));
    if (children.length) return kind === "multipart/alternative" ? chosenAlternatives(children) : children.flat();
  }
  const isFile = depth && FILE_NAME.test(`${contentType} ${headers.get("content-disposition") ?? ""}`);
  const isText = !kind.includes("/") || /^(?:text\/(?:plain|html)|multipart\/)/.test(kind) || (!depth && /^text\//.test(kind));
  if (kind !== "message/rfc822" && (isFile || !isText)) return [];
  const encoding = headers.get("content-transfer-encoding")?.toLowerCase();
  if (kind === "message/rfc822" && depth < DEEPEST_PART) {
    return mailParts(encoding === "base64" ? decode(body, encoding, "") : body, depth + 1);
  }
  return [{ isHtml: kind.startsWith("text/html"), text: decode(body, encoding, parameter(contentType, "charset")) }];
}

function chosenAlternatives(versions) {
  const hasHtml = (parts) => parts.some((part) => part.isHtml);
  const wordsOf = (parts) => new Set(parts.flatMap((part) => words(part.isHtml ? htmlText(part.text) : part.text)));
  const filled = versions.filter((parts) => parts.some((part) => strip(part.text)));
  filled.sort((one, other) => hasHtml(one) - hasHtml(other));
  if (filled.length < 2) return filled.flat();
  const [first, last] = [filled[0], filled.at(-1)].map(wordsOf);
  return 2 * [...last].filter((word) => !first.has(word)).length > last.size ? [...filled[0], ...filled.at(-1)] : filled[0];
}

function parameter(contentType, name) {
  const found = new RegExp(`; ?${name} ?= ?(?:"([^"]*)|([^ ;]*))`, "i").exec(contentType);
  return found?.[1] || found?.[2] || "";
}

function sections(body, contentType) {
  const boundary = stripEnd(`--${parameter(contentType, "boundary")}`);
  const found = [];
  for (const line of body.split("\n")) {
    if (stripEnd(line) === `${boundary}--`) break;
    if (stripEnd(line) === boundary) found.push([]);
    else found.at(-1)?.push(line);
  }
  return found.map((lines) => lines.join("\n").replace(/\r$/, ""));
}

function decode(text, transferEncoding, charset) {
  let data = Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
  if (transferEncoding === "base64" && !/[^\t-\r \w+/=]|\w \w/.test(text)) {
    const runs = data.replace(/[^A-Za-z0-9+/=]/g, "").split("=");
    data = runs.map((run) => atob(run.length % 4 === 1 ? run.slice(0, -1) : run)).join("");
  } else if (transferEncoding === "quoted-printable") {
    data = data.replace(/=(?:$|\n|\r[^\n]*\n?|(=)|([0-9a-f]{2}))/gi, (_, sign = "", code) =>
      code ? String.fromCharCode(parseInt(code, 16)) : sign,
    );
  } else if (!text.includes("\x1b")) {
    charset = "utf-8";
  }
  const bytes = Uint8Array.from(data, (character) => character.charCodeAt(0));
  for (const [name, fatal] of [[/ascii/i.test(charset) ? "" : charset, false], ["utf-8", true], ["cp1252", false]]) {
    try {
      return decodeBytes(bytes, name, fatal);
    } catch {
      // The character set is unknown or does not fit, so the next one is tried.
    }
  }
}

function decodeBytes(bytes, charset, fatal = false) {
  const decoder = new TextDecoder(charset, { fatal, ignoreBOM: !/16/.test(charset) });
  const text = decoder.decode(bytes, { stream: true }) + decoder.decode();
  return decoder.encoding === "windows-1252" ? text.replace(/[\x80-\x9f]/g, "\ufffd") : text;
}

function isHtml(text) {
  const breaks = text.match(/(?<![\s\x85])<(?:br[\s\x85]?\/?|\/div|\/p)>/gi) ?? [];
  const isClosed = /(?:<\/[\p{L}\p{N}_]+|[^\s\x85]<br ?\/?)>$/iu.test(stripEnd(text).slice(-20)) || text.includes("</html>");
  if (OPENING_TAG.test(strip(text)) && isClosed && /<\/[\p{L}\p{N}_]|<br/iu.test(text)) return true;
  return breaks.length > 1 && (isClosed || breaks.filter((tag) => /^<br/i.test(tag)).length > 1);
}

/** Yields each tag with its attributes, and "" with each text between them. */
function* shownTokens(source) {
  const closable = new Map(["style", "script", "title", "xml"].map((name) => [name, new RegExp(`</${name}\\s*>`, "gi")]));
  closable.set("<!--", /-->/g);
  let [textStart, at] = [0, 0];
  for (let tag; (tag = matchAt(/<!--|<[!?][^<>]*>|<(\/?[a-z][\w:-]*)(?=[\t-\r />])/gi, source, at)); ) {
    const name = (tag[1] ?? tag[0]).toLowerCase();
    let content = "";
    at = tag.index + tag[0].length;
    if (tag[1]) {
      const piece = /[^<>=]+|=[\t-\r ]*(?:"[^"]*"|'[^']*')?/y;
      for (let found; (found = matchAt(piece, source, at)); at += found[0].length) content += found[0];
      if (source[at] !== ">") continue;
      at++;
    }
    const end = closable.has(name) && matchAt(closable.get(name), source, at);
    if (end) at = end.index + end[0].length;
    else closable.delete(name);
    yield ["", source.slice(textStart, tag.index)];
    const isKnown = [PARAGRAPH_TAG, LINE_TAG, OTHER_TAG].some((names) => names.test(name.replace("/", "")));
    if (tag[1]) yield isKnown || /^\s[^=]*=/.test(content) ? [name, content] : ["", source.slice(tag.index, at)];
    textStart = at;
  }
  yield ["", source.slice(textStart)];
}

function unescape(text) {
  return text.replace(/&#(\d+|x[\da-f]+);?|&([a-z\d]{1,32})(;?)/gi, (written, number, name, end) => {
    if (number) return numbered(Number(`0${number}`));
    if (end && NAMED.has(name)) return NAMED.get(name);
    // The oldest names need no semicolon.
    const length = [6, 5, 4, 3, 2].find((length) => /^["&<>\xa0-\xff]$/.test(NAMED.get(name.slice(0, length)) ?? ""));
    return length ? NAMED.get(name.slice(0, length)) + name.slice(length) + end : written;
  });
}

function numbered(code) {
  if (!code || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return "\ufffd";
  if (code >= 0x80 && code <= 0x9f) return decodeBytes(Uint8Array.of(code), "cp1252").replace("\ufffd", String.fromCharCode(code));
  return String.fromCodePoint(code).replace(/[\x01-\x08\x0b\x0e-\x1f\x7f\p{Noncharacter_Code_Point}]/u, "");
}

function htmlText(source) {
  const lines = [];
  let [line, quoteTag, quoteDepth, inPre] = ["", "", 0, false];

  function endLine(evenIfEmpty) {
    const text = words(line).join(" ");
    if (text) lines.push(quoteDepth > 0 ? `> ${text}` : text);
    else if (evenIfEmpty && lines.at(-1)) lines.push("");
    line = "";
  }

  for (const [tag, content] of shownTokens(source)) {
    const name = tag.replace("/", "");
    if (!tag) {
      (inPre ? unescape(content).split("\n") : [unescape(content)]).forEach((piece, at) => {
        if (at) endLine(true);
        line += piece;
      });
    } else if (name === "td" || name === "th") {
      line += " ";
    } else if (tag === "img") {
      line += /\balt="([^\x00-\u1fff]+)"/.exec(content)?.[1] ?? "";
    } else if (PARAGRAPH_TAG.test(name) || LINE_TAG.test(name)) {
      endLine(name === "br");
      const wasQuoted = quoteDepth > 0;
      const startsQuote = tag === "blockquote" || (tag === "div" && QUOTE_CLASS.test(content));
      if (OUTLOOK_QUOTE.test(content)) [quoteTag, quoteDepth] = ["", 1];
      else if (startsQuote && !wasQuoted) [quoteTag, quoteDepth] = [tag, 1];
      else if (wasQuoted && name === quoteTag) quoteDepth += tag === name ? 1 : -1;
      endLine(wasQuoted !== quoteDepth > 0 || PARAGRAPH_TAG.test(name));
      if (name === "pre") inPre = tag === "pre";
    }
  }
  endLine(false);
  return strip(lines.join("\n"));
}
