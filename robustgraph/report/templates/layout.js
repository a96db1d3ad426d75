// Places a graph's nodes so that their distances on the page are near those along its edges, each of length 1.
// It minimises the stress by stochastic gradient descent (Zheng, Pawar and Goodman, 2018), and repeats exactly.
"use strict";

function hops(count, pairs) {
  const neighbours = Array.from({ length: count }, () => []);
  for (const [u, v] of pairs) neighbours[u].push(v), neighbours[v].push(u);
  return neighbours.map((_, start) => {
    const [far, queue] = [new Int32Array(count).fill(-1), [start]];
    far[start] = 0;
    for (const node of queue) for (const next of neighbours[node]) if (far[next] < 0) (far[next] = far[node] + 1), queue.push(next);
    return far;
  });
}

// Ties each further component to the one before it, by an edge that is not drawn.
function connected(count, pairs) {
  const far = hops(count, pairs);
  const roots = [...far.keys()].filter((node) => far[node].findIndex((steps) => steps >= 0) === node);
  const tip = (root) => far[root].indexOf(Math.max(...far[root]));
  return roots.length > 1 ? hops(count, [...pairs, ...roots.slice(1).map((root, at) => [root, tip(roots[at >> 1])])]) : far;
}

function descended(far, random) {
  const terms = far.flatMap((row, u) => [...row.slice(0, u)].map((steps, v) => [random(), u, v, steps])).sort((a, b) => a[0] - b[0]);
  const places = far.map(() => [random(), random()]);
  const longest = terms.reduce((most, term) => Math.max(most, term[3]), 1);
  let stress = 0;
  for (let epoch = 0; epoch <= 40; epoch++) {
    const rate = longest ** 2 * (0.02 / longest ** 2) ** (epoch / 40);
    stress = 0;
    for (const [, u, v, steps] of terms) {
      const p = places[u], q = places[v], dx = p[0] - q[0], dy = p[1] - q[1];
      const length = Math.sqrt(dx * dx + dy * dy) || 1e-9, wanted = steps ** 0.85;
      const move = (Math.min(rate / steps ** 2, 1) * (length - wanted)) / (2 * length);
      (p[0] -= move * dx), (p[1] -= move * dy), (q[0] += move * dx), (q[1] += move * dy);
      stress += ((length - wanted) / steps) ** 2;
    }
  }
  return { places, stress };
}

function layout(count, pairs) {
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const far = connected(count, pairs);
  const { places } = Array.from({ length: count > 80 ? 1 : 6 }, () => descended(far, random)).sort((a, b) => a.stress - b.stress)[0];
  // The long axis lies flat.
  const mean = (of) => places.reduce((sum, place) => sum + of(place), 0) / count;
  const [cx, cy] = [mean(([x]) => x), mean(([, y]) => y)];
  const angle = Math.atan2(mean(([x, y]) => 2 * (x - cx) * (y - cy)), mean(([x, y]) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  return places.map(([x, y]) => [x * Math.cos(angle) + y * Math.sin(angle), y * Math.cos(angle) - x * Math.sin(angle)]);
}

// The point at a share `t` of the way along an edge that bends by `bend` times its length.
function along([x1, y1], [x2, y2], bend, t) {
  const out = 2 * t * (1 - t) * bend;
  return [x1 + t * (x2 - x1) + out * (y1 - y2), y1 + t * (y2 - y1) + out * (x2 - x1)];
}

// Returns the first option whose points keep `enough` away from the obstacles, or else the one that comes closest to that.
function clearest(options, pointsOf, obstacles, enough) {
  const gap = ([x, y]) => obstacles.reduce((least, other) => Math.min(least, Math.hypot(x - other[0], y - other[1])), enough);
  const gaps = options.map((option) => Math.min(...pointsOf(option).map(gap)));
  return options[gaps.indexOf(Math.max(...gaps))];
}
