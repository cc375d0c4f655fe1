/** @import { Costs } from './costs.js' */
/** @import { Frames } from './data.js' */
/** @import { Box } from './flame-tree.js' */
/** @import { Theme } from './theme.js' */
import { sourceOf } from './data.js';
import { amount, byId, clamp, element, frameLabel, onKey } from './dom.js';
import { ROW_HEIGHT, paintFlame, spanOf } from './flame-paint.js';
import { FlameTree } from './flame-tree.js';
import { share, shortName } from './format.js';
import { hideTooltip, showTooltip } from './tooltip.js';

/** In pixels. Narrower boxes appear on zooming in. */
const NARROWEST_BOX = 0.5;
const CRUMBS = 4;

/** The flamegraph's zoom, pointer and keyboard. */
export class Flame {
  #scroller = byId('flame', HTMLElement);
  #canvas = byId('flame-canvas', HTMLCanvasElement);
  #frames;
  #theme;
  #onSelect;
  #tree;
  #top;
  #cursor;
  /** @type {number[]} The zoom that was asked for. It outlasts a filter under which it has no cost. */
  #path = [];
  /** @type {Box[][]} */
  #rows = [];
  /** @type {Uint8Array | null} */
  #found = null;
  #selected = -1;
  #usingKeys = false;

  /**
   * @param {Frames} frames
   * @param {Theme} theme
   * @param {Costs} costs
   * @param {(frame: number) => void} onSelect
   */
  constructor(frames, theme, costs, onSelect) {
    this.#frames = frames;
    this.#theme = theme;
    this.#onSelect = onSelect;
    this.#tree = new FlameTree(costs, false);
    this.#top = this.#cursor = this.#tree.root;

    new ResizeObserver(() => this.#layOut()).observe(this.#canvas);
    this.#scroller.addEventListener('scroll', () => this.paint());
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

  /**
   * @param {Costs} costs
   * @param {boolean} reversed
   */
  show(costs, reversed) {
    this.#tree = new FlameTree(costs, reversed);
    this.#top = this.#cursor = this.#tree.follow(this.#path);
    this.#layOut();
  }

  /**
   * @param {Uint8Array | null} found
   * @param {number} selected
   */
  mark(found, selected) {
    this.#found = found;
    this.#selected = selected;
    this.paint();
  }

  resetZoom() {
    hideTooltip();
    this.#zoom(this.#tree.root);
  }

  focus() {
    this.#scroller.focus();
  }

  paint() {
    paintFlame(this.#canvas, {
      frames: this.#frames,
      colors: this.#theme.colors,
      rows: this.#rows,
      top: this.#top,
      scroll: this.#scroller.scrollTop,
      found: this.#found,
      selected: this.#selected,
      cursor: this.#usingKeys ? this.#cursor : null,
    });
  }

  #layOut() {
    const { total } = this.#top;
    this.#rows = total ? this.#tree.rows(this.#top, (total * NARROWEST_BOX) / (this.#canvas.clientWidth || 1)) : [];
    byId('flame-rows', HTMLElement).style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    byId('flame-empty', HTMLElement).hidden = total > 0;
    this.#showCrumbs();
    this.paint();
  }

  #showCrumbs() {
    const [root, ...rest] = this.#top.lineage();
    /** @param {Box} box */
    const crumb = (box) => {
      const name = box.parent ? this.#frames.name[box.frame] : 'all';
      const onclick = () => {
        this.#zoom(box);
        this.focus();
      };
      return element('button', { title: name, onclick, disabled: box === this.#top }, shortName(name));
    };
    const gap = rest.length > CRUMBS ? [element('span', {}, '…')] : [];
    byId('crumbs', HTMLElement).replaceChildren(crumb(root), ...gap, ...rest.slice(-CRUMBS).map(crumb));
  }

  /** @param {Box} box */
  #zoom(box) {
    this.#top = this.#cursor = box;
    this.#path = box.lineage().flatMap(({ parent, frame }) => (parent ? [frame] : []));
    this.#layOut();
    // A few callers stay in view, to click on the way back.
    this.#scroller.scrollTop = (box.depth - 3) * ROW_HEIGHT;
  }

  /** @param {Box} box */
  #choose(box) {
    this.#zoom(box);
    if (box.parent) this.#onSelect(box.frame);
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
        this.#zoom(this.#top.parent ?? this.#top);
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
    const { left, top, width } = this.#canvas.getBoundingClientRect();
    const [x] = spanOf(this.#cursor, this.#top, width);
    showTooltip(left + x, top + y - scroller.scrollTop + ROW_HEIGHT / 2, this.#describe(this.#cursor));
  }

  #leaveKeys() {
    hideTooltip();
    if (!this.#usingKeys) return;
    this.#usingKeys = false;
    this.paint();
  }

  /** @param {Box} box */
  #describe(box) {
    const { sum, unit } = this.#tree.costs;
    /** @type {(label: string, value: number) => Node[]} */
    const figure = (label, value) => [
      element('span', { className: 'muted' }, label),
      amount(value, unit),
      element('span', { className: 'muted' }, share(value, sum)),
    ];
    return [
      element('div', { className: 'title' }, ...(box.parent ? frameLabel(this.#frames, box.frame) : ['all'])),
      element('div', { className: 'source' }, box.parent ? sourceOf(this.#frames, box.frame) : ''),
      element('div', { className: 'figures' }, ...figure('Total', box.total), ...figure('Own', box.own)),
    ];
  }
}
