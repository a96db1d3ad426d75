// Searches, sorts and draws the scored nodes. Users' text only ever becomes a text node.
"use strict";
const { about, rows, drawings } = JSON.parse(document.getElementById("data").textContent);
const [search, method, label, head, body, count, more] = ["search", "method", "label", "head", "body", "count", "more"]
  .map((id) => document.getElementById(id));
const PAGE = 50;
const COLOURS = ["#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#8c6d31", "#9467bd", "#bcbd22"];
const OWN = [{ title: about.item }, { title: "class", names: about.classes }, { title: about.item === "node" ? "degree" : "edges" }];
const COLUMNS = [...OWN, ...about.columns].map((column, index) => ({ ...column, index }));
const collator = new Intl.Collator(undefined, { numeric: true });
const folded = (text) => text.normalize("NFC").toLowerCase();
const keys = rows.map((row) => folded(row[0]));
let sorting = null;
let shown = PAGE;

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const colour = (code) => (code < 0 ? "#888" : COLOURS[code % COLOURS.length]);

function cell(column, value) {
  if (column.index === 0) return value;
  return value < 0 ? column.missing : column.names ? column.names[value] : number(value);
}

// What is missing comes last, whichever way the column is sorted.
function compare(first, second) {
  const [a, b] = [rows[first][sorting.index], rows[second][sorting.index]];
  if (sorting.index === 0) return sorting.sign * collator.compare(a, b);
  return (a < 0) - (b < 0) || sorting.sign * (a - b);
}

function matches() {
  const typed = folded(search.value.trim());
  const wanted = label.selectedIndex - 1;
  const found = [...rows.keys()].filter((at) => keys[at].includes(typed) && (wanted < 0 || rows[at][1] === wanted));
  if (sorting) found.sort(compare);
  return typed ? found.sort((a, b) => (keys[b] === typed) - (keys[a] === typed)) : found;
}

function picture([names, classes, edges], edits) {
  const centred = about.item === "node";
  const used = [...new Set([...(centred ? [0] : []), ...edges, ...edits.flatMap((edit) => edit.slice(0, 2))])];
  const ring = used.slice(centred ? 1 : 0).sort((a, b) => (centred ? 0 : collator.compare(names[a], names[b])));
  const place = (node, radius = 72) => {
    const angle = (2 * Math.PI * ring.indexOf(node)) / ring.length + 0.3;
    return centred && node === 0 ? [0, 0] : [radius * Math.cos(angle), radius * Math.sin(angle)];
  };
  const size = ring.length > 24 ? 3 : 6;
  const line = (source, target, kind) => {
    const [[x1, y1], [x2, y2]] = [place(source), place(target)];
    const turn = `translate(${(x1 + 2 * x2) / 3} ${(y1 + 2 * y2) / 3}) rotate(${(Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI})`;
    const arrow = about.directed ? [svg("path", { d: "M-5 -3L0 0L-5 3", transform: turn })] : [];
    return svg("g", { class: kind }, svg("line", { x1, y1, x2, y2 }), ...arrow);
  };
  const lines = edges.flatMap((source, at) => (at % 2 ? [] : [line(source, edges[at + 1], "rg-edge")]));
  const dots = used.map((node) => {
    const [cx, cy] = place(node);
    return svg("circle", { cx, cy, r: centred && !node ? 9 : size, fill: colour(classes[node]) }, svg("title", {}, names[node]));
  });
  const texts = (ring.length > 24 ? [] : ring).map((node) => {
    const [[x, y], letters] = [place(node, 84), [...names[node]]];
    const short = letters.length > 12 ? `${letters.slice(0, 11).join("")}…` : names[node];
    return svg("text", { x, y: y + 3, "text-anchor": x > 15 ? "start" : x < -15 ? "end" : "middle" }, short);
  });
  const changed = edits.map(([source, target, added]) => line(source, target, added ? "rg-added" : "rg-removed"));
  const drawn = svg("svg", { viewBox: "-160 -98 320 196", role: "img", "aria-label": "Its edges and the edits" }, ...lines, ...changed, ...dots, ...texts);
  const key = [...new Set(used.map((node) => classes[node]))].filter((code) => centred).sort((a, b) => a - b)
    .map((code) => html("span", {}, html("b", { style: `color: ${colour(code)}` }, "● "), html("bdi", {}, about.classes[code] ?? "unlabelled")));
  const kinds = [["rg-added", "━ inserted", 1], ["rg-removed", "┅ deleted", 0]].filter((kind) => edits.some((edit) => edit[2] === kind[2]));
  return html("figure", {}, drawn, html("figcaption", {}, ...key, ...kinds.map(([name, text]) => html("span", { class: name }, text))));
}

function story(cause, total, features) {
  if (!cause) return `No edit that turns this ${about.item} from right to wrong was found.`;
  if (cause === "alone") return `Attacked alone, it is turned by ${counted(total, "edit")}:`;
  const here = [features && `changes ${features} of its features`, total && `makes ${counted(total, "edit")} here:`].filter(Boolean);
  return `It is first lost under ${cause}. For the first seed, that attack ${here.join(" and ") || "edits only elsewhere"}${total ? "" : "."}`;
}

function details(at) {
  if (at >= drawings.length) return [html("p", {}, `This page has no room for its drawing. ${about.where}`)];
  const [names, , edges, byMethod] = drawings[at];
  const [cause, total, edits, features] = byMethod[method.selectedIndex] || ["", 0, []];
  const items = edits.map(([source, target, added]) =>
    html("li", {}, added ? "insert " : "delete ", html("bdi", {}, names[source]), about.directed ? " → " : " – ", html("bdi", {}, names[target])));
  const cuts = [
    total > edits.length && `Only ${edits.length} of the edits are shown.`,
    rows[at][2] > edges.length / 2 && `Only ${edges.length / 2} of its ${number(rows[at][2])} edges are drawn.`,
  ].filter(Boolean);
  const words = html("div", {}, html("p", {}, story(cause, total, features)), html("ul", {}, ...items), html("p", { class: "rg-quiet" }, cuts.join(" ")));
  return [picture(drawings[at], edits), words];
}

function line(at, columns, open) {
  const button = html("button", { type: "button", "aria-expanded": "false" }, html("bdi", {}, rows[at][0]));
  const cells = columns.map((column) =>
    html("td", { "data-label": column.title }, column.index ? html("bdi", {}, cell(column, rows[at][column.index])) : button));
  const below = html("tr", { class: "rg-details", hidden: "" });
  const toggle = () => {
    below.hidden = !below.hidden;
    button.setAttribute("aria-expanded", !below.hidden);
    below.replaceChildren(html("td", { colspan: columns.length }, html("div", { class: "rg-pair" }, ...details(at))));
  };
  button.addEventListener("click", toggle);
  if (open) toggle();
  return [html("tr", {}, ...cells), below];
}

function heading(column) {
  const sign = sorting?.index === column.index ? sorting.sign : 0;
  const button = html("button", { type: "button" }, column.title);
  button.addEventListener("click", () => {
    sorting = { index: column.index, sign: -sign || 1 };
    show(PAGE);
    head.querySelector('[aria-sort$="ending"] button').focus();
  });
  return html("th", { scope: "col", "aria-sort": ["descending", "none", "ascending"][sign + 1] }, button);
}

function show(limit) {
  shown = limit;
  const columns = COLUMNS.filter((column) => column.index < OWN.length || column.method === about.methods[method.selectedIndex]);
  if (!columns.some((column) => column.index === sorting?.index)) sorting = null;
  const found = matches();
  head.replaceChildren(...columns.map(heading));
  body.replaceChildren(...found.slice(0, shown).flatMap((at, place) => line(at, columns, place === 0)));
  more.hidden = found.length <= shown;
  const cut = rows.length < about.total ? ` This page lists only ${number(rows.length)} of ${number(about.total)}. ${about.where}` : "";
  count.textContent = (found.length
    ? `Showing ${number(Math.min(shown, found.length))} of ${counted(found.length, about.item)}.`
    : `No scored ${about.item} on this page matches.`) + cut;
}

method.append(...about.methods.map((name) => html("option", {}, name)));
label.append(...about.classes.map((name) => html("option", {}, name)));
for (const control of [search, method, label]) control.addEventListener("input", () => show(PAGE));
more.addEventListener("click", () => show(shown + 4 * PAGE));
show(PAGE);
