// Places a graph's nodes from the top down. A wide layer wraps, so nothing shrinks and nothing scrolls sideways.

/** Each node's longest distance from a node with no needs. `needs` maps an id to the ids before it. */
export function depths(needs) {
  const depth = new Map();
  const left = new Map([...needs].map(([id, before]) => [id, before.length]));
  const after = new Map([...needs.keys()].map((id) => [id, []]));
  for (const [id, before] of needs) for (const need of before) after.get(need).push(id);
  const ready = [...left].filter(([, number]) => !number).map(([id]) => id);
  for (const id of ready) {
    depth.set(
      id,
      needs.get(id).reduce((deepest, need) => Math.max(deepest, depth.get(need) + 1), 0),
    );
    for (const next of after.get(id)) if (left.set(next, left.get(next) - 1).get(next) === 0) ready.push(next);
  }
  return depth;
}

function components(needs) {
  const beside = new Map([...needs].map(([id, before]) => [id, [...before]]));
  for (const [id, before] of needs) for (const need of before) beside.get(need).push(id);
  const groups = new Map();
  for (const first of needs.keys()) {
    if (!groups.has(first)) {
      const [group, found] = [[], new Set([first])];
      for (const id of found) for (const other of beside.get(id)) found.add(other);
      for (const id of found) groups.set(id, group);
    }
    groups.get(first).push(first);
  }
  return [...new Set(groups.values())];
}

/** One connected group, in columns and rows. Each node goes as near as it can to those that it needs. */
function block(ids, needs, depth, columns, layerGap) {
  const layers = [];
  for (const id of ids) (layers[depth.get(id) ?? 0] ??= []).push(id);
  const rowsOf = (layer) => Math.ceil(layer.length / columns);
  const widthOf = (layer) => Math.ceil(layer.length / rowsOf(layer));
  const width = layers.reduce((widest, layer) => Math.max(widest, widthOf(layer)), 1);
  const cells = new Map();
  let row = 0;
  for (const layer of layers.filter(Boolean)) {
    const pull = (id) =>
      needs.get(id).reduce((sum, need) => sum + (cells.get(need)?.column ?? 0), 0) / needs.get(id).length || 0;
    const sorted = layer.map((id) => [id, pull(id)]).sort((one, other) => one[1] - other[1]);
    const [rows, own] = [rowsOf(layer), widthOf(layer)];
    sorted.forEach(([id], at) => {
      // The first layer reads like text. Later ones fill column by column, to stay under what they need.
      const [down, across] = row ? [at % rows, Math.floor(at / rows)] : [Math.floor(at / own), at % own];
      cells.set(id, { column: (width - own) / 2 + across, row: row + down });
    });
    row += rows + layerGap;
  }
  return { cells, width, height: row - layerGap };
}

/** Cells by id, and the rows used. Connected groups come first, and lone nodes fill the room that is left. */
export function arrange(needs, columns, layerGap) {
  const depth = depths(needs);
  const groups = components(needs).sort((one, other) => (other.length > 1) - (one.length > 1));
  const skyline = Array(columns).fill(0);
  const cells = new Map();
  for (const ids of groups) {
    const { cells: own, width, height } = block(ids, needs, depth, columns, layerGap);
    const tops = skyline.slice(0, columns - width + 1).map((_, at) => Math.max(...skyline.slice(at, at + width)));
    const top = Math.min(...tops);
    const left = tops.indexOf(top);
    for (const [id, cell] of own) cells.set(id, { column: left + cell.column, row: top + cell.row });
    skyline.fill(top + height + (ids.length > 1 ? layerGap : 0), left, left + width);
  }
  return { cells, rows: [...cells.values()].reduce((rows, cell) => Math.max(rows, cell.row + 1), 0) };
}
