// What a search means, in the page and in the SVG flamegraph.

/**
 * Whether a name and a file match a query, or null for an empty query. Plain text is the default because PHP
 * names are full of backslashes.
 * @param {string} query Text or `/expression/`, after an optional `file:`.
 * @returns {((name: string, file: string) => boolean) | null}
 * @throws {SyntaxError} For a bad expression.
 */
function matcherOf(query) {
  const inFiles = query.startsWith('file:');
  const wanted = query.slice(inFiles ? 'file:'.length : 0).trim();
  if (!wanted) return null;
  const isExpression = wanted.length > 2 && wanted.startsWith('/') && wanted.endsWith('/');
  const pattern = new RegExp(isExpression ? wanted.slice(1, -1) : wanted.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i');
  return (name, file) => pattern.test(inFiles ? file : name);
}

/**
 * A bad expression counts as no query, and has a fault to show.
 * @param {string} query
 */
export function parseQuery(query) {
  try {
    return { matches: matcherOf(query), fault: '' };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { matches: null, fault: 'Not a regular expression' };
  }
}
