// Lays out an acyclic graph in layers, from top to bottom.
//
// A cell is a box, or a lane: the place where the edges from one box pass through a layer. Sweeps up
// and down move each cell towards its neighbours, first to find an order and then to straighten it.
import { clamp, greatestOf, sumOf } from "./reckon.js";

const LAYER_GAP = 34;
const BOX_GAP = 24;
const LANE_GAP = 14;
const ORDERING_SWEEPS = 6;
const STRAIGHTENING_SWEEPS = 16;
const LANE_PULL = 8; // Between two lanes, where any other edge has 1. It keeps long edges straight.
const CENTRE_PULL = 0.15; // Without it, a long chain of skip connections drifts to one side.
const MAX_LANES = 50_000; // Further edges go straight through whatever is in their way.

// As early as possible; but what only prepares a value moves down to its first user.
function assignLayers(boxes) {
  for (const box of boxes) {
    box.layer = greatestOf(box.inputs, (input) => input.layer + 1);
    box.users = [];
    for (const input of box.inputs) input.users.push(box);
  }
  for (const box of [...boxes].reverse()) {
    if (box.users.length === 0 || box.inputs.length > box.users.length) continue;
    box.layer = box.users.reduce((layer, user) => Math.min(layer, user.layer - 1), Infinity);
  }
}

function joinCells(upper, lower) {
  const pull = upper.isLane && lower.isLane ? LANE_PULL : 1;
  upper.below.push({ cell: lower, pull });
  lower.above.push({ cell: upper, pull });
}

// Gives each box its `trunk`: itself, and then its lanes.
function makeLayers(boxes) {
  const layers = [];
  const addCell = (cell) => {
    layers[cell.layer] ??= [];
    layers[cell.layer].push(Object.assign(cell, { centre: 0, above: [], below: [] }));
    return cell;
  };
  let spareLanes = MAX_LANES;
  for (const box of boxes) {
    box.trunk = [addCell(box)];
    for (const input of box.inputs) joinCells(input.trunk[trunkLength(input, box) - 1], box);
    const laneCount = greatestOf(box.users, (user) => user.layer - box.layer - 1);
    if (laneCount > spareLanes) continue;
    spareLanes -= laneCount;
    for (let i = 1; i <= laneCount; i++) {
      box.trunk.push(addCell({ isLane: true, layer: box.layer + i, width: 0, height: 0 }));
      joinCells(box.trunk[i - 1], box.trunk[i]);
    }
  }
  return Array.from(layers, (cells) => cells ?? []);
}

// How many cells of a box's trunk lie on the way to a user.
function trunkLength(box, user) {
  return Math.min(user.layer - box.layer, box.trunk.length);
}

function aimCell(cell, links) {
  if (links.length === 0) {
    Object.assign(cell, { goal: cell.centre, weight: CENTRE_PULL });
    return;
  }
  cell.weight = sumOf(links, (link) => link.pull) + CENTRE_PULL;
  cell.goal = sumOf(links, (link) => link.pull * link.cell.centre) / cell.weight;
}

function spacing(left, right) {
  return (left.width + right.width) / 2 + (left.isLane || right.isLane ? LANE_GAP : BOX_GAP);
}

// Puts the cells as near to their goals as their order allows. Those that would overlap join a
// block, which moves to the weighted mean of their goals.
function packLayer(cells) {
  const blocks = [];
  const offsets = [];
  cells.forEach((cell, i) => {
    offsets[i] = i === 0 ? 0 : offsets[i - 1] + spacing(cells[i - 1], cell);
    const block = { first: i, weight: cell.weight, shift: cell.goal - offsets[i] };
    while (blocks.length > 0 && blocks.at(-1).shift > block.shift) {
      const left = blocks.pop();
      const weight = left.weight + block.weight;
      const shift = (left.shift * left.weight + block.shift * block.weight) / weight;
      Object.assign(block, { first: left.first, weight, shift });
    }
    blocks.push(block);
  });
  blocks.forEach((block, position) => {
    const end = blocks[position + 1]?.first ?? cells.length;
    for (let i = block.first; i < end; i++) {
      cells[i].centre = block.shift + offsets[i];
      cells[i].position = i;
    }
  });
}

function sweepLayers(layers) {
  const upwards = [...layers].reverse();
  for (let sweep = 0; sweep < ORDERING_SWEEPS + STRAIGHTENING_SWEEPS; sweep++) {
    const goesDown = sweep % 2 === 0;
    const orders = sweep < ORDERING_SWEEPS;
    for (const cells of goesDown ? layers : upwards) {
      for (const cell of cells) {
        const behind = goesDown ? cell.above : cell.below;
        aimCell(cell, orders ? behind : cell.above.concat(cell.below));
      }
      if (orders) cells.sort((left, right) => left.goal - right.goal);
      packLayer(cells);
    }
  }
}

// How far a lane can move before it meets the cells beside it.
function roomAround(lane, cells) {
  const [left, right] = [cells[lane.position - 1], cells[lane.position + 1]];
  return {
    least: left ? left.centre + spacing(left, lane) : -Infinity,
    most: right ? right.centre - spacing(lane, right) : Infinity,
  };
}

// Cuts a trunk's lanes into the fewest runs that each have room to be one straight line.
function straightenTrunk(lanes, layers) {
  const runs = [];
  for (const lane of lanes) {
    const room = roomAround(lane, layers[lane.layer]);
    const run = runs.at(-1);
    if (run && room.least <= run.most && room.most >= run.least) {
      run.least = Math.max(run.least, room.least);
      run.most = Math.min(run.most, room.most);
      run.lanes.push(lane);
    } else {
      runs.push({ ...room, lanes: [lane] });
    }
  }
  for (const run of runs) {
    const mean = sumOf(run.lanes, (lane) => lane.centre) / run.lanes.length;
    for (const lane of run.lanes) lane.centre = clamp(mean, run.least, run.most);
  }
}

// Each box has a `width`, a `height` and `inputs`, which are earlier boxes. It gets its `centre` and
// `top`, from the corner of the whole, whose size is returned.
export function arrangeInLayers(boxes) {
  assignLayers(boxes);
  const layers = makeLayers(boxes);
  sweepLayers(layers);
  for (const box of boxes) straightenTrunk(box.trunk.slice(1), layers);
  const left = -greatestOf(layers.flat(), (cell) => cell.width / 2 - cell.centre);
  let width = 0;
  let top = 0;
  for (const cells of layers) {
    const floor = top + greatestOf(cells, (cell) => cell.height);
    for (const cell of cells) {
      Object.assign(cell, { centre: cell.centre - left, top, floor });
      width = Math.max(width, cell.centre + cell.width / 2);
    }
    top = floor + LAYER_GAP;
  }
  return { width, height: Math.max(top - LAYER_GAP, 0) };
}

// From the floor of one cell's layer to a point at the top of another's.
function curveBetween(upper, lower, centre) {
  const middle = (upper.floor + lower.top) / 2;
  return `C${upper.centre},${middle} ${centre},${middle} ${centre},${lower.top}`;
}

function trunkPath(cells) {
  const [box] = cells;
  const lanes = cells.slice(1).map((lane, i) => {
    return `${curveBetween(cells[i], lane, lane.centre)}V${lane.floor}`;
  });
  return `M${box.centre},${box.top + box.height}V${box.floor}${lanes.join("")}`;
}

// Edges arrive side by side, so that each has an arrowhead of its own.
function branchPath(box, user) {
  const last = box.trunk[trunkLength(box, user) - 1];
  const reach = user.width / 3;
  const centre = user.centre + reach * Math.tanh((last.centre - user.centre) / (4 * reach));
  return `M${last.centre},${last.floor}${curveBetween(last, user, centre)}m-3,-5l3,5l3,-5`;
}

// SVG paths: of all edges from a box, and of one edge.
export function pathFrom(box) {
  if (box.users.length === 0) return "";
  return trunkPath(box.trunk) + box.users.map((user) => branchPath(box, user)).join("");
}

export function pathBetween(box, user) {
  return trunkPath(box.trunk.slice(0, trunkLength(box, user))) + branchPath(box, user);
}
