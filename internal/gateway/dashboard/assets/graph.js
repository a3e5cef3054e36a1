// Draws devices on a circle, with arrows between them.

import { svg } from "./dom.js";

const nodeRadius = 17;
const lineHeight = 14;
// A label breaks into lines of about this many letters.
const lineOfText = /.{1,18}$|.{1,17}[\s/._-]|.{1,18}/gsu;
// Past this many devices, the names of the channels would cover each other.
const maxLabelled = 6;
const crown = "M-8 5l-1-10 5 4 4-6 4 6 5-4-1 10z";

let drawings = 0;

// wrapped draws a text whole. It lies below y if side is 1, above it if -1, and around it if 0.
function wrapped(text, { x, y, ...attributes }, side) {
  const lines = text.match(lineOfText) ?? [];
  const top = y - ((1 - side) / 2) * (lines.length - 1) * lineHeight;
  return svg("text", attributes, lines.map((line, i) => svg("tspan", { x, y: top + i * lineHeight }, line)));
}

// inRingOrder follows the arrows, so that a ring is drawn as one.
function inRingOrder(nodes, edges) {
  const order = new Set();
  for (let node of nodes) {
    while (node && !order.has(node)) {
      order.add(node);
      node = edges.find((edge) => edge.from === node && !order.has(edge.to))?.to;
    }
  }
  return [...order];
}

function drawNode(node, { x, y }, radius) {
  const side = Math.abs(x) < radius / 4 ? 0 : Math.sign(x);
  const reach = nodeRadius + 10;
  const label = { x: side * reach, y: side ? 0 : Math.sign(y || 1) * (reach + 5), "text-anchor": ["end", "middle", "start"][side + 1] };
  return svg("g", { class: node.leader ? "leader" : node.absent ? "absent" : "device", transform: `translate(${x} ${y})` },
    svg("title", null, node.name, node.note && ` (${node.note})`),
    svg("circle", { r: nodeRadius }), node.leader && svg("path", { class: "crown", d: crown }),
    wrapped(node.name, label, side ? 0 : Math.sign(y || 1)));
}

// drawEdge bends an arrow to its left. Arrows between one pair bend further, one by one.
function drawEdge(edge, from, to, rank, marker, labelled) {
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const bend = Math.min(length / 5, 44) + 48 * rank;
  const towards = (a, b, distance) => {
    const share = distance / Math.hypot(b.x - a.x, b.y - a.y);
    return `${a.x + (b.x - a.x) * share} ${a.y + (b.y - a.y) * share}`;
  };
  const aside = (distance) => length === 0
    ? { x: from.x, y: from.y - 46 }
    : { x: (from.x + to.x) / 2 + (distance * (to.y - from.y)) / length, y: (from.y + to.y) / 2 - (distance * (to.x - from.x)) / length };
  const control = aside(bend);
  const d = length === 0
    ? `M${from.x - 10} ${from.y - 17}c-20 -32 40 -32 21 -2`
    : `M${towards(from, control, nodeRadius + 4)}Q${control.x} ${control.y} ${towards(to, control, nodeRadius + 6)}`;
  return svg("g", null,
    svg("title", null, `${edge.name}: ${edge.from.name} → ${edge.to.name}, ${edge.kind}`),
    svg("path", { class: edge.kind === "datagram" ? "edge datagram" : "edge", d, "marker-end": `url(#${marker})` }),
    labelled && wrapped(edge.name, { class: "edge-label", "text-anchor": "middle", ...aside(bend / 2 + 12) }, Math.round((from.x - to.x) / (length || 1))));
}

// drawGraph takes nodes {name, leader, absent, note} and edges {name, kind, from, to}. Once it is on the page, fit it.
export function drawGraph(description, nodes, edges, { labelEdges }) {
  const radius = nodes.length === 1 ? 0 : Math.max(105, nodes.length * 14);
  const start = nodes.length === 2 ? Math.PI : -Math.PI / 2;
  const places = new Map(inRingOrder(nodes, edges).map((node, i) => {
    const angle = start + (2 * Math.PI * i) / nodes.length;
    return [node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) }];
  }));
  const marker = `arrow${drawings++}`;
  const rankOf = (edge, i) => edges.slice(0, i).filter((other) => other.from === edge.from && other.to === edge.to).length;
  return svg("svg", { class: "graph", role: "img", "aria-label": description },
    svg("marker", { id: marker, viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, svg("path", { d: "M0 0l8 4-8 4z" })),
    edges.map((edge, i) => drawEdge(edge, places.get(edge.from), places.get(edge.to), rankOf(edge, i), marker, labelEdges && nodes.length <= maxLabelled)),
    nodes.map((node) => drawNode(node, places.get(node), radius)));
}

// fit sizes a graph to what it holds, which only the browser can measure.
export function fit(graph) {
  const margin = 24;
  const { x, y, width, height } = graph.getBBox();
  graph.setAttribute("viewBox", [x - margin, y - margin, width + 2 * margin, height + 2 * margin].join(" "));
  graph.setAttribute("height", height + 2 * margin);
}
