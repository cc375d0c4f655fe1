/** @import { Data, Metric } from './data.js' */
import { ORIGINS } from './data.js';
import { Sites } from './sites.js';

/**
 * @typedef {[first: number, last: number]} BucketRange Both ends are included.
 *
 * @typedef {object} Filter
 * @property {Metric} metric
 * @property {number} process -1 for all.
 * @property {number} route -1 for all.
 * @property {BucketRange | null} range
 */

/** The sums over the samples that a filter keeps. */
export class Costs {
  /**
   * @param {Data} data
   * @param {Sites} sites
   * @param {Filter} filter
   */
  constructor(data, sites, filter) {
    this.sites = sites;
    this.filter = filter;
    this.unit = filter.metric.unit;
    /** By site. */
    this.own = new Float64Array(sites.count);
    // Each control shows what choosing would give, so its sums ignore its own part of the filter.
    this.byProcess = new Float64Array(data.processes.length);
    this.byRoute = new Float64Array(data.routes.length);
    /** By bucket, then by the origin of the running frame. */
    this.byTime = new Float64Array(data.buckets.count * ORIGINS.length);
    this.#select(data, filter);

    /** By site. */
    this.total = this.own.slice();
    this.functionOwn = new Float64Array(sites.frameCount);
    this.functionTotal = new Float64Array(sites.frameCount);
    this.#addUp();
    this.sum = this.total[0];

    this.byOrigin = new Float64Array(ORIGINS.length);
    this.byOrigin[ORIGINS.length - 1] = this.own[0];
    this.functionOwn.forEach((own, frame) => (this.byOrigin[data.frames.origin[frame]] += own));
  }

  /**
   * @param {Data} data
   * @param {Filter} filter
   */
  #select({ frames }, filter) {
    const { site, process, route, bucket, value } = filter.metric;
    if (!process || !route || !bucket) return value.forEach((cost, i) => (this.own[site[i]] += cost));
    const [first, last] = filter.range ?? [-1, Infinity];
    for (let i = 0; i < value.length; i++) {
      const inProcess = filter.process < 0 || process[i] === filter.process;
      const inRoute = filter.route < 0 || route[i] === filter.route;
      const inRange = bucket[i] >= first && bucket[i] <= last;
      if (inRoute && inRange) this.byProcess[process[i]] += value[i];
      if (inProcess && inRange) this.byRoute[route[i]] += value[i];
      if (!inProcess || !inRoute) continue;
      if (inRange) this.own[site[i]] += value[i];
      if (bucket[i] < 0) continue;
      const origin = site[i] ? frames.origin[this.sites.frame[site[i]]] : ORIGINS.length - 1;
      this.byTime[bucket[i] * ORIGINS.length + origin] += value[i];
    }
  }

  #addUp() {
    const { count, frame, parent, outermost } = this.sites;
    const { own, total, functionOwn, functionTotal } = this;
    for (let site = count - 1; site > 0; site--) {
      if (total[site] === 0) continue;
      total[parent[site]] += total[site];
      functionOwn[frame[site]] += own[site];
      if (outermost[site]) functionTotal[frame[site]] += total[site];
    }
  }

  /**
   * The cost of the stacks that hold any of some frames.
   * @param {Uint8Array} chosen By frame.
   */
  holding(chosen) {
    const { count, frame, end } = this.sites;
    let sum = 0;
    for (let site = 1; site < count; ) {
      const hit = chosen[frame[site]];
      if (hit) sum += this.total[site];
      site = hit || this.total[site] === 0 ? end[site] : site + 1;
    }
    return sum;
  }

  /**
   * Splits a function's total by caller, by callee and by line. Each stack counts once, at the
   * function's innermost call, so no list adds up to more than the total.
   * @param {number} target A frame.
   */
  around(target) {
    const { count, frame, line, parent, end } = this.sites;
    /** @type {Record<'callers' | 'callees' | 'lines' | 'ownLines', Map<number, number>>} */
    const split = { callers: new Map(), callees: new Map(), lines: new Map(), ownLines: new Map() };
    /** @type {(sums: Map<number, number>, key: number, value: number) => void} */
    const add = (sums, key, value) => void sums.set(key, (sums.get(key) ?? 0) + value);
    /** @type {{site: number, caller: number, callee: number}[]} The calls of `target` above this site. */
    const calls = [];
    for (let site = 1; site < count; site++) {
      if (this.total[site] === 0) {
        site = end[site] - 1;
        continue;
      }
      while (calls.length && site >= end[calls[calls.length - 1].site]) calls.pop();
      let call = calls.at(-1);
      if (frame[site] === target) {
        call = { site, caller: call?.site === parent[site] ? call.caller : frame[parent[site]], callee: -1 };
        calls.push(call);
      } else if (call?.site === parent[site]) {
        call.callee = frame[site];
      }
      const value = this.own[site];
      if (!call || value === 0) continue;
      if (call.caller >= 0) add(split.callers, call.caller, value);
      if (call.site !== site) add(split.callees, call.callee, value);
      if (line[call.site]) add(split.lines, line[call.site], value);
      if (call.site === site) add(split.ownLines, line[site], value);
    }
    return split;
  }
}

/** Keeps the last few `Costs`, since most steps change no filter. */
export class CostCache {
  #data;
  #sites;
  /** @type {Costs[]} */
  #kept = [];

  /** @param {Data} data */
  constructor(data) {
    this.#data = data;
    this.#sites = new Sites(data);
  }

  /** @param {Filter} filter */
  of(filter) {
    /** @param {Costs} costs */
    const isSame = ({ filter: { metric, process, route, range } }) =>
      metric === filter.metric && `${[process, route, range]}` === `${[filter.process, filter.route, filter.range]}`;
    const costs = this.#kept.find(isSame) ?? new Costs(this.#data, this.#sites, filter);
    this.#kept = [costs, ...this.#kept.filter((other) => other !== costs)].slice(0, 3);
    return costs;
  }
}
