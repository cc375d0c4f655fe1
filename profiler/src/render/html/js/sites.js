/** @import { Data } from './data.js' */

/**
 * Every stack, as a tree of sites: a frame and the line that it is running. Site 0 is the root, and
 * has no frame. Sites are in preorder, so each sum over the tree is one pass over typed arrays.
 */
export class Sites {
  /** @param {Data} data */
  constructor({ sites, frames }) {
    const count = sites.depth.length;
    this.count = count;
    this.frameCount = frames.name.length;
    this.frame = new Int32Array(sites.frame);
    this.line = new Uint32Array(sites.line);
    this.parent = new Int32Array(count);
    /** The first site after each site's descendants. */
    this.end = new Int32Array(count);
    /** 1 where no caller has the same frame. Summing only these counts recursion once. */
    this.outermost = new Uint8Array(count);

    const path = [0];
    for (let site = 1; site < count; site++) {
      this.parent[site] = path[sites.depth[site] - 1];
      path[sites.depth[site]] = site;
    }
    for (let site = count - 1; site >= 0; site--) {
      this.end[site] ||= site + 1;
      this.end[this.parent[site]] ||= this.end[site];
    }
    const openUntil = new Int32Array(this.frameCount);
    for (let site = 1; site < count; site++) {
      if (site < openUntil[this.frame[site]]) continue;
      this.outermost[site] = 1;
      openUntil[this.frame[site]] = this.end[site];
    }
  }

  /**
   * The sites from this one up to the root, without the root.
   * @param {number} leaf
   */
  stack(leaf) {
    const stack = [];
    for (let site = leaf; site > 0; site = this.parent[site]) stack.push(site);
    return stack;
  }

  /**
   * The costliest of the stacks that have a wanted site, with its leaf first. It is empty if none has a cost.
   * @param {Float64Array} own By site.
   * @param {(site: number) => boolean} isWanted
   */
  costliestStack(own, isWanted) {
    let best = 0;
    let cost = 0;
    let wantedUntil = 0;
    for (let site = 1; site < this.count; site++) {
      if (site >= wantedUntil && isWanted(site)) wantedUntil = this.end[site];
      if (site >= wantedUntil || own[site] <= cost) continue;
      best = site;
      cost = own[site];
    }
    return this.stack(best);
  }
}
