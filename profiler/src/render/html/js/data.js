// The profile that data.rs embeds in the page.

/**
 * @typedef {'nanoseconds' | 'bytes' | 'count'} Unit
 *
 * @typedef {object} Metric Row `i` of the columns is one sum. A request and a comparison have only sites and values.
 * @property {string} title
 * @property {string} name As `--metric` has it.
 * @property {Unit} unit
 * @property {string[]} [basis] Says where the sums are means or estimates.
 * @property {number[]} site
 * @property {number[]} value
 * @property {number[]} [process]
 * @property {number[]} [route]
 * @property {number[]} [bucket] -1 where the sample had no time.
 *
 * @typedef {object} About
 * @property {string} subject
 * @property {[string, string][]} facts
 * @property {string[]} warnings
 * @property {string[]} notes
 *
 * @typedef {object} Frames In order of name.
 * @property {string[]} name
 * @property {string[]} file
 * @property {number[]} line
 * @property {number[]} origin An index into ORIGINS.
 *
 * @typedef {{count: number, width: number, offset: number}} Buckets Times are in microseconds.
 *
 * @typedef {{to: 'function', frame: number, line: number, metric?: string, route?: string, request?: string}} ToLine
 * @typedef {{to: 'route', route: string} | {to: 'request', request: string} | {to: 'statement', frame: number}} ToRow
 * @typedef {ToLine | ToRow} Link
 * @typedef {{to: 'page', since: number, until: number, route: string | null, request: string | null}} ToPage
 *
 * @typedef {object} Row
 * @property {string} [name] If there is none, it is that of the link's frame.
 * @property {string[]} cells The figures.
 * @property {Link | ToPage} [link]
 * @property {[text: string, link: Link | null][]} [details] Lines beneath the name.
 * @property {number[]} [bar] By TIME_PARTS, as shares of the longest bar.
 * @property {boolean} [isRest] It stands for the rows that are left out.
 * @property {() => Node} [drawing] For a last column.
 *
 * @typedef {object} Table
 * @property {string[]} header That of the names comes first.
 * @property {Row[]} rows
 * @property {string[]} [preview] The columns that the overview shows.
 * @property {Node} [axis] It heads the drawings.
 *
 * @typedef {object} Section
 * @property {string} title
 * @property {string[]} notes
 * @property {Table[]} tables
 * @property {string} chart An SVG, or empty.
 * @property {number} tablesFirst How many of the tables come before the chart.
 * @property {string[]} footnotes
 *
 * @typedef {object} DifferentialGraph
 * @property {string} overall
 * @property {[after: Metric, before: Metric]} sides
 * @property {number[]} significant The sites whose total has changed by more than noise.
 * @property {boolean} isExact
 *
 * @typedef {object} Scope What there is on one route, or on all. A list is empty where there is nothing.
 * @property {Section[]} overview
 * @property {Section[]} requests
 * @property {Section[]} calls
 * @property {Section[]} owners
 * @property {DifferentialGraph | null} graph Only in a comparison.
 *
 * @typedef {{name: string, label: string, scope: Scope | null}} Route The unlisted ones share an entry with no scope.
 *
 * @typedef {object} Finding
 * @property {string} title
 * @property {[label: string, text: string][]} rows
 * @property {string[]} routes
 * @property {string | null} location
 * @property {Link | null} link
 *
 * @typedef {{found: Finding[], notes: string[]}} Findings
 *
 * @typedef {[start: number, end: number, length: number, parts: number, ...StepNames]} Step In microseconds.
 * @typedef {[kind: number, text: number, from: number, frame: number | null, line: number]} StepNames Three texts.
 *
 * @typedef {object} Waterfall
 * @property {string} title
 * @property {string | null} route
 * @property {[string, string][]} facts
 * @property {number} end
 * @property {Step[]} steps
 * @property {Metric[]} metrics
 *
 * @typedef {[number: number, text: string][] | string} Code Some lines, or why there are none.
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
 * @typedef {object} HistoryBar
 * @property {number} watched For how much of its time requests were recorded.
 * @property {number} requests
 * @property {number} errors
 * @property {number} slow
 * @property {[median: number, p95: number, longest: number]} lengths In nanoseconds.
 *
 * @typedef {object} History Times are in milliseconds.
 * @property {[number, number]} range
 * @property {[number, number]} held All the time that `serve` has recordings of.
 * @property {string | null} route
 * @property {string | null} request
 * @property {'shown' | 'offered' | 'tooLarge' | 'absent'} details Whether the page has the other tabs.
 * @property {boolean} hasDirectory
 * @property {number} origin Where the first bar begins.
 * @property {number} barWidth
 * @property {HistoryBar[]} bars
 * @property {[string, string][]} facts
 * @property {string[]} notes
 * @property {string} method
 * @property {Section[]} sections
 *
 * @typedef {object} Data
 * @property {About} about
 * @property {Frames} frames
 * @property {{depth: number[], frame: number[], line: number[]}} sites In preorder, from the root.
 * @property {Buckets} buckets
 * @property {string[]} processes
 * @property {Route[]} routes
 * @property {Scope} all
 * @property {Metric[]} metrics
 * @property {{byId: Record<string, Waterfall>, texts: string[], method: string}} requests The slowest.
 * @property {Section[]} memory Empty unless an allocator was traced.
 * @property {boolean} hasLeaks
 * @property {Record<number, Code> | null} code By frame; null without `--source`.
 * @property {Findings | null} findings Null unless enough time was sampled.
 * @property {Record<number, string>} callTimes By frame, the time of one call in the first metric, over all of it.
 * @property {Explorer | null} explorer Only for a heap snapshot.
 * @property {History | null} history Only on a page of `serve`.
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

/** What a route's time goes on. Each key is the name of a colour too. */
export const TIME_PARTS = [
  { key: 'cpu', title: 'CPU' },
  { key: 'sql', title: 'Queries' },
  { key: 'cache', title: 'Cache' },
  { key: 'http', title: 'HTTP calls' },
  { key: 'wait', title: 'Other waiting' },
];

/** @param {Scope | null} scope */
const sidesOf = (scope) => scope?.graph?.sides ?? [];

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
  const scopes = [data.all, ...data.routes.map(({ scope }) => scope)];
  const others = [...Object.values(data.requests.byId).map(({ metrics }) => metrics), ...scopes.map(sidesOf)];
  for (const { site } of [...data.metrics, ...others.flat()]) {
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

/**
 * Whether a frame's file is one of PHP, and not a library's or a server's name.
 * @param {Frames} frames
 * @param {number} frame
 */
export function hasSource(frames, frame) {
  return frames.file[frame] !== '' && ['application', 'vendor'].includes(ORIGINS[frames.origin[frame]].key);
}

/**
 * The route, the scope and the request that a view names, as far as the page has them.
 * @param {Data} data
 * @param {{route?: string, request?: string}} view
 */
export function placeOf(data, view) {
  const route = data.routes.findIndex(({ name }) => name === view.route);
  const kept = data.requests.byId;
  const request = view.request && Object.hasOwn(kept, view.request) ? kept[view.request] : null;
  return { route, scope: route < 0 ? data.all : data.routes[route].scope, request };
}
