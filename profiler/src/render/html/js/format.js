// Numbers and names for people.

/** @import { Unit } from './data.js' */

const DATE = /^\d{4}-\d\d-\d\d /;

/**
 * As `Unit::human` prints it, so that every format shows the same figures.
 * @param {number} value
 * @param {Unit} unit
 */
export function human(value, unit) {
  if (unit === 'count') return value.toLocaleString('en', { maximumFractionDigits: 2 });
  if (unit === 'bytes') {
    if (value >= 2 ** 30) return `${(value / 2 ** 30).toFixed(2)} GiB`;
    if (value >= 2 ** 20) return `${(value / 2 ** 20).toFixed(1)} MiB`;
    return value >= 1024 ? `${(value / 1024).toFixed(1)} KiB` : `${Math.round(value).toLocaleString('en')} B`;
  }
  if (value >= 1e9) return `${(value / 1e9).toFixed(2)} s`;
  return value >= 1e6 ? `${(value / 1e6).toFixed(1)} ms` : `${(value / 1e3).toFixed(0)} µs`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function share(part, whole) {
  const percent = (100 * part) / (whole || 1);
  return percent > 0 && percent < 0.05 ? '<0.1%' : `${percent.toFixed(1)}%`;
}

/**
 * An offset into the recording: "2.4 s", "3 min 20 s", "2 h 5 min".
 * @param {number} microseconds
 */
export function elapsed(microseconds) {
  const ms = Math.round(microseconds / 1000);
  const parts = [
    [Math.floor(ms / 3_600_000), 'h'],
    [Math.floor(ms / 60_000) % 60, 'min'],
    [(ms % 60_000) / 1000, 's'],
  ];
  return parts.flatMap((part) => (part[0] ? part : [])).join(' ') || '0 s';
}

/**
 * "2026-03-01 14:30:05"
 * @param {number} time In milliseconds since the Unix epoch.
 */
export function utc(time) {
  return new Date(time).toISOString().slice(0, 19).replace('T', ' ');
}

/**
 * A frame's name without its namespace or directory, for where the whole doesn't fit.
 * @param {string} name
 */
export function shortName(name) {
  const separator = name.includes('/') ? '/' : '\\';
  const rest = name.slice(name.lastIndexOf(separator) + 1) || name;
  return name.startsWith('{closure:') && rest !== name ? `{closure:${rest}` : rest;
}

/**
 * A figure as a terminal has it, with separators in its large numbers.
 * @param {string} figure
 */
export function grouped(figure) {
  if (DATE.test(figure)) return figure;
  return figure.replace(/(?<![\d.:])\d{4,}(?![\d:]|\.\d+ \S)/g, (digits) => BigInt(digits).toLocaleString('en'));
}

/**
 * The same for a sentence, in which only a number before a word is a count.
 * @param {string} sentence
 */
export function groupedCounts(sentence) {
  return sentence.replace(/(?<=^|[\s[(×])(?<!\b(?:pid|line) )\d{4,}(?= [a-z]{2})|(?<=^×)\d{4,}/g, grouped);
}

/** @type {Record<string, number>} */
const UNIT_SIZES = { ms: 1e3, s: 1e6, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

/**
 * What a figure is sorted by: its first number, in the smallest unit. NaN if it is no number.
 * @param {string} figure
 */
export function magnitude(figure) {
  if (figure === 'new') return Infinity;
  if (figure === 'gone') return -100;
  if (DATE.test(figure)) return NaN;
  const [, number, unit] = /^[≥~?]*([+-]?[\d.]+)(?![\d.:])(?: ([A-Za-z]+))?/.exec(figure) ?? [];
  return Number(number) * (UNIT_SIZES[unit] ?? 1);
}

/**
 * Without its middle, since the end of a query says more than its list of columns does.
 * @param {string} text
 * @param {number} width
 */
export function shortened(text, width) {
  return text.length <= width ? text : `${text.slice(0, width / 3)}…${text.slice(-Math.floor((2 * width) / 3))}`;
}
