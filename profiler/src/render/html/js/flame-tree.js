// The boxes of the flamegraph.
//
// No library draws it. The usual ones take the whole tree as nested objects, which at 100,000 stacks
// is a million objects to build again for each range, process or URL. Here a box finds its children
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
   */
  constructor(parent, frame) {
    this.parent = parent;
    this.frame = frame;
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
}

export class FlameTree {
  #reversed;
  /** @type {(Box | undefined)[]} By frame, the children of the box being opened. */
  #opening;

  /**
   * @param {Costs} costs
   * @param {boolean} reversed Running functions first, and their callers beneath them.
   */
  constructor(costs, reversed) {
    this.costs = costs;
    this.#reversed = reversed;
    this.#opening = new Array(costs.sites.frameCount).fill(undefined);
    this.root = new Box(null, -1);
    this.root.total = costs.sum;
    this.root.own = costs.own[0];
    this.root.members = [0];
  }

  /**
   * The costliest first.
   * @param {Box} box
   */
  childrenOf(box) {
    if (box.children) return box.children;
    const { own, total, sites } = this.costs;
    const { members } = box;
    /** @type {Box[]} */
    const children = [];
    /** @type {(site: number, cost: number, ownCost: number) => number[]} */
    const merge = (site, cost, ownCost) => {
      const frame = sites.frame[site];
      let child = this.#opening[frame];
      if (!child) children.push((child = this.#opening[frame] = new Box(box, frame)));
      child.total += cost;
      child.own += ownCost;
      return child.members;
    };
    if (!this.#reversed) {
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
