// From what a row or a finding leads to, to the view that shows it.

/** @import { View } from './address.js' */
/** @import { Frames, Link } from './data.js' */

/** @type {View} Nothing narrows the flamegraph but its route. */
export const WHOLE_GRAPH = {
  request: undefined,
  metric: undefined,
  process: undefined,
  range: undefined,
  search: undefined,
  filter: undefined,
  reverse: undefined,
  zoom: undefined,
  rzoom: undefined,
  select: undefined,
  line: undefined,
};

/**
 * A frame in the address: its name, and after a tab its place among those of that name. No name has a tab in it.
 * @param {Frames} frames
 * @param {number} frame
 */
export function frameToken({ name }, frame) {
  let earlier = 0;
  for (let other = name.indexOf(name[frame]); other < frame; other = name.indexOf(name[frame], other + 1)) earlier++;
  return earlier ? `${name[frame]}\t${earlier}` : name[frame];
}

/**
 * -1 if there is none.
 * @param {Frames} frames
 * @param {string | undefined} token
 */
export function frameOfToken({ name }, token) {
  const [wanted, earlier = '0'] = token?.split('\t') ?? [];
  let frame = name.indexOf(wanted);
  for (let left = Number(earlier); left > 0 && frame >= 0; left--) frame = name.indexOf(wanted, frame + 1);
  return frame;
}

/**
 * That of another page of `serve`. A time is an age such as "1h", or in milliseconds since the Unix epoch.
 * @param {{since: number | string, until?: number, route?: string | null, request?: string | null}} page
 */
export function pageAddress({ since, until, route, request }) {
  const fields = Object.entries({ since, until, route, request }).flatMap(([name, value]) => {
    return value ? [[name, typeof value === 'number' ? new Date(value).toISOString() : value]] : [];
  });
  const query = `?${new URLSearchParams(fields)}`.replaceAll('%3A', ':');
  return request ? `${query}#tab=requests&request=${request}` : query;
}

/**
 * @param {Frames} frames
 * @param {Link} link
 * @returns {View}
 */
export function viewOfLink(frames, link) {
  if (link.to === 'route') return { ...WHOLE_GRAPH, tab: 'overview', route: link.route };
  if (link.to === 'request') return { ...WHOLE_GRAPH, tab: 'requests', request: link.request };
  const selection = { ...WHOLE_GRAPH, tab: 'flamegraph', select: frameToken(frames, link.frame) };
  if (link.to === 'statement') return { ...selection, metric: 'io', reverse: '1', rzoom: String(link.frame) };
  const { line, metric, route, request } = link;
  return { ...selection, line: line ? String(line) : undefined, metric, request, ...(route ? { route } : {}) };
}
