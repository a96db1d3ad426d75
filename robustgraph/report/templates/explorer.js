// Searches, sorts and draws the scored nodes. Users' text only ever becomes a text node.
const { about, rows, drawings } = JSON.parse(document.getElementById("data").textContent);
const [search, method, label, head, body, count, more] = ["search", "method", "label", "head", "body", "count", "more"]
  .map((id) => document.getElementById(id));
const PAGE = 50;
const COLOURS = ["#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#8c6d31", "#9467bd", "#bcbd22"];
const OWN = [{ title: about.item }, { title: "class", names: about.classes, missing: "unlabelled" }, { title: about.item === "node" ? "degree" : "edges" }];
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
  return value < -1 ? column.open : value < 0 ? column.missing : column.names ? column.names[value] : number(value);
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

const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const pairsOf = (ends) => ends.flatMap((source, at) => (at % 2 ? [] : [[source, ends[at + 1]]]));
const letter = (kind) => String.fromCharCode(96 + kind);

// An edge bends by `bend` times its length. A sign or a letter stands at its middle, so no meaning rests on colour.
function edge([x1, y1], [x2, y2], look, sign, bend = 0) {
  const [x, y] = along([x1, y1], [x2, y2], bend, 0.5);
  const [cx, cy] = [2 * x - (x1 + x2) / 2, 2 * y - (y1 + y2) / 2];
  const tip = along([x1, y1], [x2, y2], bend, 0.7);
  const turn = `translate(${tip.join(" ")}) rotate(${(Math.atan2(y2 - y, x2 - x) * 180) / Math.PI})`;
  const arrow = about.directed ? [svg("path", { d: "M-5 -3L0 0L-5 3", transform: turn })] : [];
  return {
    line: svg("g", { class: look }, svg("path", { class: "rg-line", d: `M${x1} ${y1}Q${cx} ${cy} ${x2} ${y2}` }), ...arrow),
    sign: sign ? svg("text", { class: `rg-sign ${look}`, x, y }, sign) : "",
  };
}

// Returns the lines, and then their signs. A deleted edge is drawn once.
function edgesOf(places, [, , ends, , kinds], edits, bends = [], usual = 0) {
  const code = (u, v) => (about.directed || u < v ? `${u} ${v}` : `${v} ${u}`);
  const edited = new Set(edits.map(([u, v]) => code(u, v)));
  const drawn = [
    ...pairsOf(ends).flatMap(([u, v], at) =>
      edited.has(code(u, v)) ? [] : [edge(places[u], places[v], "rg-edge", kinds[at] && letter(kinds[at]), usual)]),
    ...edits.map(([u, v, added], at) =>
      edge(places[u], places[v], added ? "rg-added" : "rg-removed", added ? "+" : "×", bends[at] ?? usual)),
  ];
  return [drawn.map((one) => one.line), drawn.map((one) => one.sign)];
}

// A node stands in a ring of its neighbours.
function ring(sketch, edits) {
  const [names, marks, ends] = sketch;
  const used = [...new Set([0, ...ends, ...edits.flatMap((edit) => edit.slice(0, 2))])];
  const place = (node, radius) => {
    const angle = (2 * Math.PI * (used.indexOf(node) - 1)) / (used.length - 1) + 0.3;
    return node ? [radius * Math.cos(angle), radius * Math.sin(angle)] : [0, 0];
  };
  const places = names.map((_, node) => place(node, 72));
  const crowded = used.length > 25;
  const dots = used.map((node) =>
    svg("circle", { cx: places[node][0], cy: places[node][1], r: node ? (crowded ? 3 : 6) : 9, fill: colour(marks[node]) }, svg("title", {}, names[node])));
  const texts = (crowded ? [] : used.slice(1)).map((node) => {
    const [x, y] = place(node, 84);
    return svg("text", { x, y: y + 3, "text-anchor": x > 15 ? "start" : x < -15 ? "end" : "middle" }, shortened(names[node], 12));
  });
  const [lines, signs] = edgesOf(places, sketch, edits);
  const key = [...new Set(used.map((node) => marks[node]))].sort((a, b) => a - b)
    .map((code) => html("span", {}, html("b", { style: `color: ${colour(code)}` }, "● "), html("bdi", {}, about.marks[code] ?? "unlabelled")));
  return { box: [-160, -98, 320, 196], parts: [...lines, ...dots, ...signs, ...texts], key };
}

// A whole graph keeps its shape. Its nodes show their category, and the edited ones their id too.
function whole(sketch, edits) {
  const [names, marks, ends] = sketch;
  const places = (sketch.places ??= layout(names.length, pairsOf(ends)).map((place) => place.map((value) => 40 * value)));
  const edited = new Set(edits.flatMap((edit) => edit.slice(0, 2)));
  const dots = places.map(([x, y], node) => {
    const mark = about.marks[marks[node]];
    const text = mark ?? ([...names[node]].length <= 3 ? names[node] : "");
    return svg("g", { class: edited.has(node) ? "rg-node rg-edited" : "rg-node" }, svg("title", {}, mark ? `${names[node]} (${mark})` : names[node]),
      svg("circle", { cx: x, cy: y, r: 9.5, class: "rg-ground" }), svg("circle", { cx: x, cy: y, r: 9.5, fill: colour(marks[node]) }),
      svg("text", { x, y }, [...text].slice(0, 3).join("")));
  });
  // Inserted edges bend round the nodes, and an id stands where there is room.
  const usual = about.directed ? 0.2 : 0;
  const taken = [...places, ...pairsOf(ends).map(([u, v]) => along(places[u], places[v], usual, 0.5))];
  const bends = edits.map(([u, v, added]) => {
    if (!added) return usual;
    const points = (bend) => Array.from({ length: 15 }, (_, step) => along(places[u], places[v], bend, (step + 1) / 16));
    const bend = clearest([0.25, -0.25, 0.5, -0.5, 0.8, -0.8, 1.2, -1.2], points, taken.filter((_, at) => at !== u && at !== v), 13);
    taken.push(points(bend)[7]);
    return bend;
  });
  const ids = [...edited].map((node) => {
    const around = [0, 4, 1, 7, 3, 5, 2, 6].map((eighth) =>
      [places[node][0] + 22 * Math.sin((eighth * Math.PI) / 4), places[node][1] - 17 * Math.cos((eighth * Math.PI) / 4)]);
    const [x, y] = clearest(around, (place) => [place], taken.filter((_, at) => at !== node), 20);
    taken.push([x, y]);
    return svg("text", { class: "rg-id", x, y }, shortened(names[node], 12));
  });
  const [lines, signs] = edgesOf(places, sketch, edits, bends, usual);
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const values = taken.map((place) => place[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const size = Math.max(high - low + 60, axis ? 0 : 380);
    return [(low + high - size) / 2, size];
  });
  const long = [...new Set(marks)].map((code) => about.marks[code] ?? "").filter((name) => [...name].length > 3);
  const key = about.marked ? [html("span", {}, "◯ ", html("bdi", {}, about.marked + (long.length ? `: ${long.join(", ")}` : "")))] : [];
  return { box: [left, top, width, height], parts: [...lines, ...dots, ...signs, ...ids], key };
}

function picture(sketch, edits) {
  const { box, parts, key } = (about.item === "node" ? ring : whole)(sketch, edits);
  const kinds = [...new Set(sketch[4])].sort((a, b) => a - b)
    .map((kind) => html("span", {}, kind ? `─${letter(kind)}─ ` : "── ", html("bdi", {}, about.kinds[kind])));
  const changes = [["rg-added", "━+━ inserted", 1], ["rg-removed", "┅×┅ deleted", 0]].filter((one) => edits.some((edit) => edit[2] === one[2]))
    .map(([name, text]) => html("span", { class: name }, text));
  const drawn = svg("svg", { viewBox: box.join(" "), role: "img", "aria-label": "Its edges and the edits" }, ...parts);
  return html("figure", { class: box[2] > 600 ? "rg-large" : "" }, drawn, html("figcaption", {}, ...changes, ...key, ...kinds));
}

function story(cause, total, features) {
  if (!cause) return `No edits that turn this ${about.item} were found.`;
  if (cause === "alone") return `Attacked alone, it is turned by ${counted(total, "edit")}:`;
  const here = [features && `changes ${features} of its features`, total && `makes ${counted(total, "edit")} here:`].filter(Boolean);
  return `It is first lost under ${cause}. For the first seed, that attack ${here.join(" and ") || "edits only elsewhere"}${total ? "" : "."}`;
}

function details(at) {
  if (at >= drawings.length) return [html("p", {}, `This page has no room for its drawing. ${about.where}`)];
  const [names, marks, edges, byMethod] = drawings[at];
  const named = (node) => html("bdi", {}, names[node] + (about.marked && marks[node] >= 0 ? ` (${about.marks[marks[node]]})` : ""));
  const [cause, total, edits, features] = byMethod[method.selectedIndex] || ["", 0, []];
  const items = edits.map(([source, target, added, carries]) =>
    html("li", {}, added ? "insert " : "delete ", named(source), about.directed ? " → " : " – ", named(target), ...(carries ? [", with ", html("bdi", {}, carries)] : [])));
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
