// The profile that data.rs embeds in the page.

/**
 * @typedef {'nanoseconds' | 'bytes' | 'count'} Unit
 *
 * @typedef {object} Metric Row `i` of the columns is one sum.
 * @property {string} title
 * @property {string} name As `--metric` has it.
 * @property {Unit} unit
 * @property {string[]} [basis] Says where the sums are means or estimates.
 * @property {number[]} site
 * @property {number[]} process
 * @property {number[]} url
 * @property {number[]} bucket -1 where the sample had no time.
 * @property {number[]} value
 *
 * @typedef {object} About
 * @property {string} subject
 * @property {[string, string][]} facts
 * @property {string[]} warnings
 *
 * @typedef {object} Frames In order of name.
 * @property {string[]} name
 * @property {string[]} file
 * @property {number[]} line
 * @property {number[]} origin An index into ORIGINS.
 *
 * @typedef {{count: number, width: number, offset: number}} Buckets Times are in microseconds.
 *
 * @typedef {{header: string[], rows: string[][]}} Table
 * @typedef {{title: string, chart: string, notes: string[], tables: Table[]}} Section The chart is an SVG, or empty.
 *
 * @typedef {{title: string, rows: [label: string, text: string][]}} Finding
 * @typedef {{found: Finding[], notes: string[]}} Findings
 *
 * @typedef {object} Retainer
 * @property {number | null} parent A position in the list.
 * @property {number} depth
 * @property {string} path
 * @property {string} description
 * @property {number} total
 * @property {number} retained
 * @property {string[]} lines What allocated it.
 *
 * @typedef {object} Explorer
 * @property {Section[]} summary
 * @property {Section[]} classes
 * @property {number} whole The bytes in use.
 * @property {Retainer[]} retainers In preorder, with the largest child first.
 *
 * @typedef {object} Data
 * @property {About} about
 * @property {Frames} frames
 * @property {{depth: number[], frame: number[], line: number[]}} sites In preorder, from the root.
 * @property {Buckets} buckets
 * @property {string[]} processes
 * @property {string[]} urls
 * @property {Metric[]} metrics
 * @property {Section[]} requests Empty unless there were any.
 * @property {Section[]} owners Empty unless some code is a plugin's, a package's or a framework's.
 * @property {Section[]} calls Those to other servers; empty unless there were any.
 * @property {Section[]} memory Empty unless an allocator was traced.
 * @property {Findings | null} findings Null unless enough time was sampled.
 * @property {Record<number, string>} callTimes By frame, the time of one call in the first metric, over all of it.
 * @property {Explorer | null} explorer Only for a heap snapshot.
 */

/** What a frame's colour means. Each key is also the name of a colour in the style sheet. */
export const ORIGINS = [
  { key: 'application', title: 'Application' },
  { key: 'vendor', title: 'Vendor package' },
  { key: 'builtin', title: 'PHP built-in' },
  { key: 'native', title: 'Native' },
  { key: 'waiting', title: 'Waiting' },
  { key: 'other', title: 'Other' },
];

/**
 * @param {string} base64 Gzipped JSON.
 * @returns {Promise<Data>}
 */
export async function decode(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  /** @type {Data} */
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
  // Sites are stored as differences, which compress better.
  for (const { site } of data.metrics) {
    for (let i = 1; i < site.length; i++) site[i] += site[i - 1];
  }
  return data;
}

/**
 * "file:line" of a frame's declaration, or as much of it as is known.
 * @param {Frames} frames
 * @param {number} frame
 */
export function sourceOf(frames, frame) {
  const file = frames.file[frame];
  return file && frames.line[frame] ? `${file}:${frames.line[frame]}` : file;
}
