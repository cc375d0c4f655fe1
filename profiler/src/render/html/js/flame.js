/** @import { Costs } from './costs.js' */
/** @import { Frames } from './data.js' */
/** @import { Box } from './flame-tree.js' */
/** @import { Theme } from './theme.js' */
import { linkTo, navigate } from './address.js';
import { ORIGINS, sourceOf } from './data.js';
import { amount, byId, clamp, element, frameLabel, onKey } from './dom.js';
import { ROW_HEIGHT, paintFlame, spanOf } from './flame-paint.js';
import { FlameTree } from './flame-tree.js';
import { share, shortName } from './format.js';
import { frameToken } from './links.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** In pixels. Narrower boxes appear on zooming in. */
const NARROWEST_BOX = 0.5;
/** A box with less of the width than this is hard to see. A zoom to one gives it the second share. */
const VISIBLE_SHARE = 0.005;
const ZOOMED_SHARE = 0.05;
const CRUMBS = 4;

/**
 * @typedef {{after: Costs, before: Costs, significant: Set<number>}} Sides
 *
 * @typedef {object} Graph What the flamegraph shows.
 * @property {Costs} costs
 * @property {Sides | null} sides Only in a comparison.
 * @property {boolean} reversed
 * @property {number[] | null} zoom Null leaves it to the graph. It outlasts a filter under which it has no cost.
 * @property {number[]} within The zoom of the other direction.
 * @property {Uint8Array | null} found By frame.
 * @property {number} selected A frame, or -1.
 * @property {Target | null} target
 *
 * @typedef {object} Target What is to be brought into view.
 * @property {(frame: number) => boolean} has
 * @property {number} line 0 for any.
 * @property {string} key It tells one target from another.
 */

/** The flamegraph's zoom, pointer and keyboard. */
export class Flame {
  #scroller = byId('flame', HTMLElement);
  #canvas = byId('flame-canvas', HTMLCanvasElement);
  #frames;
  #theme;
  #graph;
  #tree;
  #top;
  #cursor;
  /** @type {Box[][]} */
  #rows = [];
  /** What was last scrolled to. */
  #place = '';
  #usingKeys = false;

  /**
   * @param {Frames} frames
   * @param {Theme} theme
   * @param {Graph} graph
   */
  constructor(frames, theme, graph) {
    this.#frames = frames;
    this.#theme = theme;
    this.#graph = graph;
    this.#tree = new FlameTree(graph.costs, graph.reversed, graph.within);
    this.#top = this.#cursor = this.#tree.root;

    new ResizeObserver(() => this.#canvas.clientWidth && this.#layOut()).observe(this.#canvas);
    this.#scroller.addEventListener('scroll', () => {
      this.paint();
      if (this.#usingKeys) this.#describeCursor();
    });
    this.#scroller.addEventListener('wheel', () => this.#leaveKeys(), { passive: true });
    this.#scroller.addEventListener('keydown', (event) => this.#key(event));
    this.#scroller.addEventListener('focus', () => this.#scroller.matches(':focus-visible') && this.#moveTo(this.#top));
    this.#scroller.addEventListener('blur', () => this.#leaveKeys());
    this.#canvas.addEventListener('pointerleave', hideTooltip);
    this.#canvas.addEventListener('pointermove', (event) => {
      const box = this.#boxAt(event);
      this.#canvas.style.cursor = box ? 'pointer' : '';
      if (box) showTooltip(event.clientX, event.clientY, this.#describe(box));
      else hideTooltip();
    });
    this.#canvas.addEventListener('click', (event) => {
      const box = this.#boxAt(event);
      this.#leaveKeys();
      if (box) this.#choose(box);
    });
  }

  /** @param {Graph} graph */
  show(graph) {
    const { costs, reversed, within, zoom, target } = graph;
    const old = this.#tree;
    if (old.costs !== costs || old.reversed !== reversed || `${old.within}` !== `${within}`) {
      this.#tree = new FlameTree(costs, reversed, within);
    }
    this.#graph = graph;
    const oldTop = this.#top;
    this.#top = this.#tree.follow(zoom ?? []);
    let shown = target && (zoom || !target.line) ? this.#widest(target.has) : null;
    if (target && !zoom && !shown) shown = this.#zoomToFind(target);
    if (this.#top !== oldTop) this.#cursor = this.#top;
    this.#layOut();

    const place = JSON.stringify([reversed, this.#top.path(), target?.key, shown?.depth]);
    if (place === this.#place) return;
    this.#place = place;
    const scroller = this.#scroller;
    // A few callers stay in view, to click on the way back.
    if (this.#top !== oldTop) scroller.scrollTop = (this.#top.depth - 3) * ROW_HEIGHT;
    const y = (shown?.depth ?? 0) * ROW_HEIGHT - scroller.scrollTop;
    if (shown && (y < 0 || y + 2 * ROW_HEIGHT > scroller.clientHeight)) {
      scroller.scrollTop += y - Math.floor(scroller.clientHeight / 2 / ROW_HEIGHT) * ROW_HEIGHT;
    }
    this.paint();
  }

  /**
   * What a view must change in its zoom for one of these frames to be seen: nothing, if one is.
   * @param {(frame: number) => boolean} has
   */
  zoomShowing(has) {
    return this.#widest(has) ? {} : { zoom: undefined, rzoom: undefined };
  }

  get isZoomed() {
    return this.#top.depth > 0 || this.#graph.within.length > 0;
  }

  /** The view's zoom to a box of this graph. */
  zoomTo(box = this.#top) {
    return { [this.#graph.reversed ? 'rzoom' : 'zoom']: box.path().join('.') };
  }

  focus() {
    this.#scroller.focus();
  }

  paint() {
    const { found, selected, sides } = this.#graph;
    paintFlame(this.#canvas, {
      frames: this.#frames,
      colors: this.#theme.colors,
      rows: this.#rows,
      top: this.#top,
      scroll: this.#scroller.scrollTop,
      found,
      selected,
      cursor: this.#usingKeys ? this.#cursor : null,
      rootName: this.#rootName(),
      colorOf: sides && ((box) => this.#colorOfChange(box, sides)),
    });
  }

  /**
   * Of the boxes that are easy to see at this zoom, the costliest that has one of some frames.
   * @param {(frame: number) => boolean} has
   */
  #widest(has) {
    const top = this.#top;
    const boxes = this.#tree.rows(top, top.total * VISIBLE_SHARE).flat();
    const matches = boxes.filter((box) => box.parent && has(box.frame));
    const inside = matches.filter((box) => box.depth >= top.depth);
    return inside.sort((a, b) => b.total - a.total)[0] ?? matches.at(-1) ?? null;
  }

  /** @param {Target} target */
  #zoomToFind({ has, line }) {
    const { sites } = this.#graph.costs;
    const box = this.#tree.find((site) => has(sites.frame[site]) && (!line || sites.line[site] === line));
    if (box && box.total < this.#top.total * VISIBLE_SHARE) {
      this.#top = box.lineage().find(({ total }) => box.total >= total * ZOOMED_SHARE) ?? box;
    }
    return box;
  }

  #layOut() {
    const { total } = this.#top;
    this.#rows = total ? this.#tree.rows(this.#top, (total * NARROWEST_BOX) / (this.#canvas.clientWidth || 1)) : [];
    byId('flame-rows', HTMLElement).style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    byId('flame-empty', HTMLElement).hidden = total > 0;
    this.#showCrumbs();
    this.paint();
  }

  #rootName() {
    const { within, reversed } = this.#graph;
    if (within.length === 0) return 'all';
    const name = shortName(this.#frames.name[within[reversed ? within.length - 1 : 0]]);
    return `${reversed ? 'within' : 'ending in'} ${name}`;
  }

  #showCrumbs() {
    const [root, ...rest] = this.#top.lineage();
    /** @param {Box} box */
    const crumb = (box) => {
      const title = box.parent ? this.#frames.name[box.frame] : this.#rootName();
      const text = box.parent ? shortName(title) : title;
      return Object.assign(box === this.#top ? element('b', {}, text) : linkTo(this.zoomTo(box), text), { title });
    };
    const all = this.#graph.within.length > 0 ? [linkTo({ zoom: '', rzoom: '' }, 'all')] : [];
    const gap = rest.length > CRUMBS ? [element('span', {}, '…')] : [];
    byId('crumbs', HTMLElement).replaceChildren(...all, crumb(root), ...gap, ...rest.slice(-CRUMBS).map(crumb));
  }

  /** @param {Box} box */
  #choose(box) {
    const selection = box.parent ? { select: frameToken(this.#frames, box.frame), line: undefined } : {};
    navigate({ ...this.zoomTo(box), ...selection });
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const width = this.#canvas.clientWidth;
    return this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)]?.find((box) => {
      const [x, span] = spanOf(box, this.#top, width);
      return offsetX >= x && offsetX < x + span;
    });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const cursor = this.#cursor;
    const row = this.#rows[cursor.depth] ?? [];
    onKey(event, {
      ArrowUp: () => this.#moveTo(cursor.parent),
      ArrowDown: () => this.#moveTo(this.#rows[cursor.depth + 1]?.find((box) => box.parent === cursor)),
      ArrowLeft: () => this.#moveTo(row[row.indexOf(cursor) - 1]),
      ArrowRight: () => this.#moveTo(row[row.indexOf(cursor) + 1]),
      Enter: () => {
        this.#choose(cursor);
        this.#moveTo(cursor);
      },
      Backspace: () => {
        navigate(this.zoomTo(this.#top.parent ?? this.#top));
        this.#moveTo(this.#top);
      },
    });
  }

  /** @param {Box | null | undefined} box Where there is none, the cursor stays. */
  #moveTo(box) {
    this.#cursor = box ?? this.#cursor;
    this.#usingKeys = true;
    const scroller = this.#scroller;
    const y = this.#cursor.depth * ROW_HEIGHT;
    scroller.scrollTop = clamp(scroller.scrollTop, y + ROW_HEIGHT - scroller.clientHeight, y);
    this.paint();
    this.#describeCursor();
  }

  #describeCursor() {
    const { left, top, width } = this.#canvas.getBoundingClientRect();
    const [x] = spanOf(this.#cursor, this.#top, width);
    const y = (this.#cursor.depth + 0.5) * ROW_HEIGHT - this.#scroller.scrollTop;
    showTooltip(left + x, top + y, this.#describe(this.#cursor));
  }

  #leaveKeys() {
    hideTooltip();
    if (!this.#usingKeys) return;
    this.#usingKeys = false;
    this.paint();
  }

  /**
   * Pale for a slight change, and full from 50% on.
   * @param {Box} box
   * @param {Sides} sides
   */
  #colorOfChange({ site }, { before, after, significant }) {
    const { colors } = this.#theme;
    if (!significant.has(site)) return colors.origins[ORIGINS.length - 1][0];
    const change = after.total[site] / before.total[site] - 1;
    return colors[change > 0 ? 'costlier' : 'cheaper'][Math.min(2, Math.floor(Math.abs(change) * 4))];
  }

  /** @param {Box} box */
  #describe(box) {
    const { costs, sides } = this.#graph;
    /** @type {(label: string, value: number, remark?: string) => Node[]} */
    const figure = (label, value, remark = share(value, costs.sum)) => [
      element('span', { className: 'muted' }, label),
      amount(value, costs.unit),
      element('span', { className: 'muted' }, remark),
    ];
    const figures = sides
      ? [
          ...figure('Before', sides.before.total[box.site], ''),
          ...figure('After', sides.after.total[box.site], remarkOnChange(sides, box.site)),
        ]
      : [...figure('Total', box.total), ...figure('Own', box.own)];
    const title = box.parent ? frameLabel(this.#frames, box.frame) : [this.#rootName()];
    return [
      element('div', { className: 'title' }, ...title),
      element('div', { className: 'source' }, box.parent ? sourceOf(this.#frames, box.frame) : ''),
      element('div', { className: 'figures' }, ...figures),
    ];
  }
}

/**
 * "+20.0%, within noise"
 * @param {Sides} sides
 * @param {number} site
 */
function remarkOnChange({ before, after, significant }, site) {
  const old = before.total[site];
  const now = after.total[site];
  if (old === now) return 'unchanged';
  const percent = `${now > old ? '+' : '-'}${share(Math.abs(now - old), old)}`;
  const change = old === 0 ? 'new' : now === 0 ? 'gone' : percent;
  return significant.has(site) ? change : `${change}, within noise`;
}
