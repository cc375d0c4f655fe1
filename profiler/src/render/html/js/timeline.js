/** @import { BucketRange, Costs } from './costs.js' */
/** @import { Buckets } from './data.js' */
/** @import { Theme } from './theme.js' */
import { navigate } from './address.js';
import { ORIGINS } from './data.js';
import { amount, byId, clamp, element, freshContext, onKey } from './dom.js';
import { elapsed } from './format.js';
import { hideTooltip, showTooltip } from './tooltip.js';

const AXIS_HEIGHT = 18;
const TICK_SECONDS = [0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600];

/** Cost over time, and the range that is selected in it. */
export class Timeline {
  #canvas = byId('timeline', HTMLCanvasElement);
  #clear = byId('clear-range', HTMLButtonElement);
  #buckets;
  #theme;
  #costs;
  /** @type {{anchor: number, head: number} | null} The head is the end that moves. */
  #selection = null;
  #dragging = false;

  /**
   * @param {Buckets} buckets
   * @param {Theme} theme
   * @param {Costs} costs
   */
  constructor(buckets, theme, costs) {
    this.#buckets = buckets;
    this.#theme = theme;
    this.#costs = costs;

    const canvas = this.#canvas;
    new ResizeObserver(() => this.paint()).observe(canvas);
    canvas.addEventListener('keydown', (event) => this.#key(event));
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('pointermove', (event) => this.#point(event));
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#dragging = true;
      this.#selection = { anchor: this.#bucketAt(event), head: this.#bucketAt(event) };
      hideTooltip();
      this.paint();
    });
    // The sums wait for the end of the drag, so that the drag is smooth at any size.
    for (const type of ['pointerup', 'pointercancel']) {
      canvas.addEventListener(type, () => {
        if (this.#dragging) this.#choose();
        this.#dragging = false;
      });
    }
    this.#clear.addEventListener('click', () => {
      this.#reset();
      this.focus();
    });
  }

  /** @param {Costs} costs */
  show(costs) {
    const { range, metric } = costs.filter;
    this.#costs = costs;
    if (`${range}` !== `${this.#range()}`) this.#selection = range && { anchor: range[0], head: range[1] };
    byId('time', HTMLElement).hidden = this.#buckets.count < 2 || !metric.bucket;
    this.paint();
  }

  focus() {
    this.#canvas.focus();
  }

  paint() {
    const { count } = this.#buckets;
    if (count < 2) return;
    const range = this.#range();
    const [first, last] = range ?? [0, count - 1];
    byId('range', HTMLElement).textContent = range ? this.#words(first, last) : 'Drag to select a range';
    this.#clear.hidden = !range;

    const { colors } = this.#theme;
    const context = freshContext(this.#canvas);
    const step = this.#canvas.clientWidth / count;
    const floor = this.#canvas.clientHeight - AXIS_HEIGHT;
    const highest = Math.max(1, ...Array.from({ length: count }, (_, bucket) => this.#sumOf(bucket)));
    for (let bucket = 0; bucket < count; bucket++) {
      context.globalAlpha = bucket >= first && bucket <= last ? 1 : 0.3;
      let y = floor;
      this.#partsOf(bucket).forEach((value, origin) => {
        const height = (value / highest) * (floor - 3);
        y -= height;
        context.fillStyle = colors.origins[origin][0];
        context.fillRect(bucket * step, y, step > 4 ? step - 1 : step, height);
      });
    }
    context.globalAlpha = 1;
    this.#paintAxis(context, floor);
    if (range) {
      const [x, width] = [first * step, (last + 1 - first) * step];
      context.strokeStyle = context.fillStyle = colors.accent;
      context.strokeRect(x + 0.5, 0.5, width - 1, floor);
      context.globalAlpha = 0.08;
      context.fillRect(x, 0, width, floor);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} y
   */
  #paintAxis(context, y) {
    const { count, width, offset } = this.#buckets;
    const pixels = this.#canvas.clientWidth;
    const scale = pixels / (count * width);
    const least = 110 / scale / 1e6;
    const tick = 1e6 * (TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86400) * 86400);
    context.fillStyle = this.#theme.colors.line;
    context.fillRect(0, y, pixels, 1);
    context.fillStyle = this.#theme.colors.muted;
    for (let i = 0; i <= pixels / 110; i++) {
      const time = (Math.ceil(offset / tick) + i) * tick;
      const x = Math.round((time - offset) * scale);
      if (x + 4 + context.measureText(elapsed(time)).width > pixels) break;
      context.fillRect(x, y, 1, 5);
      context.fillText(elapsed(time), x + 4, y + 11);
    }
  }

  /** @param {number} bucket */
  #partsOf(bucket) {
    return this.#costs.byTime.subarray(bucket * ORIGINS.length, (bucket + 1) * ORIGINS.length);
  }

  /** @param {number} bucket */
  #sumOf(bucket) {
    return this.#partsOf(bucket).reduce((sum, value) => sum + value, 0);
  }

  /** @returns {BucketRange | null} */
  #range() {
    if (!this.#selection) return null;
    const { anchor, head } = this.#selection;
    return [Math.min(anchor, head), Math.max(anchor, head)];
  }

  /**
   * @param {number} first
   * @param {number} last
   */
  #words(first, last) {
    const { width, offset } = this.#buckets;
    return `${elapsed(offset + first * width)} to ${elapsed(offset + (last + 1) * width)}`;
  }

  /** @param {PointerEvent} event */
  #bucketAt({ offsetX }) {
    const { count } = this.#buckets;
    return clamp(Math.floor((offsetX / this.#canvas.clientWidth) * count), 0, count - 1);
  }

  /** @param {PointerEvent} event */
  #point(event) {
    const bucket = this.#bucketAt(event);
    if (this.#dragging && this.#selection) {
      this.#selection.head = bucket;
      this.paint();
    } else {
      const when = element('div', { className: 'muted' }, this.#words(bucket, bucket));
      showTooltip(event.clientX, event.clientY, [when, amount(this.#sumOf(bucket), this.#costs.unit)]);
    }
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const last = this.#buckets.count - 1;
    /** @param {number} by */
    const move = (by) => {
      const { anchor, head } = this.#selection ?? { anchor: by > 0 ? 0 : last, head: by > 0 ? -1 : last + 1 };
      if (event.shiftKey || !this.#selection) {
        this.#selection = { anchor, head: clamp(head + by, 0, last) };
      } else {
        const shift = clamp(by, -Math.min(anchor, head), last - Math.max(anchor, head));
        this.#selection = { anchor: anchor + shift, head: head + shift };
      }
      this.#choose('range');
    };
    onKey(event, {
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
      PageUp: () => move(-10),
      PageDown: () => move(10),
      Escape: () => this.#reset(),
    });
  }

  #reset() {
    this.#selection = null;
    this.#choose();
  }

  /** @param {string} [gesture] */
  #choose(gesture) {
    navigate({ range: this.#range()?.join('-') }, gesture);
  }
}
