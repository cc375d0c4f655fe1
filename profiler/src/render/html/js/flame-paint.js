// Draws the rows of a flamegraph that are scrolled into view.

/** @import { Frames } from './data.js' */
/** @import { Box } from './flame-tree.js' */
/** @import { Theme } from './theme.js' */
import { ORIGINS } from './data.js';
import { freshContext } from './dom.js';
import { shortName } from './format.js';

export const ROW_HEIGHT = 20;
const LABEL_PADDING = 5;

/**
 * @typedef {object} Scene
 * @property {Frames} frames
 * @property {Theme['colors']} colors
 * @property {Box[][]} rows
 * @property {Box} top The box that fills the width.
 * @property {number} scroll
 * @property {Uint8Array | null} found By frame.
 * @property {number} selected A frame, or -1.
 * @property {Box | null} cursor
 * @property {string} rootName
 * @property {((box: Box) => string) | null} colorOf In place of the colour of its origin.
 */

/**
 * A box's left edge and width.
 * @param {Box} box
 * @param {Box} top
 * @param {number} width
 */
export function spanOf(box, top, width) {
  if (box.depth <= top.depth) return [0, width];
  return [((box.start - top.start) / top.total) * width, (box.total / top.total) * width];
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 */
export function paintFlame(canvas, scene) {
  const { frames, colors, rows, top, scroll, found, selected, cursor, rootName, colorOf } = scene;
  const context = freshContext(canvas);
  const { clientWidth, clientHeight } = canvas;
  const letter = context.measureText('m').width;
  const visible = rows.slice(Math.floor(scroll / ROW_HEIGHT), Math.ceil((scroll + clientHeight) / ROW_HEIGHT));
  for (const box of visible.flat()) {
    const [x, span] = spanOf(box, top, clientWidth);
    const y = box.depth * ROW_HEIGHT - scroll;
    const width = span > 2 ? span - 1 : span * 0.75;
    const faded = found ? !found[box.frame] : box.depth < top.depth;
    const shades = colors.origins[box.parent ? frames.origin[box.frame] : ORIGINS.length - 1];

    context.globalAlpha = faded ? 0.25 : 1;
    context.fillStyle = colorOf?.(box) ?? shades[found ? 0 : (box.frame + 1) % shades.length];
    if (width < 8) {
      context.fillRect(x, y, width, ROW_HEIGHT - 1);
    } else {
      context.beginPath();
      context.roundRect(x, y, width, ROW_HEIGHT - 1, 2.5);
      context.fill();
    }
    context.globalAlpha = 1;

    const room = Math.floor((width - 2 * LABEL_PADDING) / letter);
    if (room >= 3) {
      context.fillStyle = faded ? colors.muted : colors.text;
      const name = box.parent ? frames.name[box.frame] : rootName;
      context.fillText(fit(name, room), x + LABEL_PADDING, y + ROW_HEIGHT / 2);
    }
    if (box === cursor || (box.parent && box.frame === selected)) {
      const line = box === cursor ? 2.5 : 1.5;
      context.lineWidth = line;
      context.strokeStyle = box === cursor ? colors.accent : colors.text;
      context.strokeRect(x + line / 2, y + line / 2, Math.max(0, width - line), ROW_HEIGHT - 1 - line);
    }
  }
}

/**
 * The most telling part of a name that fits in `room` letters.
 * @param {string} name
 * @param {number} room
 */
function fit(name, room) {
  if (name.length <= room) return name;
  const short = shortName(name);
  if (short.length <= room) return short;
  const method = short.lastIndexOf('::');
  if (method < 0) return `${short.slice(0, room - 1)}…`;
  const spare = room - (short.length - method) - 1;
  if (spare >= 0) return `${short.slice(0, spare)}…${short.slice(method)}`;
  return short.length - method - 2 <= room ? short.slice(method + 2) : `${short.slice(method + 2, method + room + 1)}…`;
}
