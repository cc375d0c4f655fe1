// The boxes of the flamegraph.
//
// No library draws it. The usual ones take the whole tree as nested objects, which at 100,000 stacks
// is a million objects to build again for each range, process or route. Here a box finds its children
// only when it is wide enough to show them, so the work follows the screen.

/** @import { Costs } from './costs.js' */

export class Box {
  total = 0;
  /** What ran in this frame itself. In a reversed graph only the first row has any. */
  own = 0;
  /** The cost to the left of the box. */
  start = 0;
  /** @type {number[]} The sites merged into it; when reversed, each followed by its stack's leaf. */
  members = [];
  /** @type {Box[] | null} */
  children = null;

  /**
   * @param {Box | null} parent
   * @param {number} frame -1 for the root.
   * @param {number} site The first of those merged into it.
   */
  constructor(parent, frame, site) {
    this.parent = parent;
    this.frame = frame;
    this.site = site;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** The boxes from the root to this one. */
  lineage() {
    /** @type {Box[]} */
    const boxes = [this];
    for (let box = this.parent; box; box = box.parent) boxes.push(box);
    return boxes.reverse();
  }

  /** The frames that lead to it. */
  path() {
    return this.lineage().flatMap(({ parent, frame }) => (parent ? [frame] : []));
  }
}

export class FlameTree {
  #own;
  #total;
  /** @type {(Box | undefined)[]} By frame, the children of the box being opened. */
  #opening;

  /**
   * @param {Costs} costs
   * @param {boolean} reversed Running functions first, and their callers beneath them.
   * @param {number[]} within The zoom of the other direction. Only the stacks that are in it count.
   */
  constructor(costs, reversed, within) {
    this.costs = costs;
    this.reversed = reversed;
    this.within = within;
    this.#own = costs.own;
    this.#total = costs.total;
    if (within.length > 0) {
      const { count, parent } = costs.sites;
      this.#own = reversed ? beginningWith(costs, within) : endingWith(costs, within);
      this.#total = this.#own.slice();
      for (let site = count - 1; site > 0; site--) this.#total[parent[site]] += this.#total[site];
    }
    this.#opening = new Array(costs.sites.frameCount).fill(undefined);
    this.root = new Box(null, -1, 0);
    this.root.total = this.#total[0];
    this.root.own = this.#own[0];
    this.root.members = [0];
  }

  /**
   * The costliest first.
   * @param {Box} box
   */
  childrenOf(box) {
    if (box.children) return box.children;
    const { sites } = this.costs;
    const own = this.#own;
    const total = this.#total;
    const { members } = box;
    /** @type {Box[]} */
    const children = [];
    /** @type {(site: number, cost: number, ownCost: number) => number[]} */
    const merge = (site, cost, ownCost) => {
      const frame = sites.frame[site];
      let child = this.#opening[frame];
      if (!child) children.push((child = this.#opening[frame] = new Box(box, frame, site)));
      child.total += cost;
      child.own += ownCost;
      return child.members;
    };
    if (!this.reversed) {
      for (const member of members) {
        for (let site = member + 1; site < sites.end[member]; site = sites.end[site]) {
          if (total[site]) merge(site, total[site], own[site]).push(site);
        }
      }
    } else if (box === this.root) {
      for (let leaf = 1; leaf < sites.count; leaf++) {
        if (own[leaf]) merge(leaf, own[leaf], own[leaf]).push(leaf, leaf);
      }
    } else {
      for (let i = 0; i < members.length; i += 2) {
        const caller = sites.parent[members[i]];
        if (caller) merge(caller, own[members[i + 1]], 0).push(caller, members[i + 1]);
      }
    }
    children.sort((a, b) => b.total - a.total || a.frame - b.frame);
    let start = box.start;
    for (const child of children) {
      this.#opening[child.frame] = undefined;
      child.start = start;
      start += child.total;
    }
    box.members = [];
    return (box.children = children);
  }

  /**
   * The box at the end of a path, or the last one on it that this tree has.
   * @param {number[]} frames
   */
  follow(frames) {
    let box = this.root;
    for (const frame of frames) {
      const next = this.childrenOf(box).find((child) => child.frame === frame);
      if (!next) break;
      box = next;
    }
    return box;
  }

  /**
   * The box of a wanted site on the costliest stack that has one, or null.
   * @param {(site: number) => boolean} isWanted
   */
  find(isWanted) {
    const { sites } = this.costs;
    const stack = sites.costliestStack(this.#own, isWanted);
    const index = stack.findIndex(isWanted);
    if (index < 0) return null;
    const path = this.reversed ? stack.slice(0, index + 1) : stack.slice(index).reverse();
    return this.follow(path.map((site) => sites.frame[site]));
  }

  /**
   * What to draw, by depth: `top`, its ancestors, and its descendants of at least some cost.
   * @param {Box} top
   * @param {number} least
   */
  rows(top, least) {
    const rows = top.lineage().map((box) => [box]);
    for (;;) {
      const row = rows[rows.length - 1].flatMap((box) => this.childrenOf(box).filter(({ total }) => total >= least));
      if (row.length === 0) return rows;
      rows.push(row);
    }
  }
}

/**
 * By site, the own costs of the stacks whose outermost frames are these.
 * @param {Costs} costs
 * @param {number[]} path
 */
function beginningWith({ sites, own }, path) {
  const kept = new Float64Array(sites.count);
  let matches = [0];
  for (const frame of path) {
    matches = matches.flatMap((caller) => {
      const callees = [];
      for (let site = caller + 1; site < sites.end[caller]; site = sites.end[site]) callees.push(site);
      return callees.filter((site) => sites.frame[site] === frame);
    });
  }
  for (const site of matches) kept.set(own.subarray(site, sites.end[site]), site);
  return kept;
}

/**
 * The same for the innermost frames, of which the running one comes first.
 * @param {Costs} costs
 * @param {number[]} path
 */
function endingWith({ sites, own }, path) {
  return own.map((cost, leaf) => {
    let site = leaf;
    for (const frame of path) {
      if (cost === 0 || sites.frame[site] !== frame) return 0;
      site = sites.parent[site];
    }
    return cost;
  });
}
