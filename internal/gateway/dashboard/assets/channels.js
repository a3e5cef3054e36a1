// Registered channels as graphs: one for each ring, and one for each set of linked devices.

import { fill, h, redraw } from "./dom.js";
import { drawGraph, fit } from "./graph.js";
import { attribute, isCutOff, model, onChange, services } from "./model.js";
import { badge, byText, counted, emptyState, heading, unknown, valueText } from "./parts.js";

// Larger graphs are cut short, and say so.
const maxEnds = 600;
const maxDevices = 64;

// texts returns an attribute with each field as text, whatever a device put there.
function texts(fields) {
  return fields && Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, valueText(value)]));
}

function endsOf(all) {
  return all.filter((service) => attribute(service, "Channel") && service.item.types[0].startsWith("djinn.channel/")).map((service) => ({
    channel: { name: "", device: service.label, ...texts(attribute(service, "Channel")) },
    receives: service.item.types[0] === "djinn.channel/receiver",
    ring: texts(attribute(service, "Ring")),
  }));
}

function ringGraph(name, members) {
  const epoch = Math.max(...members.map(({ ring }) => Number(ring.epoch) || 0));
  const nodes = new Map(members.map(({ channel, ring }) =>
    [ring.id, { name: channel.device, note: `ID ${ring.id}, ${ring.role}`, leader: ring.role === "leader" && Number(ring.epoch) === epoch }]));
  const edges = members.filter(({ ring }) => nodes.has(ring.successor)).map(({ channel, ring }) =>
    ({ name, kind: channel.kind, from: nodes.get(ring.id), to: nodes.get(ring.successor) }));
  const leader = [...nodes.values()].find((node) => node.leader);
  return {
    title: `Ring ${name}`, nodes: [...nodes.values()], edges, isRing: true,
    note: `${counted(nodes.size, "device")}, epoch ${epoch}, ${members[0].ring.algorithm}`,
    status: leader ? ["info", `Leader: ${leader.name}`] : ["warn", "Electing"],
  };
}

// linkedGraphs gives a channel that lacks an end a placeholder for it.
function linkedGraphs(ends) {
  const devices = new Map();
  const device = ({ channel }) => devices.get(channel.device) ?? devices.set(channel.device, { name: channel.device }).get(channel.device);
  const edges = [...Map.groupBy(ends, (end) => end.channel.name)].flatMap(([name, ofChannel]) => {
    const receiver = ofChannel.filter((end) => end.receives).sort((a, b) => (b.channel.generation ?? 0) - (a.channel.generation ?? 0))[0];
    const senders = ofChannel.filter((end) => !end.receives).map(device);
    const to = receiver ? device(receiver) : { name: "no receiver", absent: true };
    return (senders.length > 0 ? senders : [{ name: "no sender", absent: true }]).map((from) =>
      ({ name, kind: (receiver ?? ofChannel[0]).channel.kind, from, to }));
  });
  const graphs = [];
  for (let left = edges; left.length > 0;) {
    const nodes = new Set([left[0].from]);
    for (const node of nodes) left.filter((e) => e.from === node || e.to === node).forEach((e) => nodes.add(e.from).add(e.to));
    const linked = left.filter((edge) => nodes.has(edge.from));
    left = left.filter((edge) => !nodes.has(edge.from));
    graphs.push({
      title: [...new Set(linked.map((edge) => edge.name))].join(", "), nodes: [...nodes], edges: linked,
      note: [...new Set(linked.map((edge) => edge.kind))].join(" and "),
    });
  }
  return graphs;
}

function card({ title, note, status, nodes, edges, isRing }) {
  const drawn = nodes.toSorted((a, b) => Boolean(b.leader) - Boolean(a.leader)).slice(0, maxDevices);
  const arrows = edges.filter((edge) => drawn.includes(edge.from) && drawn.includes(edge.to));
  const description = [title, status?.[1], ...arrows.map((edge) => `${edge.from.name} sends to ${edge.to.name}`)].filter(Boolean).join(". ");
  return h("section.card", null,
    h("div.card-head", null, h("h2", { dir: "auto" }, title),
      h("span.total.note", null, note, drawn.length < nodes.length && `, ${drawn.length} drawn`), status && badge(...status)),
    drawGraph(description, nodes.filter((node) => drawn.includes(node)), arrows, { labelEdges: !isRing }));
}

function graphs(ends) {
  if (ends.length === 0) {
    return h("div.card", null, emptyState("channels", "No channels yet",
      "Devices that talk over registered channels are drawn here, and the leader of each ring is marked. From a checkout, run this in a few terminals:",
      "go run ./examples/election --ring demo"));
  }
  const members = ends.filter((end) => end.ring);
  const rings = [...Map.groupBy(members, (end) => end.ring.name)].map(([name, ofRing]) => ringGraph(name, ofRing));
  const inRings = new Set(members.map((end) => end.channel.name));
  const others = linkedGraphs(ends.filter((end) => !inRings.has(end.channel.name)));
  return [rings, others].flatMap((list) => list.sort((a, b) => byText(a.title, b.title))).map(card);
}

export function channelsView(root, signal) {
  const total = h("span.total");
  const body = h("div.graphs");
  const show = redraw(body, ({ ends, failed }) => (ends ? graphs(ends) : h("div.card.card-body", null, unknown(failed))));
  fill(root, h("section.view", { tabindex: "0" }, heading("Channels", total), body));
  onChange(signal, () => {
    if (!model.loaded) return show({ failed: isCutOff() });
    const ends = endsOf(services());
    fill(total, counted(new Set(ends.map((end) => end.channel.name)).size, "channel"), ends.length > maxEnds && ", not all drawn");
    show({ ends: ends.slice(0, maxEnds) });
    body.querySelectorAll(".graph:not([viewBox])").forEach(fit);
  });
}
